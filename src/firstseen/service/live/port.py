"""A UDP port that takes NetFlow, IPFIX and sFlow."""

import socket
import sys
import time
from contextlib import closing, suppress
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import numpy as np

from firstseen.app.settings import Settings, host_and_port
from firstseen.errors import InputError
from firstseen.files import replacing
from firstseen.flows.addresses import to_address, to_halves
from firstseen.flows.numbering import number_rows
from firstseen.flows.schema import NO_PACKETS, SECOND, FlowBatch
from firstseen.service.live.receiver import Received, Receiver
from firstseen.service.live.source import Inlet, Source
from firstseen.sources.exports.collector import Collector, warm_up
from firstseen.sources.exports.datagrams import Datagrams, format_name
from firstseen.sources.reading import MAX_SENSORS, Reading
from firstseen.sources.records.details import select
from firstseen.sources.records.limits import MAX_PACKETS
from firstseen.workspace.packing import key_of

RECEIVE_BUFFER_BYTES = 1 << 25
SO_RCVBUFFORCE = 33
"""On Linux, this sets a buffer larger than net.core.rmem_max. It needs CAP_NET_ADMIN."""
SAVE_SECONDS, SAVING_SHARE = 1, 0.02
"""Templates are saved at most this often, and saving them takes at most this share of the time."""
MAX_WAITING_RECORDS = 200_000
KERNEL_DROPS = "datagrams dropped by the kernel"
NAMED_EXPORTERS, NAMED_STRANGERS = 20, 10
"""Only so many are named in notes. A port on the internet hears from unlisted addresses all day."""


def _resolve(url: str) -> tuple[socket.AddressFamily, Any]:
    try:
        family, _, _, _, address = socket.getaddrinfo(*host_and_port(url), type=socket.SOCK_DGRAM)[0]
    except (OSError, ValueError) as error:
        raise InputError(f"{url}: {getattr(error, 'strerror', error)}") from None
    return family, address


def _is_loopback(host: str) -> bool:
    """An IPv4 address that is mapped into IPv6 counts as itself."""
    return to_address(*to_halves(ip_address(host))).is_loopback


def _bind(url: str, family: socket.AddressFamily, address: Any) -> socket.socket:
    port = socket.socket(family, socket.SOCK_DGRAM)
    with suppress(OSError):
        port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER_BYTES)
        if sys.platform == "linux":
            port.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES)
    try:
        port.bind(address)
    except OSError as error:
        port.close()
        raise InputError(f"{url}: cannot listen: {error.strerror}") from None
    port.setblocking(False)
    return port


class PortSource(Source):
    def __init__(self, name: str, reading: Reading, inlet: Inlet, settings: Settings, folder: Path) -> None:
        super().__init__(name, reading, inlet)
        family, address = _resolve(name)
        self._is_loopback = _is_loopback(str(address[0]))
        self.check(settings)
        self.use(settings)
        self._port = _bind(name, family, address)
        self._note_small_buffer()
        warm_up()
        self._receiver, self._collector = Receiver(self._port, inlet.stopping), Collector(reading)
        self.gaps = self._collector.gaps
        self._templates_file = folder / f"exporters-{key_of(name):016x}.json"
        self._load_templates()
        self._saved_changes, self._next_save = self._collector.changes, 0.0
        self._named_exporters: set[tuple[int, int]] = set()
        self._strangers = 0
        self._measuring_since = self._recent_datagrams = self._recent_drops = 0
        self._overload_scale = 1.0

    def check(self, settings: Settings) -> None:
        if not (settings.exporters or self._is_loopback):
            raise InputError(
                f"{self.name}: anyone who can reach this port could forge an attack; "
                "name your routers with --exporter or `exporters` in the settings"
            )

    def use(self, settings: Settings) -> None:
        super().use(settings)
        self._exporters = settings.exporters
        self._is_listed = lru_cache(MAX_SENSORS)(self._check_listed)

    def read(self) -> None:
        with self._port, closing(self._receiver):
            self._receiver.start()
            while received := self._receiver.take():
                self._measure_overload(received)
                self._collector.decode_block(self._from_listed_exporters(received.datagrams))
                # Each flush has a fixed cost, so a backlog is worked off in larger steps.
                if self._receiver.has_backlog and self._collector.waiting < MAX_WAITING_RECORDS:
                    continue
                # Samples are timed on arrival, and their meters hold a flow back for half a second.
                sampled_until = (received.until - SECOND // 2) // SECOND * SECOND
                self._deliver(self._collector.flush(received.until).flows, sampled_until)
                if time.monotonic() >= self._next_save:
                    self._save_templates()
        self._deliver(self._collector.finish().flows, None)
        self._save_templates()

    def close(self) -> None:
        self._receiver.close()
        self._port.close()

    def _deliver(self, flows: np.ndarray, sampled_until: int | None) -> None:
        if self._overload_scale > 1:
            flows["sampling"] = np.minimum(np.rint(flows["sampling"] * self._overload_scale), MAX_PACKETS)
        reported = flows["marks"] & NO_PACKETS > 0
        self.emit([FlowBatch(select(flows, reported))], of_records=True)
        self.emit([FlowBatch(select(flows, ~reported), sampled_until)])

    def _measure_overload(self, received: Received) -> None:
        """Under overload the kernel drops datagrams. That is sampling, so counts are scaled to match."""
        drops = (received.kernel_drops - self.reading.skipped[KERNEL_DROPS]) & 0xFFFFFFFF
        self.reading.skip(KERNEL_DROPS, drops)
        self._recent_drops += drops
        self._recent_datagrams += len(received.datagrams.entries)
        if not 0 <= received.until - self._measuring_since < SECOND:
            self._overload_scale = 1 + self._recent_drops / max(self._recent_datagrams, 1)
            self.keep_one_in = round(self._overload_scale)
            self._measuring_since, self._recent_datagrams, self._recent_drops = received.until, 0, 0

    def _from_listed_exporters(self, block: Datagrams) -> Datagrams:
        data, entries = block
        senders, firsts = number_rows(entries["exporter_high"], entries["exporter_low"])
        listed = np.zeros(len(firsts), bool)
        for number, (_, offset, size, high, low, _) in enumerate(entries.take(firsts).tolist()):
            listed[number] = self._is_listed(high, low)
            if listed[number]:
                self._note_exporter(high, low, data[offset : offset + size])
        entries = select(entries, listed[senders])
        self.reading.skip("datagrams from unlisted exporters", len(senders) - len(entries))
        return Datagrams(data, entries)

    def _check_listed(self, high: int, low: int) -> bool:
        address = to_address(high, low)
        if not self._exporters or any(address in network for network in self._exporters):
            return True
        self._strangers += 1
        if self._strangers <= NAMED_STRANGERS:
            self.reading.note(f"{self.name}: {address} is not a listed exporter, so it is ignored")
        return False

    def _note_exporter(self, high: int, low: int, datagram: np.ndarray) -> None:
        """On a quiet network, this is the user's only sign that the export works."""
        is_new = (high, low) not in self._named_exporters and len(self._named_exporters) < NAMED_EXPORTERS
        if is_new and (name := format_name(datagram)):
            self._named_exporters.add((high, low))
            self.reading.on_note(f"{self.name}: receiving {name} from {to_address(high, low)}")

    def _note_small_buffer(self) -> None:
        if (size := self._port.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)) < RECEIVE_BUFFER_BYTES:
            self.reading.note(
                f"{self.name}: the kernel capped the receive buffer at {size >> 10:,} KiB, so a burst may be "
                f"dropped; set net.core.rmem_max to {RECEIVE_BUFFER_BYTES}, or grant CAP_NET_ADMIN"
            )

    def _load_templates(self) -> None:
        """A router may repeat its templates and its sampling rate only every half hour, so they are kept."""
        try:
            self._collector.restore(self._templates_file.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValueError):
            self.reading.note(
                f"{self._templates_file} is damaged, so the exporters' templates must come again"
            )

    def _save_templates(self) -> None:
        if (changes := self._collector.changes) == self._saved_changes:
            return
        began = time.monotonic()
        try:
            with replacing(self._templates_file) as draft:
                draft.touch(0o600)
                draft.write_bytes(self._collector.snapshot())
            self._saved_changes = changes
        except InputError as error:
            self.reading.note(f"the exporters' templates and rates are not saved: {error}")
        self._next_save = began + max(SAVE_SECONDS, (time.monotonic() - began) / SAVING_SHARE)
