import numpy as np
import pytest

from firstseen.cohorts.backlog import END_OF_TIME, Backlog
from firstseen.flows.schema import FIRST, FLOW, NO_PACKETS, SECOND
from firstseen.flows.state import State


def exported(count, packets, state, offset=0.0, minutes=3):
    """Steady flows that an exporter cuts at the same moment of each minute."""
    flows = np.zeros((minutes, count), FLOW)
    flows["start"] = (np.arange(minutes)[:, None] * 60 + offset) * SECOND
    flows["end"] = flows["start"] + 60 * SECOND
    flows["src_low"], flows["src_packets"], flows["sampling"] = np.arange(count), packets, 1
    flows["state"], flows["marks"][0] = state, FIRST
    return flows.ravel()


def take(backlog, *stops):
    """The second and the packets of each piece."""
    taken = [
        np.array([pieces["second"], pieces["share"] * flows["src_packets"][pieces["record"]]])
        for stop in stops
        for flows, pieces, _ in backlog.take(stop)
    ]
    seconds, packets = np.concatenate(taken, axis=1)
    return seconds.astype(int), packets


def holding(flows):
    backlog = Backlog()
    backlog.add(flows)
    return backlog


@pytest.mark.parametrize("state", [State.ESTABLISHED, State.UNANSWERED])
@pytest.mark.parametrize("offset", [0, 0.4])
@pytest.mark.parametrize(("count", "packets"), [(1, 60_000), (30_000, 3), (30_000, 40)])
def test_steady_flows_make_no_spike(state, offset, count, packets):
    loads = np.bincount(*take(holding(exported(count, packets, state, offset)), END_OF_TIME))
    assert loads.sum() == pytest.approx(3 * count * packets)
    assert loads[1:180] == pytest.approx(count * packets / 60, rel=0.1)
    assert loads.max() < 1.1 * count * packets / 60


@pytest.mark.parametrize(("count", "packets"), [(1, 900), (5000, 9)])
def test_records_of_under_a_second_that_meet_make_no_spike(count, packets):
    flows = exported(count, packets, State.UNANSWERED, minutes=20)
    flows["start"], flows["end"] = (flows[name] * 9 // 600 for name in ("start", "end"))
    flows["marks"] = NO_PACKETS
    assert np.bincount(*take(holding(flows), END_OF_TIME)) == pytest.approx(count * packets / 0.9, rel=0.05)


def test_light_established_flows_stay_in_few_pieces_and_begin_on_time():
    seconds, _ = take(holding(exported(100, 40, State.ESTABLISHED, minutes=1)), END_OF_TIME)
    assert (len(seconds), np.sum(seconds == 0)) == (600, 100)


def test_neither_steps_nor_a_snapshot_change_the_pieces():
    flows = np.concatenate([exported(50, packets, State.UNANSWERED, 0.7) for packets in (1, 7, 59, 900)])
    first, second = holding(flows), Backlog()
    early = take(first, *range(0, 70, 3))
    second.restore(*first.snapshot())
    stepped = np.concatenate([early, take(second, *range(70, 190))], axis=1)
    whole = np.array(take(holding(flows), END_OF_TIME))
    assert sorted(stepped.T.tolist()) == sorted(whole.T.tolist())
