"""Model files between sites. A traffic model's file carries its lessons, so an import can add them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from firstseen.app.portable_lessons import fingerprint, read_lessons, with_lessons, without_lessons
from firstseen.app.teaching import CheckFailedError, Draft, store_draft, teach
from firstseen.errors import InputError, RefusedError
from firstseen.openset import file
from firstseen.openset.detector import Detector
from firstseen.openset.training.parts import Progress
from firstseen.workspace.lessons import Lesson
from firstseen.workspace.models import require_current_features
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_traffic import TRAFFIC
from firstseen.workspace.versions import Version, builtin_digest


def export_model(store: Store, path: str | Path, schema: str) -> Version:
    version = store.models.active_version(schema)
    detector = store.models.detector(version.number)
    if version.grew_from_built_in:  # Only then do its lessons hold all that it has learned.
        detector = with_lessons(detector, version.base, map(store.lessons.get, version.lessons))
    file.save(detector, path)
    return version


def import_model(
    store: Store,
    path: str | Path,
    schema: str | None,
    replacing: bool,
    progress: Progress | None,
    note: Callable[[str], None],
) -> Version:
    detector, name = file.load(path), Path(path).name
    if schema not in (None, detector.schema.name):
        raise InputError(f"{path} is a model for {detector.schema.name}, not for {schema}")
    if (carried := read_lessons(detector, name)) is None:
        return _replace(store, detector, path, replacing, note)
    base, theirs = carried
    while True:
        active = store.models.active_version()
        has_nothing_to_lose = active.grew_from_built_in and not active.lessons
        if replacing or (has_nothing_to_lose and base == builtin_digest()):
            require_current_features(detector, str(path), "upgrade firstseen")
            draft = Draft(without_lessons(detector), f"imported from {name}", None, base, [], theirs)
        elif new := _new_lessons(store, active, theirs):
            draft = _merged(store, active, new, name, progress)
        else:
            note(f"{name} holds no lesson that {active} lacks, so nothing was changed.")
            return active
        if version := store_draft(store, draft, active):
            if version.is_behind:  # The file's own model was asked for, so it is not moved off it.
                store.models.settle_move(version)
            return version


def _new_lessons(store: Store, active: Version, theirs: list[Lesson]) -> list[Lesson]:
    """Names that differ from this site's only in letter case take this site's spelling."""
    own = {fingerprint(store.lessons.get(id)) for id in active.lessons}
    spellings = {name.casefold(): name for name in active.classes}
    new = [lesson for lesson in theirs if fingerprint(lesson) not in own]
    return [replace(lesson, name=spellings.get(lesson.name.casefold(), lesson.name)) for lesson in new]


def _merged(store: Store, active: Version, new: list[Lesson], name: str, progress: Progress | None) -> Draft:
    try:
        detector, check = teach(store.models.active().detector, new, active, progress)
    except CheckFailedError as error:
        raise CheckFailedError(error.check, active, "--replace takes the file's model instead") from None
    names = ", ".join(dict.fromkeys(lesson.name for lesson in new))
    return Draft(detector, f"imported from {name}, adding {names}", check, active.base, active.lessons, new)


def _replace(
    store: Store, detector: Detector, path: str | Path, confirmed: bool, note: Callable[[str], None]
) -> Version:
    """A table's model, or a traffic model whose file carries no lessons, can only be taken whole."""
    require_current_features(detector, str(path), "rebuild it with this one, and export it again")
    schema = detector.schema.name
    active = store.models.active_version(schema) if schema in store.models.schemas() else None
    cause = "it carries no lessons, as files of the first release do not"
    if schema != TRAFFIC:
        cause = "it is a model for a table"
    if active and active.lessons and not confirmed:
        lost = ", ".join(dict.fromkeys(store.lessons.get(id).name for id in active.lessons))
        raise RefusedError(
            f"{path} cannot be merged: {cause}. It would replace {active} and its lessons ({lost})",
            hint="import it with --replace, and `firstseen models rebuild` then teaches it those lessons",
        )
    if active and schema == TRAFFIC:
        note(f"{path} cannot be merged: {cause}. It replaces {active}, and upgrades will not renew it.")
    return store.models.add(detector, f"imported from {Path(path).name}")
