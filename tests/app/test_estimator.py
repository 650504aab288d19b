import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import make_blobs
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
