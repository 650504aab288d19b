from dataclasses import replace

import numpy as np
import pytest

from firstseen.openset.detector import classify
from firstseen.openset.file import to_bytes
from firstseen.openset.methods.decoys.growing import grow_tree
from firstseen.openset.training.recipes import Recipe
from firstseen.openset.training.train import train
from firstseen.rows import BENIGN, UNKNOWN, Rows
from tests.made_rows import known, made, share

TREES = Recipe(
    classifier={"part": "forest", "random_trees": 2, "extra_trees": 2},
    gates=({"part": "decoys"},),
    update={"part": "added-trees"},
)


def test_known_values_in_a_new_combination_are_unknown():
    detector, mixed = train(*known(300), TREES), made("web", 200, seed=1)
    assert share(detector, mixed, BENIGN) > 0.95
    mixed.numbers[:, :2] = made("syn-flood", 200, seed=1).numbers[:, :2]
    assert share(detector, mixed, UNKNOWN) > 0.95


def test_the_screen_changes_only_scores_near_zero():
    detector, rows = train(*known(200), TREES), Rows.concatenate([known(100, seed=1)[0], made("slow", 50)])
    classified, _ = classify(detector.classifier, None, detector.classes, rows, detector.encoder.encode(rows))
    [gate] = detector.panels[0].gates
    screened, whole = gate.score(classified), replace(gate, screen_step=1).score(classified)
    assert whole[screened != whole].max() < 0.25
    assert not screened[screened != whole].any()


def test_one_class_is_enough():
    rows = Rows.concatenate([made("web", 300), made("lookups", 300)])
    assert share(train(rows, [BENIGN] * 600, TREES), made("slow", 100), UNKNOWN) > 0.9


def test_bagged_trees_doubt_a_row_that_is_half_of_each_of_two_classes():
    detector = train(*known(300), replace(TREES, gates=({"part": "bagged-doubt"},)))
    mixed = made("web", 200, seed=1)
    mixed.numbers[:, :3] = made("syn-flood", 200, seed=1).numbers[:, :3]
    assert np.mean(detector.judge(mixed).verdict == UNKNOWN) > 0.95


@pytest.mark.parametrize("by_entropy", [False, True])
def test_a_grown_tree_gives_every_row_its_label(by_entropy):
    random = np.random.default_rng(0)
    columns = random.integers(4, size=(3000, 6)).astype(np.float32)
    labels = (columns[:, 0] + columns[:, 1] * columns[:, 2]).astype(int) % 3
    tree = grow_tree(columns, labels, 2, by_entropy, seed=1)
    np.testing.assert_equal(tree.leaves(columns, 3)[0], labels)


@pytest.mark.parametrize("by_entropy", [False, True])
def test_a_fork_takes_the_column_that_parts_the_classes(by_entropy):
    columns = np.random.default_rng(0).integers(2, size=(500, 6)).astype(np.float32)
    assert grow_tree(columns, columns[:, 4].astype(int), 6, by_entropy, seed=0).columns.tolist() == [4]


def test_equal_rows_get_the_highest_label_and_a_row_outside_the_sample_is_still_split_off():
    columns, labels = np.zeros((2000, 1), np.float32), np.arange(2000) % 2
    columns[0] = np.nextafter(np.float32(0), np.float32(1))
    assert grow_tree(columns, labels, 1, True, seed=0).leaves(columns[:3], 2).tolist() == [[0, 1, 1]]


def test_the_trees_do_not_depend_on_the_number_of_threads(monkeypatch):
    several = to_bytes(train(*known(50), TREES))
    monkeypatch.setenv("FIRSTSEEN_THREADS", "1")
    assert to_bytes(train(*known(50), TREES)) == several
