"""A UDP port that takes NetFlow, IPFIX and sFlow."""

import select
import socket
import sys
import time
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv6Address, ip_address

from firstseen.app.settings import host_and_port
from firstseen.errors import InputError
from firstseen.flows.addresses import Address, Network
from firstseen.flows.schema import FlowBatch
from firstseen.service.live.source import POLL_SECONDS, Inlet, Source
from firstseen.sources.exports.collector import Collector
from firstseen.sources.reading import Reading
from firstseen.workspace.packing import wall_time

RECEIVE_BUFFER_BYTES = 1 << 25
MAX_WAITING_RECORDS = 100_000
SO_RCVBUFFORCE, SO_RXQ_OVFL = 33, 40
"""Linux: a buffer past rmem_max, and a count of drops with each datagram."""
KERNEL_DROPS = "datagrams dropped by the kernel"
NAMED_STRANGERS = 10
"""A source gives only so many notes, and a port on the internet hears from strangers all day."""


def _address(host: str) -> Address:
    address = ip_address(host.partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _bind(url: str, has_exporters: bool) -> socket.socket:
    try:
        family, kind, _, _, place = socket.getaddrinfo(*host_and_port(url), type=socket.SOCK_DGRAM)[0]
    except (OSError, ValueError) as error:
        raise InputError(f"{url}: {getattr(error, 'strerror', error)}") from None
    if not has_exporters and not _address(str(place[0])).is_loopback:
        raise InputError(
            f"{url}: anyone who can reach this port could forge an attack; "
            "name your routers with --exporter or `exporters` in the settings"
        )
    port = socket.socket(family, kind)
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
    def __init__(self, name: str, reading: Reading, inlet: Inlet, exporters: list[Network]) -> None:
        super().__init__(name, reading, inlet)
        self._port = _bind(name, bool(exporters))
        self._exporters = exporters
        self._collector = Collector(reading)
        self._exporter = lru_cache(4096)(self._listed)
        self.gaps = self._collector.gaps
        self._load = (time.monotonic(), 0, 0)
        self._received = self._strangers = 0

    def read(self) -> None:
        with self._port:
            while not self.inlet.stopping.is_set():
                self._collect(time.monotonic() + POLL_SECONDS)
                self._weigh_drops()
                batch = self._scaled(self._collector.flush(wall_time()))
                self.emit([batch], arrived=len(batch.flows) > 0)
                self.tick()
            self._collect(time.monotonic() + POLL_SECONDS)
        self.emit([self._scaled(self._collector.finish())])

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
                self._collector.decode(datagram, exporter, wall_time())
            else:
                self.reading.skip("datagrams from unlisted exporters", 1)

    def _weigh_drops(self) -> None:
        """Under overload the kernel does the sampling, by dropping what does not fit."""
        since, received, dropped = self._load
        if time.monotonic() - since >= 1:
            self._load = (time.monotonic(), self._received, self.reading.skipped[KERNEL_DROPS])
            self.keep_one_in = 1 + round((self._load[2] - dropped) / max(self._received - received, 1))

    def _scaled(self, batch: FlowBatch) -> FlowBatch:
        batch.flows["sampling"] *= self.keep_one_in
        return batch
