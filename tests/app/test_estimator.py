import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pyod.models.knn import KNN
from sklearn.datasets import make_blobs
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.utils.estimator_checks import check_methods_sample_order_invariance, parametrize_with_checks

from firstseen import OpenSetClassifier
from firstseen.errors import InputError, RefusedError
from firstseen.openset.training.recipes import Recipe
from tests.made_rows import known, made, small

FEW_TREES = Recipe(
    classifier={"part": "forest", "random_trees": 2, "extra_trees": 4},
    gates=({"part": "boxes", "trees": 3}, {"part": "ranges"}),
    update={"part": "added-trees", "random_trees": 2, "extra_trees": 4},
    folds=2,
)


@parametrize_with_checks([OpenSetClassifier(FEW_TREES)])
def test_scikit_learns_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Without it, one check is skipped.
    check(estimator)


def test_the_default_recipe_scores_rows_alike_in_any_order():
    check_methods_sample_order_invariance("OpenSetClassifier", OpenSetClassifier())


def frame(rows, library):
    schema = rows.schema
    names, columns = (*schema.numeric, *schema.categorical), (*rows.numbers.T, *rows.categories.T)
    return library.DataFrame(dict(zip(names, columns, strict=True)))


@pytest.mark.parametrize("library", [pd, pl])
def test_the_whole_loop_on_a_frame_with_text_columns(library):
    rows, labels = known(200)
    labels = np.where(labels == "benign", "Normal", labels)
    model = OpenSetClassifier(FEW_TREES, hierarchy=("protocol", "state")).fit(frame(rows, library), labels)
    slow = frame(made("slow", 80), library)
    assert set(model.predict(slow)) == {"unknown"}
    assert model.novelty(slow).min() > 2
    (candidate,) = model.discover(slow)
    assert (len(candidate.members), candidate.nearest) == (80, "benign")
    model = pickle.loads(pickle.dumps(model.learn(slow, "a-slow-one")))
    assert np.mean(model.predict(frame(made("slow", 80, seed=1), library)) == "a-slow-one") > 0.9
    assert np.mean(model.predict(frame(rows, library)) == labels) > 0.98
    with pytest.raises(InputError, match="needs such a frame"):
        model.predict(rows.numbers)


def test_number_labels_and_a_refused_lesson():
    X, y = make_blobs(900, n_features=6, random_state=0)
    model = OpenSetClassifier(small("default")).fit(X[y < 2], y[y < 2])
    assert set(model.predict(X[y == 2])) == {-1}
    (candidate,) = model.discover(X)
    assert set(y[candidate.members]) == {2}
    assert model.learn(X[candidate.members], 2).score(X, y) > 0.98
    with pytest.raises(RefusedError, match="conflicts with 0"):
        model.learn(X[y == 0], 3)
    assert model.classes_.tolist() == [0, 1, 2]


class Radius:
    def fit(self, inputs):
        self.centre = inputs.mean(axis=0)

    def novelty(self, inputs):
        return np.linalg.norm(inputs - self.centre, axis=1)


def test_any_object_with_fit_and_novelty_is_a_gate():
    X, gate = np.random.default_rng(0).normal(size=(2000, 3)), Radius()
    model = OpenSetClassifier(FEW_TREES, gates=[gate], false_alarms=0.1).fit(X[:1000], ["a"] * 1000)
    assert np.mean(model.predict(X[1000:]) == "unknown") == pytest.approx(0.1, abs=0.035)
    assert not hasattr(gate, "centre")


def with_column(values, library=pd):
    sizes = np.random.default_rng(0).uniform(10, 20, 200)
    return library.DataFrame({"size": sizes, "other": values})


NUMBERS = np.random.default_rng(1).uniform(1, 2, 199).tolist()


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (pd.Series([*NUMBERS, "Infinity"], dtype=object), "numeric"),
        (pd.Series([*map(str, NUMBERS), "Infinity"]), "numeric"),
        (pd.Series([1, None] * 100, dtype="Int64"), "numeric"),
        (pd.Series([True, None] * 100), "numeric"),
        (pd.to_timedelta([1, 2] * 100, "s"), "numeric"),
        (pd.Categorical([6, 17] * 100), "categorical"),
        (pd.Series(["80", "443"] * 100), "categorical"),
        (pd.date_range("2024-01-31", periods=200, tz="UTC"), "dropped"),
        (pd.date_range("2024-01-31", periods=200).date, "dropped"),
        (1_700_000_000_123 + np.arange(200), "dropped"),
    ],
)
def test_each_type_of_column_is_read_as_what_it_is(column, kind):
    model = OpenSetClassifier(FEW_TREES).fit(with_column(column), ["benign"] * 200)
    schema = model.detector_.schema
    assert ("other" in schema.numeric, "other" in schema.categorical) == (
        kind == "numeric",
        kind == "categorical",
    )
    assert np.mean(model.predict(with_column(column)) == "benign") > 0.95


@pytest.mark.parametrize(
    "empty", [[None] * 200, [np.nan] * 200, [""] * 200, pd.array([None] * 200, "string")]
)
def test_a_column_that_was_empty_may_hold_text_later(empty):
    model = OpenSetClassifier(FEW_TREES).fit(with_column(empty), ["benign"] * 200)
    assert np.mean(model.predict(with_column(["http"] * 200)) == "benign") > 0.95


def test_a_word_among_many_numbers_is_named():
    with pytest.raises(InputError, match="'oops' in column 'other'"):
        OpenSetClassifier(FEW_TREES).fit(with_column([*NUMBERS, "oops"]), ["benign"] * 200)


def test_scores_follow_the_budget_after_fit_and_survive_saving(tmp_path):
    X, y = with_column([6, 17] * 100, pl), np.arange(200) % 2
    model = OpenSetClassifier(FEW_TREES, categories=("other",), benign_label=0).fit(X, y)
    assert (model.detector_.classes, model.detector_.schema.categorical) == (("1", "benign"), ("other",))
    fresh = X.with_columns(size=np.geomspace(10, 40, 200))
    strict = np.mean(model.predict(fresh) == -1)
    model.set_params(false_alarms=1e-9).save(tmp_path / "model")
    loaded = OpenSetClassifier.load(tmp_path / "model")
    assert np.mean(loaded.predict(fresh) == -1) < strict
    loaded.false_alarms = 0.01
    np.testing.assert_equal(loaded.decision_function(fresh) < 0, loaded.predict(fresh) == -1)
    np.testing.assert_equal(loaded.score_samples(fresh), -model.novelty(fresh))
    assert set(loaded.predict(fresh)) == {-1, 0, 1}


@pytest.mark.parametrize(
    "gate", [KNN(), LocalOutlierFactor(), IsolationForest(n_estimators=20, random_state=0)]
)
def test_an_outlier_detector_is_a_gate_with_the_right_sign(gate, tmp_path):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    model = OpenSetClassifier(replace(FEW_TREES, folds=1), gates=[gate], false_alarms=0.1)
    model.fit(X[:2500], ["benign"] * 2500)
    assert np.mean(model.predict(X[2500:]) == "unknown") == pytest.approx(0.1, abs=0.05)
    assert np.mean(model.predict(X[2500:] + 30) == "unknown") > 0.95
    with pytest.raises(InputError, match="pickle"):
        model.save(tmp_path / "model")
