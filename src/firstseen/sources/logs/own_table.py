"""The table that `firstseen flows` writes."""

from typing import ClassVar

import numpy as np

from firstseen.flows.schema import ACK, FIN, SECOND, SYN, TCP
from firstseen.flows.state import STATE_NAMES, State
from firstseen.sources.delimited import key
from firstseen.sources.logs.cells import Cells
from firstseen.sources.logs.log_format import LogFormat
from firstseen.sources.records.assembly import Shape
from firstseen.sources.records.limits import MAX_PACKETS
from firstseen.sources.records.marks import infer_marks

_STATES = {key(name): number for number, name in enumerate(STATE_NAMES)}
_FLAGS_BY_STATE = {
    State.HALF_OPEN: SYN,
    State.SELF_ADDRESSED: SYN,
    State.STRAY_ACK: ACK,
    State.ODD_FLAGS: FIN,
    State.BARE: 0,
}
_USUAL_FLAGS = np.array([_FLAGS_BY_STATE.get(state, SYN | ACK) for state in State])
_COUNTS = ("src_packets", "src_bytes", "dst_packets", "dst_bytes")
_DETAILS = {"src_flags": 0xFF, "dst_flags": 0xFF, "marks": 0xFFFF, "earlier_packets": MAX_PACKETS}


def _state(name: str) -> int:
    if key(name) not in _STATES:
        raise ValueError("a state of a flow")
    return _STATES[key(name)]


class OwnTable(LogFormat):
    name = "a table of flows"
    fields: ClassVar = {
        "source": "src",
        "destination": "dst",
        "source_port": "srcport",
        "destination_port": "dstport",
        **{name: key(name) for name in ("protocol", "start", "end", "state", "sensor", "sampling", "age")},
        **{name: key(name) for name in (*_COUNTS, *_DETAILS)},
    }
    required = ("source", "destination", "protocol", "start", "end", *_COUNTS)

    def sensor_number(self, name: str) -> int:
        return super().sensor_number(name.removeprefix("'"))

    def convert(self, cells: Cells) -> np.ndarray:
        flows = self.new_flows(cells)
        self.ports(cells, flows)
        flows["start"], flows["end"] = cells.time("start"), cells.time("end")
        sampling = cells.count("sampling", MAX_PACKETS, 1).clip(min=1)
        flows["sampling"] = np.where(sampling > 1, sampling, 0)
        for name in _COUNTS:
            observed = -(-cells.count(name) // sampling)
            flows[name] = np.minimum(observed, np.iinfo(flows[name].dtype).max)
        for name, limit in _DETAILS.items():
            flows[name] = cells.count(name, limit, 0)
        states = cells.lookup("state", _state, -1)
        self.shape = Shape.FINISHED if (states[cells.used] >= 0).all() else Shape.WHOLE
        if cells.has("marks").any():
            flows["age"] = cells.duration("age") / SECOND
        elif self.shape is Shape.FINISHED:  # Only the documented columns were kept.
            flows["src_flags"] = np.where(flows["protocol"] == TCP, _USUAL_FLAGS[states], 0)
            infer_marks(flows)
        flows["state"] = states
        return flows
