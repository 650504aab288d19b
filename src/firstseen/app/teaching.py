"""Lessons become model versions, if they pass their check."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from firstseen.app.subjects import Subject, exemptions_of, find_subject, lesson_rows
from firstseen.errors import InputError, RefusedError
from firstseen.flows.state import MALFORMED
from firstseen.openset.check import Check
from firstseen.openset.detector import Detector
from firstseen.openset.training.parts import Progress
from firstseen.rows import BENIGN, UNKNOWN
from firstseen.workspace.lessons import Lesson
from firstseen.workspace.local import StoredException
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_traffic import TRAFFIC
from firstseen.workspace.versions import BUILT_IN, Version

MIN_SIZE = 30
MAX_NAME_LENGTH = 64


class CheckFailedError(RefusedError):
    """The update would forget an old class or miss the new one, so the old version stays."""

    def __init__(self, check: Check, staying: Version) -> None:
        super().__init__(f"not learned: {check.reason}. The active model is still {staying}")
        self.check = check


@dataclass(frozen=True)
class Learned:
    """A new version with its check or, for benign traffic, exceptions."""

    name: str
    version: Version | None = None
    check: Check | None = None
    exceptions: list[StoredException] = field(default_factory=list)


def class_name(typed: str, schema: str, classes: Sequence[str]) -> str:
    """A name that differs from a known class only in letter case means that class."""
    if any(unicodedata.category(letter) in ("Cc", "Cf", "Cs", "Zl", "Zp") for letter in typed):
        raise InputError(f"the name {typed!r} holds a control character")
    name = typed.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InputError(
            "the name is empty" if not name else f"a name has at most {MAX_NAME_LENGTH} characters"
        )
    if name.casefold() in (BENIGN, "normal"):
        raise InputError(f"the name {name!r} is reserved: to say that it is no attack, use --benign")
    if name.casefold() == UNKNOWN or (schema == TRAFFIC and name.casefold() in MALFORMED.values()):
        raise InputError(f"the name {name!r} is reserved: choose another")
    alike = (known for known in classes if known.casefold() == name.casefold())
    return name if name in classes else next(alike, name)


def learn_subject(
    store: Store, id: str, name: str | None, benign: bool, progress: Progress | None
) -> Learned:
    if benign == (name is not None):
        raise InputError("give either --name NAME or --benign")
    subject = find_subject(store, id)
    if benign and subject.schema == TRAFFIC:
        return _excuse(store, subject)
    classes = store.models.active_version(subject.schema).classes
    name = BENIGN if name is None else class_name(name, subject.schema, classes)
    if subject.size < MIN_SIZE:
        unit = "rows or flows" if subject.schema == TRAFFIC else "rows"
        raise InputError(
            f"{subject.id} is too small to learn: it has {subject.size} of the {MIN_SIZE} {unit} needed"
        )
    lesson = Lesson(subject.schema, name, subject.id, subject.members, subject.examples)
    while True:
        parent, old = store.models.active(subject.schema)
        detector, check = _taught(old, lesson, parent, progress)
        with store.database.write():
            # If another update came first, this one is made again on top of it.
            if store.models.active_version(subject.schema).number == parent.number:
                lessons = [*parent.lessons, store.lessons.add(lesson, subject.incidents)]
                store.candidates.retire(subject.schema, subject.members)
                reason = f"learned {name} from {subject.id}"
                version = store.models.add(detector, reason, check=check, lessons=lessons, base=parent.base)
                return Learned(name, version, check)


def _excuse(store: Store, subject: Subject) -> Learned:
    exemptions = list(exemptions_of(store, subject))
    with store.database.write():
        store.candidates.retire(TRAFFIC, subject.members)
        return Learned(BENIGN, exceptions=store.exceptions.add(exemptions, subject.id, subject.incidents))


def _taught(
    old: Detector, lesson: Lesson, active: Version, progress: Progress | None
) -> tuple[Detector, Check]:
    from firstseen.openset.training.update import learn

    rows, groups = lesson_rows(lesson, old.schema, seed=0)
    detector, check = learn(old, rows, lesson.name, seed=0, groups=groups, progress=progress)
    if not check.passed:
        raise CheckFailedError(check, active)
    return detector, check


def _to_rebuild(store: Store, active: Version) -> tuple[Version, list[int]]:
    """The model to start from, and the lessons. Those that were rolled back stay out."""
    taught = active
    while (
        not taught.lessons and taught.parent is not None
    ):  # A trained or imported model follows a taught one.
        taught = store.models.version(taught.parent)
    if not taught.lessons:
        raise RefusedError(f"there is nothing to rebuild: {active} has had no lessons")
    return store.models.version(int(active.base) if active.base.isdigit() else BUILT_IN), taught.lessons


def rebuild(store: Store, schema: str, progress: Progress | None) -> Version:
    while True:
        active = store.models.active_version(schema)
        base, lessons = _to_rebuild(store, active)
        detector, check = store.models.detector(base.number), None
        if schema == TRAFFIC and detector.schema != store.models.detector(BUILT_IN).schema:
            base, detector = store.models.version(BUILT_IN), store.models.detector(BUILT_IN)
        for id in lessons:
            detector, check = _taught(detector, store.lessons.get(id), active, progress)
        with store.database.write():
            if store.models.active_version(schema).number == active.number:
                reason = f"rebuilt from version {base.number}, with the lessons"
                return store.models.add(detector, reason, check=check, lessons=lessons, base=base.base)
