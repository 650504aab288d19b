import numpy as np
import pytest

from firstseen.model.file import from_bytes, to_bytes
from firstseen.model.rivals import LEVELS, Rivals, _combined
from firstseen.training.train import train
from tests.made_rows import known, small


def informed(levels, looks_benign):
    return Rivals(None, 0).informed(levels, looks_benign)


def test_a_usual_confusion_is_less_surprising_than_a_new_one_of_the_same_size():
    levels, looks_benign = np.zeros((999, 2, 3), np.uint8), np.ones(999, bool)
    levels[:99, 0, 1] = LEVELS // 3
    gate, _ = informed(levels, looks_benign)
    fresh = np.zeros((3, 2, 3), np.uint8)
    fresh[1, 0, 1] = fresh[2, 0, 2] = LEVELS // 3
    scores = _combined(gate.surprises, fresh, looks_benign[:3])
    assert scores == pytest.approx([0, np.log(10), np.log(1000)], rel=1e-5)


def test_a_held_out_row_scores_as_it_would_if_it_were_fresh():
    random = np.random.default_rng(0)
    levels = (random.integers(LEVELS + 1, size=(40, 2, 3)) * (random.random((40, 2, 3)) < 0.3)).astype(
        np.uint8
    )
    looks_benign = random.random(40) < 0.5
    _, scores = informed(levels, looks_benign)
    for row in range(40):
        others = np.arange(40) != row
        gate, _ = informed(levels[others], looks_benign[others])
        fresh = _combined(gate.surprises, levels[~others], looks_benign[~others])
        assert fresh[0] == pytest.approx(scores[row], rel=1e-5)


def test_sparing_sure_rows_the_network_changes_no_verdict():
    detector, rows = train(*known(200), small("default")), known(200, seed=1)[0]
    rows.numbers[:] = np.random.default_rng(0).permuted(rows.numbers, axis=0)
    always = from_bytes(to_bytes(detector))
    object.__setattr__(always.classifier, "network_below", 2.0)
    spared, asked = detector.judge(rows), always.judge(rows)
    assert (spared.probabilities != asked.probabilities).any()
    np.testing.assert_equal(spared.verdict, asked.verdict)
