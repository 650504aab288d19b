import numpy as np

from firstseen.outputs.incidents import print_incident
from firstseen.outputs.rates import peaks_by_step, with_silences
from tests.workspaces import make_incident


def rates_at(seconds, pps=1000):
    return np.array([[second, pps, 8000 * pps] for second in seconds], float)


def bursts(values):
    return int(np.count_nonzero(np.diff(np.array(values) > 0, prepend=False) & (np.array(values) > 0)))


def test_eight_pulses_are_eight_spikes_in_a_chart_and_in_the_terminal(capsys):
    for apart in (2, 30, 1000):
        assert bursts(with_silences(rates_at(range(0, 8 * apart, apart)))[:, 1]) == 8
    incident = make_incident(rates=rates_at(range(0, 240, 30)))
    print_incident(incident, incident.summary())
    line = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Rate"))
    assert bursts([bar == "█" for bar in line]) == 8


def test_a_long_flood_that_keeps_one_second_of_each_stretch_has_no_pauses():
    stretches = np.arange(0, 9000, 16)
    seconds = stretches + np.random.default_rng(0).integers(0, 16, len(stretches))
    assert bursts(with_silences(rates_at(seconds))[:, 1]) == 1


def test_only_what_happens_at_once_is_added_up():
    spans = (range(0, 5), range(5, 10), range(20, 45), range(22, 24))
    peaks = peaks_by_step([with_silences(rates_at(span)) for span in spans], np.arange(0.0, 70, 10))
    assert peaks[:, 0].tolist() == [1000, 0, 2000, 1000, 1000, 0]
