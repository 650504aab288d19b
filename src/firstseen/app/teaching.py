"""Lessons become model versions, if they pass their check."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from firstseen.app.examples import from_arrays
from firstseen.app.names import class_name, require_fitting_name
from firstseen.app.subjects import Subject
from firstseen.app.table_pool import as_rows
from firstseen.app.traffic_lessons import teach_traffic
from firstseen.app.traffic_pool import incident_keys, recognised_incidents, retire_settled
from firstseen.errors import InputError, RefusedError
from firstseen.openset.check import Check
from firstseen.openset.detector import Detector
from firstseen.openset.training.parts import Progress
from firstseen.rows import BENIGN
from firstseen.simulation.variation import resample
from firstseen.workspace.lessons import Lesson
from firstseen.workspace.local import StoredException
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_traffic import TRAFFIC
from firstseen.workspace.versions import Version

if TYPE_CHECKING:
    from firstseen.app.vector_reports import VectorReport

MIN_SIZE = 30


class CheckFailedError(RefusedError):
    """The update would forget an old class or miss the new one, so the old version stays."""

    def __init__(self, check: Check, staying: Version, hint: str = "") -> None:
        super().__init__(f"not learned: {check.reason}. The active model is still {staying}", hint)
        self.check = check


@dataclass(frozen=True)
class Learned:
    """A new version with its check or, for benign traffic, exceptions."""

    name: str
    version: Version | None = None
    check: Check | None = None
    exceptions: list[StoredException] = field(default_factory=list)
    taken: "list[VectorReport]" = field(default_factory=list)
    """The vectors that it was taught, if an analyst pointed at a target."""


@dataclass(frozen=True)
class Draft:
    """A version that is not stored yet."""

    detector: Detector
    reason: str
    check: Check | None
    base: str
    stored_lessons: Sequence[int]
    new_lessons: Sequence[Lesson] = ()


def require_one_verdict(name: str | None, benign: bool) -> None:
    if benign == (name is not None):
        raise InputError("either give it a name or call it benign", hint="use --name NAME or --benign")


def learn_subject(store: Store, subject: Subject, name: str | None, progress: Progress | None) -> Learned:
    """With no name, the subject is benign."""
    if name is None and subject.schema == TRAFFIC:
        return _excuse(store, subject)
    classes = store.models.active_version(subject.schema).classes
    name = BENIGN if name is None else class_name(name, subject.schema, classes)
    if subject.size < MIN_SIZE:
        unit = "flows or packets" if subject.schema == TRAFFIC else "rows"
        raise InputError(
            f"{subject.id} is too small to learn: it has {subject.size} of the {MIN_SIZE} {unit} needed"
        )
    lesson = Lesson(subject.schema, name, subject.id, subject.members, subject.examples, subject.incidents)
    while True:  # If another update comes first, this one is made again on top of it.
        parent, old = store.models.active(subject.schema)
        if subject.schema == TRAFFIC:
            require_fitting_name(old, name, resample(from_arrays(lesson.examples)[0], 1, 0, old.schema).rows)
        detector, check = teach(old, [lesson], parent, progress)
        reason = f"learned {name} from {subject.id}"
        draft = Draft(detector, reason, check, parent.base, parent.lessons, [lesson])
        if version := store_draft(store, draft, parent):
            return Learned(name, version, check)


def _excuse(store: Store, subject: Subject) -> Learned:
    exemptions = list(subject.exemptions)
    with store.database.write():
        exceptions = store.exceptions.add(exemptions, subject.id, subject.incidents)
        retire_settled(store)
    return Learned(BENIGN, exceptions=exceptions)


def _teach_table(detector: Detector, lesson: Lesson, progress: Progress | None) -> tuple[Detector, Check]:
    from firstseen.openset.training.update import learn

    if (rows := as_rows(detector.schema, lesson.examples)) is None:
        raise InputError(f"the rows of {lesson.name} lack columns that the {lesson.schema} model now needs")
    return learn(detector, rows, lesson.name, seed=0, progress=progress)


def teach(
    detector: Detector, lessons: Sequence[Lesson], active: Version, progress: Progress | None
) -> tuple[Detector, Check | None]:
    """Teaches the lessons in order, each with its check. Returns the last check."""
    check = None
    for lesson in lessons:
        detector, check = (teach_traffic if lesson.schema == TRAFFIC else _teach_table)(
            detector, lesson, progress
        )
        if not check.passed:
            raise CheckFailedError(check, active)
    return detector, check


def _with_its_kind(store: Store, detector: Detector, lesson: Lesson) -> Lesson:
    """A lesson also settles the other stored incidents that now get its name."""
    others = recognised_incidents(store, detector, lesson) if lesson.schema == TRAFFIC else []
    members = np.union1d(lesson.members, incident_keys(others))
    return replace(lesson, members=members, incidents=[*lesson.incidents, *others])


def store_draft(store: Store, draft: Draft, parent: Version) -> Version | None:
    """Makes the draft the active version. None if `parent` is no longer the active one."""
    new = [_with_its_kind(store, draft.detector, lesson) for lesson in draft.new_lessons]
    with store.database.write():
        if store.models.active_version(parent.schema).number != parent.number:
            return None
        lessons = [*draft.stored_lessons, *map(store.lessons.add, new)]
        version = store.models.add(
            draft.detector, draft.reason, check=draft.check, lessons=lessons, base=draft.base
        )
        if parent.schema == TRAFFIC:
            retire_settled(store)
        else:
            store.candidates.retire(parent.schema, store.lessons.explained(parent.schema))
    return version
