"""What nfdump prints as CSV or JSON, before and since version 1.7.5."""

import math
import re
from typing import ClassVar

import numpy as np

from firstseen.flows.schema import ICMP, ICMP6, SECOND
from firstseen.sources.delimited import key
from firstseen.sources.logs.cells import Cells
from firstseen.sources.logs.log_format import LogFormat, flags_by_letter
from firstseen.sources.reading import Reading
from firstseen.sources.records import details as detail
from firstseen.sources.records.assembly import Shape
from firstseen.sources.records.limits import MAX_PACKETS

_SIDES = {"0": detail.INGRESS, "i": detail.INGRESS, "1": detail.EGRESS, "e": detail.EGRESS}
_EVENTS = {
    "create": detail.CREATED,
    "delete": detail.DELETED,
    "denied": detail.DENIED,
    "update": detail.UPDATED,
}
_EVENTS |= {str(number): number for number in _EVENTS.values()}
_EVENTS |= {"add": detail.CREATED, "unknow": detail.UPDATED}  # As version 1.7.1 prints them.
_CAUSES = {
    "0": detail.NO_COUNTERS,
    "ignore": detail.NO_COUNTERS,
    "nosyn": detail.MIDSTREAM,
    "1004": detail.MIDSTREAM,
}
_NEVER = 86_400 * SECOND
"""A time of 0 lies before this, in whatever zone it was printed."""
_LEAST_TELLING_RATE = 4
_ENOUGH_DISTINCT_COUNTS = 8


def _icmp_port(text: str) -> int:
    """Written as `type.code`, or as the number that holds both."""
    match = re.fullmatch(r"(\d{1,5})(?:[.,](\d{1,3}))?", text)
    if not match or int(match[1]) > 0xFFFF or int(match[2] or 0) > 255:
        raise ValueError("an ICMP type and code")
    return int(match[1]) if match[2] is None or int(match[1]) > 255 else int(match[1]) << 8 | int(match[2])


def _flags(text: str) -> int:
    return (
        int(text, 0) & 0xFF if re.fullmatch(r"0x[0-9a-fA-F]+|0|[1-9]\d{0,4}", text) else flags_by_letter(text)
    )


def _evident_rate(factor: int, packets: np.ndarray, instant: np.ndarray) -> int:
    """The factor that nfcapd has multiplied into the counts, if they show one.

    A flood of equal flows has a common factor too. So the counts must vary, or a flow of just that many
    packets must have taken no time.
    """
    if factor >= _LEAST_TELLING_RATE and (instant & (packets == factor)).any():
        return factor
    return factor if factor > 1 and len(np.unique(packets)) >= _ENOUGH_DISTINCT_COUNTS else 0


class Nfdump(LogFormat):
    name = "nfdump's output"
    fields: ClassVar = {
        "source": "sa srcaddr src4addr src6addr",
        "destination": "da dstaddr dst4addr dst6addr",
        "source_port": "sp srcport",
        "destination_port": "dp dstport",
        "protocol": "pr proto",
        "icmp_type": "icmptype",
        "icmp_code": "icmpcode",
        "start": "ts tsr firstseen first tfirst",
        "end": "te lastseen last tlast",
        "duration": "td duration",
        "flags": "flg flags tcpflags",
        "src_packets": "ipkt pkt packets inpackets",
        "src_bytes": "ibyt byt bytes inbytes",
        "dst_packets": "opkt outpackets",
        "dst_bytes": "obyt outbytes",
        "sensor": "ra routerip ip4router ip6router",
        "received": "tr trr received treceived",
        "direction": "dir direction",
        "input": "in input inputsnmp",
        "output": "out output outputsnmp",
        "event": "evt eventid",
        "cause": "xevt xeventid",
        "event_time": "msec tevent",
    }
    required = ("source", "destination", "protocol", "start", "src_packets", "src_bytes")
    advice = "; give the nfcapd file itself, or print it with: nfdump -o json"
    shape = Shape.PIECES

    def __init__(self, reading: Reading, sensor: str) -> None:
        super().__init__(reading, sensor)
        self._rates: dict[int, int] = {}

    def sensor_number(self, name: str) -> int:
        return -1 if name in ("0.0.0.0", "::") else super().sensor_number(name)

    def convert(self, cells: Cells) -> np.ndarray:
        flows = self.new_flows(cells)
        icmp = np.isin(flows["protocol"], (ICMP, ICMP6))
        self.ports(cells, flows, ~icmp)
        if icmp.any():
            named = cells.count("icmp_type", 255, 0, icmp) << 8 | cells.count("icmp_code", 255, 0, icmp)
            in_port = cells.lookup("destination_port", _icmp_port, 0, icmp & ~cells.has("icmp_type"))
            both = np.where(cells.has("icmp_type"), named, in_port)[icmp]
            flows["src_port"][icmp], flows["dst_port"][icmp] = both >> 8, both & 0xFF
        self.times(cells, flows)
        flows["src_flags"] = cells.lookup("flags", _flags, 0)
        counts = np.array(
            [cells.count(name) for name in ("src_packets", "src_bytes")]
            + [cells.count(name, absent=0) for name in ("dst_packets", "dst_bytes")]
        )
        self.details = self._details(cells, flows)
        self._divide_back(flows, counts, cells.used & (self.details["event"] == 0))
        flows["src_packets"], flows["dst_packets"] = np.minimum(counts[::2], MAX_PACKETS)
        flows["src_bytes"], flows["dst_bytes"] = counts[1::2]
        return flows

    def _details(self, cells: Cells, flows: np.ndarray) -> np.ndarray:
        details = np.zeros(len(cells), detail.DETAIL)
        details["side"] = cells.lookup("direction", lambda text: _SIDES.get(key(text), 0), 0)
        for name in ("input", "output"):
            details[name] = cells.count(name, 0xFFFFFFFF, 0)
        details["received"] = cells.optional_time("received")
        details["form"] = detail.UNDECLARED | detail.OUT_COUNTERS
        details["event"] = cells.lookup("event", lambda text: _EVENTS.get(key(text), 0), 0)
        if (events := details["event"] > 0).any():
            self._read_events(cells, flows, details, events)
        return details

    def _read_events(self, cells: Cells, flows: np.ndarray, details: np.ndarray, events: np.ndarray) -> None:
        """nfdump leaves the end of an event's flow at 0, and its start too if the firewall gave none."""
        times = cells.optional_time("event_time")
        timed = events & (times > 0)
        no_start = timed & (flows["start"] < _NEVER)
        flows["start"][no_start], flows["end"][timed] = times[no_start], times[timed]
        # NAT events are printed alike, but they give no cause and count nothing.
        causes = cells.lookup("cause", lambda text: _CAUSES.get(key(text), 0), detail.NO_COUNTERS)
        forms = detail.UNDECLARED | detail.PAYLOAD | causes | np.where(no_start, detail.NO_START, 0)
        details["form"][events] = forms[events]

    def _divide_back(self, flows: np.ndarray, counts: np.ndarray, used: np.ndarray) -> None:
        """Undoes nfcapd's scaling, so that a handful of samples is not taken for thousands of packets."""
        for sensor in np.unique(flows["sensor"][used]).tolist():
            rows = np.flatnonzero(used & (flows["sensor"] == sensor))
            factor = int(np.gcd.reduce(counts[:, rows], axis=None))
            given = self.reading.given_sampling(self.reading.sensors[sensor])
            known = given if given and factor % given == 0 else self._rates.get(sensor, 0)
            instant = flows["start"][rows] == flows["end"][rows]
            rate = math.gcd(known, factor) if known else _evident_rate(factor, counts[0, rows], instant)
            if 1 < rate <= MAX_PACKETS:
                self._rates[sensor] = flows["sampling"][rows] = rate
                counts[:, rows] //= rate
