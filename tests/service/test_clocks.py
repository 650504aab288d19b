import numpy as np
import pytest

from firstseen.flows.schema import SECOND
from firstseen.service.clocks import PACKETS, RECORDS, SensorClock

NOON = 1_767_268_800


def see(clock, seconds, arrival):
    return clock.see(((NOON + np.array(seconds, float)) * SECOND).astype(np.int64), arrival)


def running(tolerance, seconds=20):
    clock = SensorClock(tolerance)
    for second in range(seconds):
        see(clock, [second] * 3, second)
    return clock


@pytest.mark.parametrize("wrong", [[86_400, 20, 20], [20, 20, 86_400], [-86_400] * 4])
def test_a_few_wrong_dates_do_not_move_it(wrong):
    clock = running(PACKETS)
    assert [see(clock, wrong, 20), see(clock, [21] * 3, 21)] == [None, None]
    assert (clock.now, clock.is_live) == ((NOON + 21) * SECOND, True)


@pytest.mark.parametrize("step", [-3600, 3600])
def test_it_follows_a_step_once_and_stays_live(step):
    clock = running(PACKETS)
    (jump,) = filter(None, [see(clock, [second + step] * 3, second) for second in range(20, 30)])
    assert (jump.before, jump.after) == ((NOON + 19) * SECOND, (NOON + 20 + step) * SECOND)
    assert (clock.now, clock.is_live) == ((NOON + 29 + step) * SECOND, True)


def test_late_records_among_prompt_ones_are_no_step():
    clock = running(RECORDS)
    assert not any(see(clock, [second] + [second - 600] * 50, second) for second in range(20, 100))


def test_a_replay_is_not_live():
    clock = SensorClock(PACKETS)
    for second in range(100):
        see(clock, [second] * 3, second / 10)
    assert not clock.is_live
