"""The fitted detector: rows in, verdicts out."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from firstseen.cores import usable_cores
from firstseen.errors import InputError
from firstseen.openset.baseline import Baseline
from firstseen.openset.binding import Binding
from firstseen.openset.calibration import Calibration
from firstseen.openset.encoding import Encoded, Encoder
from firstseen.openset.fingerprints import fingerprints
from firstseen.openset.parts import Classified, Classifier, Gate
from firstseen.rows import BENIGN, UNKNOWN, Rows, Schema

UNBOUND_NOVELTY = 12.0
"""Added to the novelty of a row that looks like an attack class which its binding does not allow."""
CHUNK_ROWS = 32768
MIN_CHUNKS_FOR_THREADS = 2
LARGEST_SCORE = 1e30


@dataclass(frozen=True)
class Verdicts:
    verdict: np.ndarray
    """A class, BENIGN or UNKNOWN."""
    nearest: np.ndarray
    """The most probable known class."""
    novelty: np.ndarray
    """-log10 of the calibrated tail probability. Higher is stranger."""
    confidence: np.ndarray
    """The probability of `nearest`."""
    probabilities: np.ndarray
    """(rows, classes)."""

    def __len__(self) -> int:
        return len(self.verdict)


@dataclass(frozen=True)
class Panel:
    """A set of gates with their calibration, which judges the rows whose nearest class is in `classes`.

    Training makes the first panel, and each lesson adds one. A row is known if any of its panels accepts it.
    """

    classes: tuple[int, ...]
    gates: tuple[Gate, ...]
    calibration: Calibration

    def novelty(self, rows: Classified) -> np.ndarray:
        return self.calibration.novelty(gate_scores(self.gates, rows), rows.looks_benign)


@dataclass(frozen=True)
class Replay:
    """Rows of every class, kept so that an update can rehearse them and be checked on them."""

    rows: Rows
    labels: np.ndarray
    """Indexes into the detector's classes."""
    groups: np.ndarray

    def joined(self, other: "Replay") -> "Replay":
        groups = np.concatenate([self.groups, other.groups + self.groups.max(initial=0) + 1])
        rows = Rows.concatenate([self.rows, other.rows])
        return Replay(rows, np.concatenate([self.labels, other.labels]), groups)


@dataclass(frozen=True, eq=False, repr=False)
class Detector:
    """Names the nearest known class of each row, or calls the row unknown."""

    schema: Schema
    classes: tuple[str, ...]
    false_alarms: float
    """The share of fresh known rows that may be called unknown."""
    settings: dict[str, Any]
    """The recipe, as data."""
    encoder: Encoder
    classifier: Classifier
    binding: Binding | None
    panels: tuple[Panel, ...]
    replay: Replay
    seen: np.ndarray
    """The fingerprints of the rows that it was trained on, if the recipe keeps them."""
    notes: dict[str, Any] = field(default_factory=dict)
    """JSON values that the caller wants saved with the model."""
    baseline: Baseline | None = None
    """If given, it and not the first panel says which rows are benign."""

    def __post_init__(self) -> None:
        require_budget(self.false_alarms)

    def __repr__(self) -> str:
        return f"<Detector of {self.schema.name}: recipe {self.recipe}, {len(self.classes)} classes>"

    @property
    def recipe(self) -> str:
        return str(self.settings["name"])

    @property
    def threshold(self) -> float:
        """A row whose novelty is above this is unknown."""
        return float(-np.log10(self.false_alarms))

    def with_false_alarms(self, rate: float) -> "Detector":
        """The same detector at another budget. Nothing is trained again."""
        return replace(self, false_alarms=float(rate))

    def has_seen(self, rows: Rows) -> np.ndarray:
        """Which of the rows also occurred in training or in a lesson."""
        return np.isin(fingerprints(rows), self.seen)

    def judge(self, rows: Rows) -> Verdicts:
        """Gives each row a verdict, which does not depend on the other rows."""
        self.require_columns(rows)
        probabilities = np.empty((len(rows), len(self.classes)), np.float32)
        nearest, novelty = np.empty(len(rows), np.intp), np.empty(len(rows))

        def judge_from(start: int) -> None:
            chunk = slice(start, start + CHUNK_ROWS)
            probabilities[chunk], nearest[chunk], novelty[chunk] = self._judge_chunk(rows[chunk])

        _for_each(judge_from, range(0, len(rows), CHUNK_ROWS))
        names = np.array([*self.classes, UNKNOWN])
        verdict = names[np.where(novelty > self.threshold, len(self.classes), nearest)]
        confidence = probabilities[np.arange(len(rows)), nearest]
        return Verdicts(verdict, names[nearest], novelty, confidence, probabilities)

    def try_every_part(self) -> None:
        """Makes the parts of a loaded model that do not fit together fail now, and not in a scan."""
        _, one_of_each_class = np.unique(self.replay.labels, return_index=True)
        count, kept = len(self.replay.labels), self.replay.rows
        shapes = (count, len(self.schema.numeric)), (count, len(self.schema.categorical))
        if not count or (kept.numbers.shape, kept.categories.shape) != shapes:
            raise ValueError("the replay rows do not match their labels and the schema")
        rows = self.replay.rows[one_of_each_class]
        self.judge(rows)
        # `judge` asks a later panel, and the baseline, only about rows that the earlier panels reject.
        classified, _ = classify(self.classifier, self.binding, self.classes, rows, self.encoder.encode(rows))
        for panel in self.panels[1:]:
            panel.novelty(classified)
        if self.baseline:
            self.baseline.novelty(rows)

    def require_columns(self, rows: Rows) -> None:
        ours, theirs = self.schema.features, rows.schema.features
        if ours != theirs:
            missing = ", ".join(name for name in ours if name not in theirs)
            fault = f"lack its features {missing}" if missing else "have other columns, or another order"
            raise InputError(f"the rows do not fit the {self.schema.name} model: they {fault}")

    def _judge_chunk(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = Rows(self.schema, rows.numbers, rows.categories)
        encoded = self.encoder.encode(rows)
        classified, allowed = classify(self.classifier, self.binding, self.classes, rows, encoded)
        novelty = np.full(len(rows), np.inf)
        for panel in self.panels:
            covers_class = np.isin(np.arange(len(self.classes)), panel.classes)
            asked = covers_class[classified.nearest] & (novelty > self.threshold)
            if asked.any():
                opinion = panel.novelty(classified if asked.all() else classified[asked])
                novelty[asked] = np.minimum(novelty[asked], opinion)
        if self.baseline:
            self._ask_baseline(self.baseline, rows, classified, novelty)
        novelty[~allowed] += max(UNBOUND_NOVELTY, self.threshold + 1)
        return classified.probabilities, classified.nearest, novelty

    def _ask_baseline(
        self, baseline: Baseline, rows: Rows, classified: Classified, novelty: np.ndarray
    ) -> None:
        """A row that no panel accepts becomes benign if the baseline does. Changes the arrays in place."""
        asked, benign = np.flatnonzero(novelty > self.threshold), self.classes.index(BENIGN)
        if not len(asked):
            return
        novelty[asked] = np.minimum(novelty[asked], baseline.novelty(rows[asked]))
        overruled = asked[(novelty[asked] <= self.threshold) & (classified.nearest[asked] != benign)]
        classified.nearest[overruled] = benign
        classified.probabilities[overruled] = np.arange(len(self.classes)) == benign


def _for_each(work: Callable[[int], None], starts: range) -> None:
    """Calls `work` with the start of each chunk, in several threads if there are several chunks."""
    if len(starts) < MIN_CHUNKS_FOR_THREADS:
        for start in starts:
            work(start)
        return
    from threadpoolctl import threadpool_limits  # Only large tables pay for the import.

    # The matrices are too small for the threads of BLAS to help, and those would compete with ours.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(min(usable_cores(), 4)) as pool:
        list(pool.map(work, starts))


def require_budget(false_alarms: float) -> None:
    if not 0 < false_alarms < 1:
        raise InputError(f"the false-alarm budget must be between 0 and 1, not {false_alarms}")


def classify(
    classifier: Classifier, binding: Binding | None, classes: tuple[str, ...], rows: Rows, encoded: Encoded
) -> tuple[Classified, np.ndarray]:
    """The classifier's opinion, and whether each row's nearest class may be accepted on that row."""
    probabilities = classifier.probabilities(encoded)
    if binding:
        allowed = binding.allowed(rows)
        probabilities = binding.prefer(probabilities, allowed)
    else:
        allowed = np.broadcast_to(True, probabilities.shape)
    nearest = probabilities.argmax(axis=1)
    nearest_allowed = allowed[np.arange(len(nearest)), nearest]
    return Classified(encoded, probabilities, nearest, classes, classifier), nearest_allowed


def gate_scores(gates: tuple[Gate, ...], rows: Classified) -> np.ndarray:
    """(gates, rows). A score that is not a number counts as the strangest."""
    scores = np.array([gate.score(rows) for gate in gates], np.float64)
    return np.fmax(np.fmin(scores, LARGEST_SCORE), -LARGEST_SCORE)
