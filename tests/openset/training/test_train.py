from dataclasses import replace

import numpy as np
import pytest

from firstseen.errors import InputError
from firstseen.openset.training.hierarchy import grow_hierarchy
from firstseen.openset.training.parts import Examples
from firstseen.openset.training.splits import assign_folds, group_numbers
from firstseen.openset.training.train import train
from firstseen.openset.training.update import learn
from firstseen.rows import BENIGN, UNKNOWN, Rows, Schema
from tests.made_rows import PLAIN, known, made, plain_detector, share, small


def test_benign_rows_alone_train_a_one_class_detector_that_can_learn():
    detector = train(made("web", 600), [BENIGN] * 600, small("default"))
    assert share(detector, made("web", 1000, seed=1), BENIGN) > 0.975
    assert share(detector, made("slow", 100), UNKNOWN) == 1
    assert learn(detector, made("slow", 100), "slow")[1].passed
    assert learn(detector, made("slow", 100), BENIGN)[1].passed


@pytest.mark.parametrize("recipe", ["default", "cascade"])
def test_a_table_of_categories_alone(recipe):
    rows, labels = known(100)
    rows = Rows(Schema("words", (), rows.schema.categorical), rows.numbers[:, :0], rows.categories)
    assert (train(rows, labels, small(recipe)).judge(rows).nearest == labels).all()


def test_constant_and_empty_columns_and_a_class_of_one_row():
    rows, labels = known(50)
    rows.numbers[:, 0], rows.numbers[:, 1], labels[0] = 7, np.nan, "lone"
    assert np.mean(train(rows, labels, small("default")).judge(rows).verdict == labels) > 0.97


@pytest.mark.parametrize(
    ("count", "labels", "options", "message"),
    [
        (5, ["a"] * 5, {}, "at least 10 rows"),
        (20, ["a"] * 19, {}, "20 rows but 19 labels"),
        (20, [UNKNOWN] * 20, {}, "reserved"),
        (20, list(map(str, range(20))), {}, "a label of its own"),
        (300, list(map(str, range(300))), {}, "limit of 200"),
        (20, ["a"] * 20, {"false_alarms": 0}, "between 0 and 1"),
        (20, ["a"] * 20, {"seed": -1}, "seed"),
        (20, ["a"] * 20, {"groups": np.arange(3)}, "3 group ids"),
    ],
)
def test_unusable_input_is_named(count, labels, options, message):
    with pytest.raises(InputError, match=message):
        train(made("web", count), labels, PLAIN, **options)


def test_doubt_alone_cannot_make_a_one_class_detector():
    with pytest.raises(InputError, match="only tells classes apart"):
        train(made("web", 50), [BENIGN] * 50, replace(PLAIN, gates=({"part": "doubt"},)))


def test_progress_reaches_its_total_and_replay_is_capped():
    reports, recipe = [], replace(PLAIN, replay_rows=20, benign_replay_rows=50)
    detector = train(*known(100), recipe, progress=lambda *report: reports.append(report))
    assert reports[-1] == ("Training the classifier", 300, 300)
    assert np.bincount(detector.replay.labels).tolist() == [50, 20, 20]


def test_duplicates_stay_in_one_fold_and_classes_are_spread():
    rows, labels = known(30)
    rows, labels = Rows.concatenate([rows, rows]), np.tile(np.unique(labels, return_inverse=True)[1], 2)
    folds = assign_folds(labels, group_numbers(rows, None), 3, np.random.default_rng(0))
    np.testing.assert_equal(folds[:120], folds[120:])
    assert np.bincount(folds[labels == 1]).tolist() == [20, 20, 20]


def test_a_thin_or_unseen_node_backs_off():
    encoder = plain_detector().encoder
    rows = Rows.concatenate([made("web", 60), made("web", 5, state="syn"), made("lookups", 60)])
    examples = Examples(rows, encoder.encode(rows), np.zeros(125, int), np.arange(125), (BENIGN,), encoder)
    hierarchy, node_rows = grow_hierarchy(examples, least_rows=50, depth=2)
    asked = Rows.concatenate([made("web", 1), made("web", 1, state="syn"), made("web", 1, protocol="gre")])
    nodes = hierarchy.route(np.zeros(3, int), encoder.encode(asked).path)
    assert [len(node_rows[node]) for node in nodes] == [60, 65, 125]
