"""The detector as a scikit-learn estimator."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from firstseen.errors import InputError, RefusedError
from firstseen.openset.check import Check
from firstseen.openset.detector import Verdicts
from firstseen.openset.discovery.discover import Cluster, discover
from firstseen.openset.training.recipes import Recipe, load_recipe
from firstseen.openset.training.train import train
from firstseen.openset.training.update import learn
from firstseen.rows import BENIGN, UNKNOWN, Rows, Schema


class _LessonRefusedError(RefusedError):
    def __init__(self, check: Check) -> None:
        super().__init__(check.reason)
        self.check = check


class OpenSetClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that can answer "unknown", group what it does not know, and learn it.

    Takes NumPy arrays, and pandas or polars frames. A frame's text columns are categories. NaN means absent.

    Parameters
    ----------
    recipe : str, path or Recipe
        `default`, `stagewise`, `density`, `sgan`, `cascade`, or a TOML file.
    false_alarms : float
        The share of fresh known rows that may be called unknown.
    gates : sequence, optional
        Replaces the recipe's gates. Each is a gate's name, or any object with `fit` and `novelty`.
    hierarchy : sequence of str
        The text columns that stand for protocol, service and state.
    unknown_label : optional
        What `predict` gives for an unknown row. By default "unknown" among text labels, and among numbers
        -1, or one less than the least label if that is lower.
    random_state : int, RandomState or None

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> X, y = make_blobs(900, n_features=6, random_state=0)
    >>> model = OpenSetClassifier().fit(X[y < 2], y[y < 2])
    >>> candidate = model.discover(X)[0]
    >>> model.learn(X[candidate.members], 2).classes_.tolist()
    [0, 1, 2]
    """

    def __init__(
        self,
        recipe: Any = "default",
        *,
        false_alarms: float = 0.01,
        gates: Any = None,
        hierarchy: tuple[str, ...] = (),
        unknown_label: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.recipe = recipe
        self.false_alarms = false_alarms
        self.gates = gates
        self.hierarchy = hierarchy
        self.unknown_label = unknown_label
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows with one group id stay on one side of the calibration split, as duplicates do by default."""
        if y is None:
            raise InputError("OpenSetClassifier requires y to be passed, but the target y is None")
        rows, y = self._rows(X, None), column_or_1d(y, warn=True)
        check_classification_targets(y)
        labels, places = np.unique(y, return_inverse=True)
        names = np.array([_name_of(label) for label in labels], str)
        options = {"false_alarms": self.false_alarms, "seed": self._seed(), "groups": groups}
        self.detector_ = train(rows, names[places], self._recipe(), **options)
        self.classes_ = labels
        return self

    def judge(self, X: Any) -> Verdicts:
        """Everything that the detector says of each row, with classes named as text."""
        check_is_fitted(self, "detector_")
        return self.detector_.judge(self._rows(X, self.detector_.schema))

    def predict(self, X: Any) -> np.ndarray:
        """A label of `classes_`, or the unknown label."""
        verdicts = self.judge(X)
        predicted = self.classes_[self._by_label(verdicts).argmax(axis=1)]
        unknown = verdicts.verdict == UNKNOWN
        if not unknown.any():
            return predicted
        label = self._unknown_label()
        mixed = isinstance(label, str) != (predicted.dtype.kind == "U")
        return np.where(unknown, np.array(label, object if mixed else None), predicted)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Over `classes_`, as if every row were of a known class."""
        return self._by_label(self.judge(X))

    def novelty(self, X: Any) -> np.ndarray:
        """-log10 of the chance that a known row is this strange. Higher is stranger."""
        return self.judge(X).novelty

    def discover(self, X: Any) -> list[Cluster]:
        """Groups the unknown rows of X into candidate classes. Their `members` index X."""
        unknown = np.flatnonzero(self.judge(X).verdict == UNKNOWN)
        clusters = discover(self.detector_, self._rows(X, self.detector_.schema)[unknown])
        return [replace(cluster, members=unknown[cluster.members]) for cluster in clusters]

    def learn(self, X: Any, label: Any, groups: Any = None) -> Self:
        """Teaches that all of X has this label, new or old. `check_` then holds the before and after table.

        Raises RefusedError, and keeps the model as it was, if an old class would suffer or X is not learned.
        """
        check_is_fitted(self, "detector_")
        if np.ndim(label) or isinstance(label, str) != isinstance(self.classes_[0], str):
            raise InputError(f"learn takes one label, of the same kind as {self.classes_[0]!r}")
        same = [known for known in self.classes_ if known == label or _name_of(known) == _name_of(label)]
        rows, name = self._rows(X, self.detector_.schema), _name_of(same[0] if same else label)
        detector, self.check_ = learn(self.detector_, rows, name, seed=self._seed(), groups=groups)
        if not self.check_.passed:
            raise _LessonRefusedError(self.check_)
        self.detector_ = detector
        self.classes_ = self.classes_ if same else np.union1d(self.classes_, [label])
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _recipe(self) -> Recipe:
        recipe = self.recipe if isinstance(self.recipe, Recipe) else load_recipe(self.recipe)
        if self.gates is None:
            return recipe
        return replace(recipe, gates=tuple(g if isinstance(g, dict) else {"part": g} for g in self.gates))

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _unknown_label(self) -> Any:
        if self.unknown_label is not None:
            return self.unknown_label
        return UNKNOWN if isinstance(self.classes_[0], str) else np.int64(min(int(self.classes_[0]), 0) - 1)

    def _by_label(self, verdicts: Verdicts) -> np.ndarray:
        columns = [self.detector_.classes.index(_name_of(label)) for label in self.classes_]
        probabilities = verdicts.probabilities[:, columns].astype(np.float64)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _rows(self, X: Any, schema: Schema | None) -> Rows:
        """Without a schema, X sets it."""
        text = _text_columns(X) if schema is None else schema.categorical
        if not text:
            checks = {"dtype": (np.float64, np.float32), "ensure_all_finite": False}
            numbers = validate_data(self, X, reset=schema is None, **checks)
            names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(numbers.shape[1])])
            return Rows(
                schema or self._schema(names, ()), _repaired(numbers), np.empty((len(numbers), 0), str)
            )
        if not hasattr(X, "columns"):
            raise InputError("this model was fitted on a frame with text columns, and needs such a frame")
        validate_data(self, X, reset=schema is None, skip_check_array=True)
        columns = {str(name): X[name] for name in X.columns}
        schema = schema or self._schema([name for name in columns if name not in text], text)
        numbers = np.array([np.asarray(columns[name], np.float64) for name in schema.numeric])
        categories = np.array(
            [[v if isinstance(v, str) else "" for v in columns[n].to_list()] for n in text], str
        )
        return Rows(schema, _repaired(numbers.reshape(len(schema.numeric), len(X)).T), categories.T)

    def _schema(self, numeric: Any, categorical: tuple[str, ...]) -> Schema:
        if missing := [name for name in self.hierarchy if name not in categorical]:
            raise InputError(f"the hierarchy names {', '.join(missing)}, which is not a text column of X")
        return Schema("estimator", tuple(numeric), categorical, tuple(self.hierarchy))


def _name_of(label: Any) -> str:
    return BENIGN if str(label).lower() in (BENIGN, "normal") else str(label)


def _text_columns(X: Any) -> tuple[str, ...]:
    names = getattr(X, "columns", ())
    columns = ((name, np.asarray(X[name])) for name in names)
    return tuple(
        str(name)
        for name, values in columns
        if values.dtype.kind in "OUT" and any(isinstance(value, str) for value in values)
    )


def _repaired(numbers: np.ndarray) -> np.ndarray:
    """As in tables, a number that is infinite or beyond float32 is absent."""
    return np.where(np.abs(numbers) <= np.finfo(np.float32).max, numbers, np.nan).astype(np.float32)
