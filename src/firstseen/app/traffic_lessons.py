"""Teaches the traffic model one lesson, and asks the policy whether scans would then alert on it."""

from dataclasses import replace

import numpy as np

from firstseen.app.examples import Example, from_arrays
from firstseen.cohorts.schema import SAMPLE_FLOWS
from firstseen.detection.floors import floor_multiple
from firstseen.detection.thresholds import MIN_OBSERVED, TAUGHT_FLOOR_PACKETS
from firstseen.detection.verdicts import judge_rows, names_of, over_taught_floor
from firstseen.errors import InputError
from firstseen.flows.state import State
from firstseen.openset.check import Check
from firstseen.openset.detector import Detector, Replay
from firstseen.openset.training.parts import Progress
from firstseen.rows import BENIGN, Rows
from firstseen.simulation.dice import Dice
from firstseen.simulation.variation import Varied, as_if_by_people, is_under_floors, resample, vary
from firstseen.workspace.lessons import Lesson

LEAST_ALERTING = 0.5
"""Of the windows as they were seen. An incident takes the name that most of its windows get."""
MAX_ORDINARY_ALERTING = 0.05
"""Of the ordinary traffic at other rates. An incident needs twice as many alerts as benign verdicts."""

_WINDOWS_CHECKED, _COPIES_CHECKED = 16, 8
_ORDINARY_ROWS_KEPT = 300
_MADE_UP_USERS = 24
_COPIES_UNDER_FLOORS = 4
"""Of the healthy rows that are most like such a lesson. They are a small part of the replay rows."""


def alerts_named(detector: Detector, varied: Varied) -> np.ndarray:
    """The name under which the policy would raise each row by the model alone, or BENIGN."""
    return names_of(detector)[judge_rows(detector, varied.windows, varied.rows)["name"]]


def _with_lower_floor(detector: Detector, name: str, attack: list[Example]) -> Detector:
    """Has the policy ask about such traffic even under the built-in floors, as answered flows are."""
    if not (small := [example for example in attack if is_under_floors(example.windows)]):
        return detector
    seen = resample(small, 1, 0, detector.schema)
    states = set(seen.windows[["protocol", "state"]].tolist())
    services = seen.rows.categories[:, detector.schema.categorical.index("service")]
    taught = {
        "taught_states": sorted(states | {*map(tuple, detector.notes.get("taught_states", ()))}),
        "taught_kinds": sorted(
            {*(f"{it} {name}" for it in services), *detector.notes.get("taught_kinds", ())}
        ),
    }
    return replace(detector, notes=detector.notes | taught)


def _judged(detector: Detector, examples: list[Example]) -> list[Example]:
    """Only the windows that the policy would show to the model."""
    kept = [
        Example(windows[(floor_multiple(windows) >= 1) | over_taught_floor(windows, detector)], sample)
        for windows, sample in examples
    ]
    return [example for example in kept if len(example.windows)]


def _quiet_rows(detector: Detector, ordinary: list[Example], seed: int) -> Varied:
    """Ordinary traffic at other rates, as in a crowd, but for what would alert without this lesson too."""
    varied = vary(ordinary, seed, detector.schema)
    quiet = alerts_named(detector, varied) == BENIGN
    return Varied(varied.windows[quiet], varied.rows[quiet], varied.groups[quiet])


def _made_up_users(attack: list[Example]) -> list[Example]:
    """Answered flows are most of all healthy traffic, and one target shows too little of how they vary."""
    dice = Dice(0)
    answered = [
        it
        for it in attack
        if it.windows["state"][0] == State.ESTABLISHED and len(it.sample) >= SAMPLE_FLOWS // 2
    ]
    return (
        [as_if_by_people(answered[number % len(answered)], dice) for number in range(_MADE_UP_USERS)]
        if answered
        else []
    )


def _healthy_alike(detector: Detector, rows: Rows) -> np.ndarray:
    """Indexes of the benign replay rows that have the protocol and state of the first of these rows."""
    columns = [detector.schema.categorical.index(name) for name in ("protocol", "state")]
    alike = (detector.replay.rows.categories[:, columns] == rows.categories[0, columns]).all(axis=1)
    return np.flatnonzero(alike & (detector.replay.labels == detector.classes.index(BENIGN)))


def _with_replay(detector: Detector, indexes: np.ndarray) -> Detector:
    return replace(detector, replay=Replay(*(column[indexes] for column in vars(detector.replay).values())))


def _rehearsing(detector: Detector, ordinary: Varied | None, repeated: np.ndarray) -> Detector:
    """Appends benign rows to the replay: the ordinary ones, and then copies of some that it has."""
    old = detector.replay
    if ordinary:
        labels = np.full(len(ordinary.rows), detector.classes.index(BENIGN), old.labels.dtype)
        groups = (ordinary.groups + old.groups.max() + 1).astype(old.groups.dtype)
        rows = Rows.concatenate([old.rows, ordinary.rows])
        detector = replace(
            detector, replay=Replay(rows, np.append(old.labels, labels), np.append(old.groups, groups))
        )
    return _with_replay(detector, np.append(np.arange(len(detector.replay.labels)), repeated))


def _fault(old: Detector, new: Detector, name: str, attack: list[Example], ordinary: list[Example]) -> str:
    some = [Example(it.windows[:: 1 + len(it.windows) // _WINDOWS_CHECKED], it.sample) for it in attack]
    seen = resample(some, _COPIES_CHECKED, 1, new.schema)
    alerting = np.mean(alerts_named(new, seen) == name)
    if alerting < LEAST_ALERTING:
        return f"only {alerting:.0%} of this traffic would alert as {name}: it is too like healthy traffic"
    if ordinary and len((quiet := _quiet_rows(old, ordinary, seed=1)).rows):
        raised = np.mean(alerts_named(new, quiet) != BENIGN)
        if raised > MAX_ORDINARY_ALERTING:
            return f"{name} is too like the target's ordinary traffic, {raised:.0%} of which would alert"
    # Among all benign rows, those of one state are too few for the check of recall to notice their loss.
    if len(healthy := old.replay.rows[_healthy_alike(old, seen.rows)]):
        before, after = (np.mean(detector.judge(healthy).verdict == name) for detector in (old, new))
        if after - before > MAX_ORDINARY_ALERTING:
            return f"{name} is too like healthy traffic, {after:.0%} of which would get that name"
    return ""


def teach_traffic(detector: Detector, lesson: Lesson, progress: Progress | None) -> tuple[Detector, Check]:
    from firstseen.openset.training.update import learn

    attack, ordinary = from_arrays(lesson.examples)
    old = _with_lower_floor(detector, lesson.name, attack)
    if not (attack := _judged(old, attack)):
        raise InputError(
            f"{lesson.origin} has too little traffic to learn from: nothing under {TAUGHT_FLOOR_PACKETS} "
            f"packets in ten seconds alerts, and the sensor must have seen {MIN_OBSERVED} of them"
        )
    varied = vary(attack, 0, detector.schema, ordinary)
    # The target's own users are rehearsed as benign, so that the lesson cannot be "many of them".
    benign = [*ordinary, *_made_up_users(attack)]
    quiet = _quiet_rows(detector, benign, seed=0) if benign else None
    repeated = np.repeat(_healthy_alike(old, varied.rows), _COPIES_UNDER_FLOORS if old is not detector else 0)
    rehearsing = _rehearsing(old, quiet, repeated)
    new, check = learn(rehearsing, varied.rows, lesson.name, seed=0, groups=varied.groups, progress=progress)
    kept = len(old.replay.labels) + min(len(quiet.rows) if quiet else 0, _ORDINARY_ROWS_KEPT)
    new = _with_replay(new, np.r_[:kept, len(rehearsing.replay.labels) : len(new.replay.labels)])
    if check.passed and (fault := _fault(detector, new, lesson.name, attack, ordinary)):
        check = replace(check, passed=False, reason=fault)
    return new, check
