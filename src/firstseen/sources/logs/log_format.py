"""What a kind of log must tell the reader, and the parts of a row that most kinds spell alike."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np

from firstseen.flows.addresses import PROTOCOL_NAMES
from firstseen.flows.schema import FLOW, NO_PORTS, SECOND, TCP, UDP
from firstseen.sources.delimited import key
from firstseen.sources.logs.cells import Cells
from firstseen.sources.reading import Reading
from firstseen.sources.records.assembly import Shape
from firstseen.sources.records.limits import MAX_PORT

UNKNOWN_PROTOCOL = 255

_SERIAL_DAYS = range(35_000, 55_000)
_PROTOCOLS = {name: number for number, name in PROTOCOL_NAMES.items()} | {
    "ip": 0, "hopopt": 0, "ipip": 4, "ipencap": 4, "ipnip": 4, "ipv4": 4, "egp": 8, "dccp": 33, "ipv6": 41,
    "rsvp": 46, "frag6": 44, "ipv6frag": 44, "ah": 51, "icmpv6": 58, "ipv6icmp": 58, "eigrp": 88, "ospf": 89,
    "ospfigp": 89, "pim": 103, "vrrp": 112, "l2tp": 115, "udplite": 136, "unknowntransport": UNKNOWN_PROTOCOL,
    "rtp": UDP, "rtcp": UDP, "udt": UDP,
}  # fmt: skip


def protocol_number(text: str) -> int:
    digits = text.removesuffix(".0")
    number = int(digits) if digits.isdecimal() and len(digits) < 4 else _PROTOCOLS.get(key(text), 256)
    if number > 255:
        raise ValueError("an IP protocol")
    return number


def flags_by_letter(text: str) -> int:
    if text.upper().strip("FSRPAUEC.7 8_"):
        raise ValueError("a set of TCP flags")
    return sum(1 << bit for bit, letter in enumerate("FSRPAUEC") if letter in text.upper())


class LogFormat(ABC):
    """One object reads one stream, whether that is delimited text or JSON."""

    name: ClassVar[str]
    fields: ClassVar[dict[str, str]]
    """Each field's spellings, as `delimited.key` gives them. The first field is the source address."""
    required: ClassVar[tuple[str, ...]]
    delay: ClassVar[int] = 75 * SECOND
    """How long after a flow's last packet its row is usually written."""
    advice: ClassVar[str] = ""
    """How to write a log that can be read."""
    shape = Shape.WHOLE
    details: np.ndarray | None = None
    """For an exporter's records: DETAIL records for the rows that were converted last."""

    def __init__(self, reading: Reading, sensor: str) -> None:
        self.reading, self.sensor = reading, sensor

    @classmethod
    def spellings(cls) -> dict[str, int]:
        """The number of the field that each spelling stands for."""
        return {name: field for field, names in enumerate(cls.fields.values(), 1) for name in names.split()}

    @classmethod
    def missing(cls, names: Collection[str]) -> list[str]:
        return [field for field in cls.required if not set(cls.fields[field].split()).intersection(names)]

    @abstractmethod
    def convert(self, cells: Cells) -> np.ndarray:
        """One FLOW record a row. Marks may be left at 0, to be inferred from flags and sizes."""

    def new_flows(self, cells: Cells) -> np.ndarray:
        """Records with their addresses, protocol and sensor."""
        flows = np.zeros(len(cells), FLOW)
        flows["src_high"], flows["src_low"] = cells.address("source")
        flows["dst_high"], flows["dst_low"] = cells.address("destination")
        cells.refuse(~cells.has("protocol"), "protocol", "")
        flows["protocol"] = cells.lookup("protocol", protocol_number, 0)
        named = cells.lookup("sensor", self.sensor_number, -1) if "sensor" in self.fields else np.array(-1)
        if (cells.used & (named < 0)).any():
            named = np.where(named < 0, self.reading.sensor(self.sensor), named)
        flows["sensor"] = np.maximum(named, 0)
        return flows

    def sensor_number(self, name: str) -> int:
        return self.reading.sensor(name[:200] if name.isprintable() else repr(name[:200]))

    def ports(self, cells: Cells, flows: np.ndarray, where: Any = True) -> None:
        flows["src_port"] = cells.count("source_port", MAX_PORT, 0, where)
        flows["dst_port"] = cells.count("destination_port", MAX_PORT, 0, where)
        absent = ~cells.has("source_port") & ~cells.has("destination_port")
        if absent.any():
            flows["marks"][absent & np.isin(flows["protocol"], (TCP, UDP))] = NO_PORTS

    def times(self, cells: Cells, flows: np.ndarray) -> None:
        """A duration is preferred to an end, which may be in whole seconds."""
        flows["start"] = start = cells.time("start")
        if len(known := start[cells.used]) and int(np.median(known)) // SECOND in _SERIAL_DAYS:
            cells.refuse(
                ~cells.is_word("start"), "start", "a date (a spreadsheet's count of days will not do)"
            )
        untimed = ~cells.has("duration") & cells.has("end")
        flows["end"] = np.where(untimed, cells.time("end", untimed), start + cells.duration("duration"))
