"""A UDP port that takes NetFlow, IPFIX and sFlow."""

import select
import socket
import sys
import time
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from pathlib import Path
from typing import Any

import numpy as np

from firstseen.app.settings import Settings, host_and_port
from firstseen.errors import InputError
from firstseen.files import replacing
from firstseen.flows.addresses import Address
from firstseen.flows.schema import NO_PACKETS, SECOND, FlowBatch
from firstseen.service.live.source import POLL_SECONDS, Inlet, Source
from firstseen.sources.exports.collector import Collector
from firstseen.sources.reading import Reading
from firstseen.workspace.packing import key_of, wall_time

RECEIVE_BUFFER_BYTES = 1 << 25
SAVE_SECONDS, SAVING_SHARE = 1, 0.02
MAX_WAITING_RECORDS = 100_000
SO_RCVBUFFORCE, SO_RXQ_OVFL = 33, 40
"""Linux: a buffer past rmem_max, and a count of drops with each datagram."""
KERNEL_DROPS = "datagrams dropped by the kernel"
NAMED_STRANGERS = 10
"""A source gives only so many notes, and a port on the internet hears from strangers all day."""


def _address(host: str) -> Address:
    address = ip_address(host.partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _resolve(url: str) -> tuple[socket.AddressFamily, Any]:
    try:
        family, _, _, _, place = socket.getaddrinfo(*host_and_port(url), type=socket.SOCK_DGRAM)[0]
    except (OSError, ValueError) as error:
        raise InputError(f"{url}: {getattr(error, 'strerror', error)}") from None
    return family, place


def _bind(url: str, family: socket.AddressFamily, place: Any) -> socket.socket:
    port = socket.socket(family, socket.SOCK_DGRAM)
    with suppress(OSError):
        port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        if sys.platform == "linux":
            port.setsockopt(socket.SOL_SOCKET, SO_RXQ_OVFL, 1)
            port.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES)
    try:
        port.bind(place)
    except OSError as error:
        port.close()
        raise InputError(f"{url}: cannot listen: {error.strerror}") from None
    port.setblocking(False)
    return port


class PortSource(Source):
    def __init__(self, name: str, reading: Reading, inlet: Inlet, settings: Settings, folder: Path) -> None:
        super().__init__(name, reading, inlet)
        family, place = _resolve(name)
        self._is_loopback = _address(str(place[0])).is_loopback
        self.check(settings)
        self.use(settings)
        self._port = _bind(name, family, place)
        self._note_small_buffer()
        self._collector = Collector(reading)
        self._memory = folder / f"exporters-{key_of(name):016x}.json"
        self._recall_exporters()
        self._saved_changes, self._save_at = self._collector.changes, 0.0
        self.gaps = self._collector.gaps
        self._load = (time.monotonic(), 0, 0)
        self._received = self._strangers = 0

    def check(self, settings: Settings) -> None:
        if not (settings.exporters or self._is_loopback):
            raise InputError(
                f"{self.name}: anyone who can reach this port could forge an attack; "
                "name your routers with --exporter or `exporters` in the settings"
            )

    def use(self, settings: Settings) -> None:
        super().use(settings)
        self._exporters = settings.exporters
        self._exporter = lru_cache(4096)(self._listed)

    def read(self) -> None:
        with self._port:
            while not self.inlet.stopping.is_set():
                self._collect(time.monotonic() + POLL_SECONDS)
                self._weigh_drops()
                now = wall_time()
                flows = self._collector.flush(now).flows
                if time.monotonic() >= self._save_at:
                    self._remember_exporters()
                # Samples are timed on arrival, and their meters hold a flow back for half a second.
                self._deliver(flows, (now - SECOND // 2) // SECOND * SECOND)
            self._collect(time.monotonic() + POLL_SECONDS)
        self._deliver(self._collector.finish().flows, None)
        self._remember_exporters()

    def _deliver(self, flows: np.ndarray, sampled_until: int | None) -> None:
        flows["sampling"] *= self.keep_one_in
        reported = flows["marks"] & NO_PACKETS > 0
        self.emit([FlowBatch(flows.compress(reported))], of_records=True)
        self.emit([FlowBatch(flows.compress(~reported), sampled_until)])

    def _note_small_buffer(self) -> None:
        if (size := self._port.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)) < RECEIVE_BUFFER_BYTES:
            self.reading.note(
                f"{self.name}: the kernel capped the receive buffer at {size >> 10:,} KiB, so a burst may be "
                f"dropped; set net.core.rmem_max to {RECEIVE_BUFFER_BYTES}, or grant CAP_NET_ADMIN"
            )

    def _recall_exporters(self) -> None:
        """A router may repeat its templates and its sampling rate only every half hour."""
        try:
            self._collector.restore(self._memory.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValueError):
            self.reading.note(f"{self._memory} is damaged, so the exporters' templates must come again")

    def _remember_exporters(self) -> None:
        if (changes := self._collector.changes) == self._saved_changes:
            return
        began = time.monotonic()
        try:
            with replacing(self._memory) as draft:
                draft.touch(0o600)
                draft.write_bytes(self._collector.snapshot())
            self._saved_changes = changes
        except InputError as error:
            self.reading.note(f"the exporters' templates and rates are not saved: {error}")
        self._save_at = began + max(SAVE_SECONDS, (time.monotonic() - began) / SAVING_SHARE)

    def close(self) -> None:
        self._port.close()

    def _listed(self, host: str) -> str | None:
        address = _address(host)
        if self._exporters and not any(address in network for network in self._exporters):
            self._strangers += 1
            if self._strangers <= NAMED_STRANGERS:
                self.reading.note(f"{self.name}: {address} is not a listed exporter, so it is ignored")
            return None
        return str(address)

    def _collect(self, deadline: float) -> None:
        while (left := deadline - time.monotonic()) > 0 and self._collector.waiting < MAX_WAITING_RECORDS:
            try:
                datagram, details, _, sender = self._port.recvmsg(0xFFFF, socket.CMSG_SPACE(4))
            except BlockingIOError:
                select.select([self._port], [], [], left)
                continue
            self._received += 1
            for _, _, drops in details:
                self.reading.skipped[KERNEL_DROPS] = int.from_bytes(drops, sys.byteorder)
            if exporter := self._exporter(sender[0]):
                self._collector.decode(datagram, exporter, wall_time(), sender[1])
            else:
                self.reading.skip("datagrams from unlisted exporters", 1)

    def _weigh_drops(self) -> None:
        """Under overload the kernel does the sampling, by dropping what does not fit."""
        since, received, dropped = self._load
        if time.monotonic() - since >= 1:
            self._load = (time.monotonic(), self._received, self.reading.skipped[KERNEL_DROPS])
            self.keep_one_in = 1 + round((self._load[2] - dropped) / max(self._received - received, 1))
