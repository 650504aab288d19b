import sys

import numpy as np
import pytest

from firstseen.errors import InputError
from firstseen.openset.file import from_bytes, to_bytes
from firstseen.openset.training.recipes import load_recipe
from firstseen.openset.training.train import train
from firstseen.openset.training.update import learn
from firstseen.rows import UNKNOWN
from tests.made_rows import known, made, share

GATE = """
import numpy as np

class Neighbour:
    def __init__(self, every=1):
        self.every = every

    def fit(self, inputs, labels):
        self.kept = inputs[:: self.every]

    def novelty(self, inputs):
        return np.log(np.abs(inputs[:, None] - self.kept).sum(axis=2).min(axis=1) + 0.01)
"""


@pytest.fixture
def recipe(tmp_path):
    def written(text):
        (tmp_path / "mine.toml").write_text(text)
        return load_recipe(tmp_path / "mine.toml")

    return written


def test_a_file_changes_only_what_it_names(recipe):
    mine = recipe('base = "stagewise"\nfolds = 2')
    assert (mine.name, mine.folds, mine.gates) == ("mine", 2, load_recipe("stagewise").gates)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("folds = ", "not valid TOML"),
        ('base = "mine"', "base of the recipe"),
        ("fold = 2", "no setting 'fold'"),
        ("folds = 0", "cannot have folds = 0"),
        ("gates = []", "at least one gate"),
        ('gates = [{part = "doubt", share = 0}]', "share"),
        ('classifier = {part = "svm"}', "no classifier 'svm'"),
        ('classifier = {part = "mlp", hidden = "wide"}', "cannot have hidden"),
        ('classifier = {part = "mlp", blank = {colour = 0.1}}', "names colour"),
        ('classifier = {part = "forest"}', "update distillation"),
        ('encoding = {scale = "robust"}', "scale must be one of"),
        ('gates = [{part = "no_such_module:Gate"}]', "cannot import the gate"),
        ('gates = [{part = "pathlib:Path"}]', "needs the methods fit and novelty"),
    ],
)
def test_a_mistake_is_named(recipe, text, message):
    with pytest.raises(InputError, match=message):
        train(*known(10), recipe(text))


def test_an_unknown_name_lists_the_recipes():
    with pytest.raises(InputError, match="cascade, default, density, sgan, stagewise"):
        load_recipe("best")


def test_a_custom_gate_is_imported_for_a_recipe_but_never_for_a_file(recipe, tmp_path, monkeypatch):
    (tmp_path / "my_gates.py").write_text(GATE)
    monkeypatch.syspath_prepend(tmp_path)
    detector = train(*known(100), recipe('[[gates]]\npart = "my_gates:Neighbour"\nevery = 2'))
    slow, data = made("slow", 100, state="held"), to_bytes(detector)
    assert share(detector, slow, UNKNOWN) == 1
    del sys.modules["my_gates"]
    with pytest.raises(InputError, match="FIRSTSEEN_GATES"):
        from_bytes(data)
    assert "my_gates" not in sys.modules
    monkeypatch.setenv("FIRSTSEEN_GATES", "my_gates:Neighbour")
    loaded = from_bytes(data)
    np.testing.assert_equal(loaded.judge(slow).novelty, detector.judge(slow).novelty)
    del sys.modules["my_gates"]
    assert learn(loaded, slow, "slow")[1].passed
    assert "my_gates" not in sys.modules
