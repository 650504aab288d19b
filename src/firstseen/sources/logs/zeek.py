"""Zeek's conn.log."""

from collections.abc import Collection, Iterable
from functools import lru_cache, reduce
from operator import or_
from typing import ClassVar

import numpy as np

from firstseen.flows import schema
from firstseen.flows.schema import ACK, FIN, ICMP, ICMP6, PSH, RST, SECOND, SYN, TCP
from firstseen.sources.delimited import key
from firstseen.sources.logs.cells import Cells
from firstseen.sources.logs.log_format import UNKNOWN_PROTOCOL, LogFormat
from firstseen.sources.logs.syntax import OTHER_LOGS
from firstseen.sources.records.limits import MAX_PACKETS
from firstseen.sources.records.marks import is_version_6, turn_round

_FLAGS = {"S": SYN, "H": SYN | ACK, "A": ACK, "D": PSH | ACK, "F": FIN, "R": RST, "Q": SYN | FIN}
_MARKS = {
    "S": schema.OPENED,
    "Q": schema.OPENED,
    "A": schema.CONFIRMED,
    "D": schema.CONFIRMED | schema.SRC_DATA,
    "d": schema.DST_DATA,
}
# For logs that were saved without `history`.
_USUAL_HISTORY = {
    "s0": "S", "s1": "ShA", "sf": "ShAFf", "rej": "Sr", "s2": "ShAF", "s3": "ShAf", "rsto": "ShAR",
    "rstr": "ShAr", "rstos0": "SR", "rstrh": "hr", "sh": "SF", "shr": "hf",
}  # fmt: skip
_UNSEEN = (0, 0, 0, 0, 0)
_SEGMENT_BYTES = 1460


def _bits(table: dict[str, int], letters: Iterable[str]) -> int:
    return reduce(or_, (table.get(letter, 0) for letter in letters), 0)


@lru_cache(maxsize=4096)
def _read_history(history: str) -> tuple[int, int, int, int, int]:
    """Whether to turn the flow round, each side's flags, the marks, and whether src had bad checksums."""
    letters = "".join(letter for letter in history if letter.upper() in _FLAGS)
    # Zeek takes the receiver of a stray reply for the originator. A flow's source is who sent first.
    turned = letters[:1].islower() and not set(letters) & set("SHADFQ") and "C" not in history
    letters = letters.swapcase() if turned else letters
    src_flags, dst_flags = _bits(_FLAGS, letters), _bits(_FLAGS, letters.swapcase())
    marks = _bits(_MARKS, letters)
    if "F" in letters and letters.strip("Fr"):  # Only a FIN that stands alone may lack its ACK.
        marks |= schema.CONFIRMED
    return turned, src_flags, dst_flags, marks | schema.FIRST if src_flags else 0, "C" in history


def _read_state(state: str) -> tuple[int, int, int, int, int]:
    """With no marks, since the sizes must tell whether there was data."""
    turned, src_flags, dst_flags, _, _ = _read_history(_USUAL_HISTORY.get(key(state), ""))
    return turned, src_flags, dst_flags, 0, 0


class Zeek(LogFormat):
    name = "a Zeek conn.log"
    fields: ClassVar = {
        "source": "idorigh",
        "destination": "idresph",
        "source_port": "idorigp",
        "destination_port": "idrespp",
        "protocol": "proto",
        "protocol_number": "ipproto",
        "start": "ts",
        "duration": "duration",
        "state": "connstate",
        "history": "history",
        "src_packets": "origpkts",
        "src_bytes": "origipbytes",
        "src_payload": "origbytes",
        "dst_packets": "resppkts",
        "dst_bytes": "respipbytes",
        "dst_payload": "respbytes",
        "sensor": "systemname",
    }
    required = ("source", "destination", "start", "protocol")
    delay = 65 * SECOND  # UDP and ICMP rows are written after a minute of silence.

    @classmethod
    def missing(cls, names: Collection[str]) -> list[str]:
        """Other Zeek logs have addresses too, but no outcome or count of packets."""
        return super().missing(names) + ([] if {"connstate", "origpkts"}.intersection(names) else ["state"])

    def convert(self, cells: Cells) -> np.ndarray:
        cells.skip(cells.has("start") & ~cells.has("state") & ~cells.has("src_packets"), OTHER_LOGS)
        flows = self.new_flows(cells)
        self.ports(cells, flows)
        flows["start"] = start = cells.time("start")
        flows["end"] = start + cells.duration("duration")
        protocol = flows["protocol"]
        if (other := protocol == UNKNOWN_PROTOCOL).any():
            protocol[other] = cells.count("protocol_number", 0xFFFF, 255, other).clip(max=255)[other]
        icmp = np.flatnonzero(protocol == ICMP)
        protocol[icmp[is_version_6(flows[icmp])]] = ICMP6
        for side in ("src", "dst"):
            self._count(cells, flows, side)
        self._mark(cells, flows)
        return flows

    def _count(self, cells: Cells, flows: np.ndarray, side: str) -> None:
        packets, size = cells.count(f"{side}_packets", absent=-1), cells.count(f"{side}_bytes", absent=-1)
        if (uncounted := (packets < 0) | (size < 0)).any():
            # Payload sizes come from sequence numbers and can be far off, so they are a last resort.
            payload = cells.count(f"{side}_payload", absent=0, where=uncounted)
            packets = np.where(packets < 0, -(-payload // _SEGMENT_BYTES), packets)
            size = np.where(size < 0, payload + packets * np.where(flows["protocol"] == TCP, 40, 28), size)
        flows[f"{side}_packets"], flows[f"{side}_bytes"] = np.minimum(packets, MAX_PACKETS), size

    def _mark(self, cells: Cells, flows: np.ndarray) -> None:
        tcp = flows["protocol"] == TCP
        seen = cells.lookup("history", _read_history, _UNSEEN, tcp)
        if (bare := tcp & ~cells.has("history")).any():
            seen += cells.lookup("state", _read_state, _UNSEEN, bare)
        turned, src_flags, dst_flags, flows["marks"], bad_checksums = seen.T
        # Packets with bad checksums are not counted, yet every row stands for one at least.
        unseen = (flows["src_packets"] == 0) & ((flows["dst_packets"] == 0) | (bad_checksums > 0))
        flows["src_packets"] += unseen & (turned == 0)
        turn_round(flows, turned > 0)
        flows["src_flags"], flows["dst_flags"] = src_flags, dst_flags
