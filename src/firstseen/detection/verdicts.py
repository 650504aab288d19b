"""The model's verdicts on windows. They depend on the windows alone, so a cluster's workers can give them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from firstseen.cohorts.features import to_rows
from firstseen.cohorts.schema import SOURCE_PORT
from firstseen.cohorts.scopes import Scope
from firstseen.cohorts.windows import Windows
from firstseen.detection import thresholds
from firstseen.detection.floors import floor_multiple
from firstseen.flows.schema import join_records
from firstseen.flows.state import IS_MALFORMED, MALFORMED, State
from firstseen.openset.detector import Detector, Verdicts
from firstseen.rows import BENIGN, UNKNOWN, Rows

_ROWS_AT_ONCE = 1024
_thread_pools = cache(ThreadpoolController)

VERDICT = np.dtype(
    [
        ("judged", "?"),
        ("alerts", "?"),  # The model takes it for an attack.
        ("decisive", "?"),  # It is so sure, and the window so large, that no further verdicts are needed.
        ("doubtful", "?"),  # The model is not sure that it is healthy.
        ("name", "i2"),  # An index into `names_of(detector)`.
        ("nearest", "i2"),
        ("novelty", "f8"),
    ],
    align=True,
)


def names_of(detector: Detector) -> np.ndarray:
    return np.array(list(dict.fromkeys([BENIGN, UNKNOWN, *detector.classes, *MALFORMED.values()])), object)


def _indexes(detector: Detector, names: np.ndarray) -> np.ndarray:
    return (names[:, None] == names_of(detector).astype(str)).argmax(axis=1)


def over_taught_floor(windows: np.ndarray, detector: Detector) -> np.ndarray:
    """The windows that are of a protocol and state that a lesson taught, and large enough for it."""
    taught = [protocol << 8 | state for protocol, state in detector.notes.get("taught_states", ())]
    if not taught:
        return np.zeros(len(windows), bool)
    large = np.maximum(windows["packets"], windows["flow_seconds"]) >= thresholds.TAUGHT_FLOOR_PACKETS
    seen = windows["observed"] >= thresholds.MIN_OBSERVED
    return large & seen & np.isin(windows["protocol"].astype(int) << 8 | windows["state"], taught)


def _is_taught(detector: Detector, names: np.ndarray, rows: Rows) -> np.ndarray:
    """Whether a lesson taught each name on its row's service.

    The model has seen few windows under its floors, so only these names are trusted there.
    """
    services = rows.categories[:, rows.schema.categorical.index("service")].astype(str)
    return np.isin(services + " " + names, detector.notes.get("taught_kinds", []))


def judge_rows(detector: Detector, windows: np.ndarray, rows: Rows) -> np.ndarray:
    """VERDICT records for windows and their rows. Lesson checks and discovery ask this, as scans do."""
    # The idle threads of BLAS would spin on the reader's core.
    with _thread_pools().limit(limits=1, user_api="blas"):
        opinion = detector.judge(rows)
    benign_chance = opinion.probabilities[:, detector.classes.index(BENIGN)]
    multiple = floor_multiple(windows)
    strange = opinion.novelty > detector.threshold + thresholds.STRANGE_BENIGN_MARGIN
    hostile = (strange | (benign_chance <= thresholds.MAX_BENIGN_CHANCE)) & (opinion.verdict != BENIGN)
    taught = _is_taught(detector, opinion.verdict, rows)
    verdicts = np.zeros(len(windows), VERDICT)
    verdicts["judged"], verdicts["novelty"] = True, opinion.novelty
    verdicts["alerts"] = hostile & ((multiple >= 1) | (taught & over_taught_floor(windows, detector)))
    sure = benign_chance <= thresholds.DECISIVE_BENIGN_CHANCE
    verdicts["decisive"] = verdicts["alerts"] & sure & (multiple >= thresholds.DECISIVE_FLOOR_MULTIPLE)
    doubt = (benign_chance <= thresholds.DOUBTFUL_BENIGN_CHANCE) | (opinion.verdict == UNKNOWN)
    verdicts["doubtful"] = (doubt & (multiple >= 1)) | verdicts["alerts"]
    verdicts["name"] = _indexes(detector, np.where(verdicts["alerts"], opinion.verdict, BENIGN))
    verdicts["nearest"] = _indexes(detector, opinion.nearest)
    return verdicts


def _in_chunks(windows: Windows, chosen: np.ndarray, detector: Detector) -> Iterator[tuple[np.ndarray, Rows]]:
    for at in range(0, len(chosen), _ROWS_AT_ONCE):
        part = windows[chosen[at : at + _ROWS_AT_ONCE]]
        yield chosen[at : at + _ROWS_AT_ONCE], to_rows(part.windows, part.samples(), detector.schema)


def is_for_model(windows: np.ndarray, detector: Detector) -> np.ndarray:
    """Which windows are worth the model's verdict. Malformed packets need none."""
    scopes, states = windows["scope"], windows["state"]
    large = (floor_multiple(windows) >= 1) | over_taught_floor(windows, detector)
    # A block always has some traffic of every kind. So the model is asked only about reflection, and about a
    # vector that is most of the block's traffic.
    leading = (2 * windows["packets"] > windows["target_packets"]) | (windows["port"] >= SOURCE_PORT)
    fits = (scopes <= Scope.SUBNET) | ((scopes == Scope.BLOCK) & leading & (states != State.STRAY_ACK))
    return large & fits & ~IS_MALFORMED[states]


def judge(windows: Windows, chosen: np.ndarray, detector: Detector) -> np.ndarray:
    """VERDICT records for the chosen windows."""
    parts = [
        judge_rows(detector, windows.windows.take(indexes), rows)
        for indexes, rows in _in_chunks(windows, chosen, detector)
    ]
    return join_records(parts, VERDICT)


class VerdictCache:
    """Gives the model's verdicts on one step's windows, as the policy asks for them.

    The policy asks a few at a time, by sensor and epoch, but a call to the model costs as much as some
    hundreds of rows. So each call also judges windows that are likely to be asked for next.
    """

    def __init__(self, windows: Windows, detector: Detector, expected: np.ndarray) -> None:
        """`expected` has the rows that the policy may ask for, in the order in which it would."""
        self._windows, self._detector, self._expected = windows, detector, expected
        self._places = np.zeros(len(windows), np.int32)
        self._places[expected] = np.arange(len(expected))
        self._verdicts = np.zeros(len(expected), VERDICT)
        self._asked = 0

    def get(self, rows: np.ndarray) -> np.ndarray:
        """VERDICT records for some of the expected rows."""
        places = self._places[rows]
        self._asked += len(rows)
        missing = places[~self._verdicts["judged"][places]]
        if len(missing):
            # Where history finds most windows usual, few are asked for, and few are judged in vain.
            first = missing.max() + 1
            ahead = np.arange(first, min(first + min(4 * self._asked, _ROWS_AT_ONCE), len(self._expected)))
            batch = np.concatenate([missing, ahead[~self._verdicts["judged"][ahead]]])
            self._verdicts[batch] = judge(self._windows, self._expected[batch], self._detector)
        return self._verdicts[places]


@dataclass(frozen=True)
class _AttacksOnly:
    """A classifier that has been told that its rows are not benign."""

    classifier: Any
    benign: int

    def probabilities(self, encoded: Any) -> np.ndarray:
        probabilities = self.classifier.probabilities(encoded).astype(np.float64) + 1e-30
        probabilities[:, self.benign] = 0
        return probabilities / probabilities.sum(axis=1, keepdims=True)


class Names(NamedTuple):
    names: np.ndarray
    nearest: np.ndarray


def name_attacks(windows: Windows, chosen: np.ndarray, detector: Detector) -> Names:
    """Names windows that history or a ceiling raised, and the model did not.

    The name is that of the likeliest attack if the gates accept it, and otherwise `unknown`.
    """
    names, nearest = np.full(len(windows), UNKNOWN, object), np.full(len(windows), BENIGN, object)
    benign = detector.classes.index(BENIGN)
    attacks_only = replace(detector, classifier=_AttacksOnly(detector.classifier, benign))
    counts = windows.windows[chosen]
    nameable = (floor_multiple(counts) >= 1) | over_taught_floor(counts, detector)
    for indexes, rows in _in_chunks(windows, chosen[nameable], detector):
        with _thread_pools().limit(limits=1, user_api="blas"):
            opinion: Verdicts = attacks_only.judge(rows)
        sure = (opinion.confidence >= thresholds.MIN_NAME_CONFIDENCE) & (opinion.verdict != BENIGN)
        sure &= (floor_multiple(windows.windows[indexes]) >= 1) | _is_taught(detector, opinion.verdict, rows)
        names[indexes], nearest[indexes] = np.where(sure, opinion.verdict, UNKNOWN), opinion.nearest
    return Names(names[chosen], nearest[chosen])
