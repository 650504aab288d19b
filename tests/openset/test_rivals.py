from dataclasses import replace

import numpy as np
import pytest

from firstseen.openset.file import from_bytes, to_bytes
from firstseen.openset.methods.forest.rivals import LEVELS, Rivals, _combined
from firstseen.openset.training.train import train
from firstseen.rows import BENIGN, UNKNOWN, Rows, Schema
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


def test_rows_in_the_gap_between_two_classes_draw_votes_for_it():
    def rows(*centres):
        numbers = np.random.default_rng(0).normal(
            np.repeat(centres, 400)[:, None], 0.3, (400 * len(centres), 4)
        )
        return Rows(
            Schema("gap", tuple("abcd")), np.exp(numbers, dtype=np.float32), np.empty((len(numbers), 0), str)
        )

    recipe = replace(small("default"), classifier={"part": "forest"}, gates=({"part": "rivals"},))
    detector = train(rows(2.0, 10.0), np.repeat([BENIGN, "flood"], 400), recipe)
    gap = rows(6.0)
    between = detector.panels[0].gates[0].voters.shares(detector.encoder.encode(gap).numbers)[:, 0]
    assert between.mean() > 0.8
    assert np.mean(detector.judge(gap).verdict == UNKNOWN) > 0.95


def test_sparing_sure_rows_the_network_changes_no_verdict():
    detector, rows = train(*known(200), small("default")), known(200, seed=1)[0]
    rows.numbers[:] = np.random.default_rng(0).permuted(rows.numbers, axis=0)
    always = from_bytes(to_bytes(detector))
    object.__setattr__(always.classifier, "network_below", 2.0)
    spared, asked = detector.judge(rows), always.judge(rows)
    assert (spared.probabilities != asked.probabilities).any()
    np.testing.assert_equal(spared.verdict, asked.verdict)


def test_trees_of_a_large_table_grow_on_samples_and_still_name_its_classes(monkeypatch):
    rows, labels = known(300)
    monkeypatch.setattr("firstseen.openset.training.trees.MAX_TREE_ROWS", len(rows) // 4)
    detector, (fresh, truth) = train(rows, labels, small("default")), known(300, seed=1)
    assert np.mean(detector.judge(fresh).verdict == truth) > 0.95
