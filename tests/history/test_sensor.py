"""History on entries made by hand, with no model."""

import numpy as np
import pytest

from firstseen.cohorts.schema import PACKETS
from firstseen.history.history import History
from firstseen.history.sensor import SensorHistory
from firstseen.history.table import DAY
from tests.histories import START, entries, teach


def usual(history, second, **cohort):
    return history.look_up(entries([second], 1, **cohort)).usual[0, PACKETS]


def test_there_is_no_past_in_the_first_minute_and_then_an_unseen_target_has_one_of_zero():
    history = SensorHistory()
    history.begin_watching(START)
    found = teach(history, entries(range(120), 500))
    assert np.isnan(found.usual[:60]).all()
    assert (found.usual[60:, PACKETS] == 500).all()
    assert usual(history, 120, target=2) == 0


def test_long_flows_from_before_the_sensor_began_are_no_watching():
    history = SensorHistory()
    history.begin_watching(START + 5000)
    assert np.isnan(teach(history, entries(range(5050), 10)).usual).all()


def test_time_that_was_not_watched_has_no_past_but_a_known_target_keeps_its_own():
    history = teach_minutes(5, 500)
    history.begin_watching(START + 7200)
    teach(history, entries([7200], 500))
    assert usual(history, 7201) == 500
    assert np.isnan(usual(history, 7201, target=2))


def teach_minutes(minutes, rate):
    history = SensorHistory()
    history.begin_watching(START)
    teach(history, entries(range(60 * minutes), rate))
    return history


def test_the_last_half_minute_is_not_yet_the_past():
    history = teach_minutes(1, 500)
    found = teach(history, entries(range(60, 110), 9000))
    assert (found.usual[:30, PACKETS] == 500).all()


def test_an_attack_is_not_learned():
    history = teach_minutes(1, 500)
    for second in range(60, 300, 10):
        found = teach(history, entries(range(second, second + 10), 9000))
        history.keep_out(found.series[0], START + second + 9)
    assert usual(history, 300) == 500


def test_a_slow_ramp_outruns_its_own_limit():
    history, seconds = teach_minutes(5, 500), np.arange(300, 3900)
    rates = 500 * 2 ** ((seconds - 300) / 600)
    assert rates[-1] > 10 * teach(history, entries(seconds, rates)).usual[-1, PACKETS]


def test_from_three_days_on_one_odd_day_does_not_count_and_a_week_is_remembered():
    history = SensorHistory()
    for day, rate in enumerate([1000, 1200, 50_000, 1100]):
        history.begin_watching(START + day * DAY)
        teach(history, entries(day * DAY + np.arange(200), rate))
    assert usual(history, 4 * DAY) == 1200
    assert usual(history, 8 * DAY + 100) == 1200
    assert np.isnan(usual(history, 12 * DAY))


def test_a_crowd_of_quiet_targets_does_not_push_out_a_busy_one():
    history = teach_minutes(2, 5000)
    history.max_series = 2000
    for second in range(120, 220):
        quiet = entries([second] * 200, 3, target=1000 + 200 * second + np.arange(200))
        teach(history, quiet)
    assert history.evicted > 10_000
    assert len(history) <= 2000
    assert usual(history, 220) == 5000
    assert history.look_up(entries([220], 1, target=1000 + 200 * 120)).unseen_pps[0] >= 2.9


@pytest.mark.parametrize("steps", [7, 300])
def test_the_steps_change_nothing(steps):
    traffic = entries(range(600), np.random.default_rng(0).uniform(100, 900, 600))
    whole, stepwise = SensorHistory(), SensorHistory()
    whole.begin_watching(START), stepwise.begin_watching(START)
    parts = [teach(stepwise, part).usual for part in np.array_split(traffic, steps)]
    np.testing.assert_array_equal(np.concatenate(parts), teach(whole, traffic).usual)
    np.testing.assert_array_equal(stepwise.table.samples[:2], whole.table.samples[:2])


def test_a_stored_history_applies_only_to_later_traffic_unless_a_watch_resumes():
    stored = teach_minutes(20, 500)
    assert History(lambda name: stored).of("a", START) is not stored
    assert History(lambda name: stored).of("a", START + 2000) is stored
    assert History(lambda name: stored, resume=True).of("a", START) is stored
