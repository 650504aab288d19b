"""What every shipped recipe promises."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from firstseen.openset.discovery.discover import discover
from firstseen.openset.file import from_bytes, save, to_bytes
from firstseen.openset.training.recipes import shipped_recipes
from firstseen.openset.training.train import train
from firstseen.openset.training.update import learn
from firstseen.rows import BENIGN, UNKNOWN, Rows
from tests.made_rows import known, made, share, small

BUDGET = 0.02
RECIPES = ["cascade", "default", "density", "sgan", "stagewise"]
each_recipe = pytest.mark.parametrize("recipe", RECIPES)


@cache
def trained(recipe):
    return train(*known(500), small(recipe), false_alarms=BUDGET)


def test_the_suite_covers_every_shipped_recipe():
    assert shipped_recipes() == RECIPES


@each_recipe
def test_equal_seeds_give_equal_files(recipe):
    assert to_bytes(train(*known(500), small(recipe), false_alarms=BUDGET)) == to_bytes(trained(recipe))


@each_recipe
def test_a_saved_model_scores_the_same(recipe):
    rows = Rows.concatenate([known(20, seed=1)[0], made("slow", 20)])
    loaded = from_bytes(to_bytes(trained(recipe)))
    assert loaded.recipe == recipe
    np.testing.assert_equal(vars(loaded.judge(rows)), vars(trained(recipe).judge(rows)))


@each_recipe
def test_the_budget_holds_on_fresh_rows(recipe):
    rows, labels = known(1000, seed=2)
    verdicts = trained(recipe).judge(rows)
    assert np.mean(verdicts.nearest == labels) > 0.99
    # The margin is two standard errors of a quantile of 400 calibration rows.
    assert np.mean(verdicts.verdict == UNKNOWN) < BUDGET + 0.015
    assert np.mean(verdicts.verdict[labels == BENIGN] == UNKNOWN) < BUDGET + 0.02


@each_recipe
def test_a_verdict_does_not_depend_on_its_batch(recipe):
    rows, detector = Rows.concatenate([known(3, seed=3)[0], made("slow", 3)]), trained(recipe)
    together, alone = detector.judge(rows), [detector.judge(rows[i : i + 1]) for i in range(len(rows))]
    assert [one.verdict[0] for one in alone] == together.verdict.tolist()
    np.testing.assert_allclose([one.novelty[0] for one in alone], together.novelty, atol=0.02)
    assert detector.judge(rows[:0]).probabilities.shape == (0, 3)


@each_recipe
def test_wild_rows_get_a_verdict(recipe):
    rows = made("web", 4, protocol="never-seen")
    rows.numbers[:] = np.array([np.nan, np.inf, -3e38, 3e38])[:, None]
    verdicts = trained(recipe).judge(rows)
    assert np.isfinite(verdicts.novelty).all()
    np.testing.assert_allclose(verdicts.probabilities.sum(axis=1), 1, atol=1e-3)


@each_recipe
def test_it_discovers_and_learns(recipe):
    rows = Rows.concatenate([made("slow", 500), made("jumbo", 400, state="split")])
    slow, jumbo = discover(trained(recipe), rows)
    assert slow.members.max() < 500 <= jumbo.members.min()
    updated, check = learn(trained(recipe), rows[jumbo.members], "jumbo")
    assert check.passed, check
    updated, (fresh, labels) = from_bytes(to_bytes(updated)), known(200, seed=4)
    assert share(updated, made("jumbo", 200, seed=4, state="split"), "jumbo") > 0.85
    assert np.mean(updated.judge(fresh).verdict == labels) > 0.95


@pytest.mark.parametrize("recipe", ["default", "density", "stagewise"])
def test_a_recipe_with_a_distance_gate_rejects_a_new_kind(recipe):
    assert share(trained(recipe), made("slow", 200), UNKNOWN) > 0.95


def test_scoring_imports_no_training_library(tmp_path):
    for recipe in RECIPES:
        save(trained(recipe), tmp_path / recipe)
    # numba imports the bare scipy package, to check its version.
    program = (
        "import sys\nfrom firstseen.openset.file import load\n"
        "for path in sys.argv[1:]:\n    model = load(path)\n    model.judge(model.replay.rows[:5])\n"
        "print(sorted({'jax', 'sklearn', 'scipy.stats', 'firstseen.openset.training'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", program, *(str(tmp_path / recipe) for recipe in RECIPES)]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
