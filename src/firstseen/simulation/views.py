"""What different sensors make of the same scene."""

from dataclasses import dataclass

import numpy as np

from firstseen.flows import schema as flow
from firstseen.flows.meter import Meter
from firstseen.flows.state import assign_states
from firstseen.simulation.dice import Dice
from firstseen.simulation.scene import TARGET, Crowd, in_time_order

VIEWS = ("two-way", "one-way", "sampled", "log")
_WHOLE_SCENE = 1 << 41
_MAX_UNDECLARED = 128
"""Sampled more thinly without a word, a busy server is just what an unsampled sensor sees of a flood."""


@dataclass(frozen=True)
class View:
    one_way: bool = False
    sampling: int = 1
    declared: bool = True
    """Whether the sensor tells its sampling rate."""
    log: bool = False
    """One record for each flow, as Zeek or NetFlow give."""
    flags: bool = True

    @property
    def stated_sampling(self) -> int:
        return self.sampling if self.declared else 1


def draw_view(name: str, dice: Dice) -> View:
    if name == "sampled":
        sampling = dice.whole(4, dice.pick(40, 8192, 8192))
        declared = sampling > _MAX_UNDECLARED or dice.chance(0.75)
        return View(dice.chance(0.5), sampling, declared, dice.chance(0.3))
    if name == "log":
        return View(dice.chance(0.35), log=True, flags=dice.chance(0.65))
    return View(one_way=name == "one-way")


def _as_log(flows: np.ndarray, view: View) -> None:
    flows["marks"] |= flow.NO_PACKETS
    flows["age"] = (flows["end"] - flows["start"]) / flow.SECOND
    if not view.flags:
        tcp = flows["protocol"] == flow.TCP
        flows["marks"][tcp] = flows["marks"][tcp] & ~np.uint16(flow.OPENED | flow.CONFIRMED) | flow.NO_FLAGS
        flows["src_flags"] = flows["dst_flags"] = 0
    assign_states(flows)


def observe(crowd: Crowd, view: View, dice: Dice) -> np.ndarray:
    """The crowd's flow records. Their `sampling` includes the crowd's weight."""
    packets = in_time_order(crowd.parts)
    if view.one_way:
        packets = packets.compress(packets["dst_low"] >> 8 == TARGET >> 8)
    if not len(packets):
        return np.zeros(0, flow.FLOW)
    if view.log and dice.chance(0.8):  # Routers do not join fragments to their flows.
        packets["datagram"] += (packets["fragment_offset"] > 0).astype(np.uint32) << 16
    meter = Meter(period=_WHOLE_SCENE if view.log else flow.SECOND, capacity=2 << len(packets).bit_length())
    end = int(packets["time"].min() // flow.SECOND + crowd.scene.seconds) * flow.SECOND
    batches = [*meter.feed(packets, max(end, int(packets["time"][-1]))), *meter.finish()]
    flows = flow.join_records([batch.flows for batch in batches])
    for name in ("src_packets", "dst_packets", "src_bytes", "dst_bytes", "earlier_packets"):
        flows[name] *= crowd.packet_weight
    flows["sampling"] = view.stated_sampling * crowd.flow_weight
    if view.log:
        _as_log(flows, view)
    return flows
