"""Teaches stored lessons again, to another model: by hand, or by itself after an upgrade."""

from collections.abc import Callable

from firstseen.app.table_baseline import with_baseline_of
from firstseen.app.teaching import CheckFailedError, Draft, store_draft, teach
from firstseen.cohorts.features import reads_traffic
from firstseen.errors import InputError, RefusedError
from firstseen.openset.training.parts import Progress
from firstseen.workspace.database import UnavailableError
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_traffic import TRAFFIC
from firstseen.workspace.versions import BUILT_IN, Version


def _lessons_to_keep(store: Store, active: Version) -> list[int]:
    """A trained or imported model has none, and follows one that had. Those rolled back stay out."""
    taught = active
    while not taught.lessons and taught.parent is not None:
        taught = store.models.version(taught.parent)
    if not taught.lessons:
        raise RefusedError(f"there is nothing to rebuild: {active} has had no lessons")
    return taught.lessons


def _own_base(store: Store, active: Version) -> int:
    """What the version grew from. This release's built-in model stands in for any other's."""
    if not active.base.isdigit():
        return BUILT_IN
    is_usable = active.schema != TRAFFIC or reads_traffic(store.models.detector(int(active.base)).schema)
    return int(active.base) if is_usable else BUILT_IN


def _rebuilt(
    store: Store, active: Version, base: Version, ids: list[int], reason: str, progress: Progress | None
) -> Version | None:
    missing = [id for id in ids if id not in base.lessons]
    lessons = [store.lessons.get(id) for id in missing]
    start = with_baseline_of(store.models.detector(active.number), store.models.detector(base.number))
    detector, check = teach(start, lessons, active, progress)
    return store_draft(store, Draft(detector, reason, check, base.base, [*base.lessons, *missing]), active)


def rebuild(store: Store, schema: str, onto: int | None, progress: Progress | None) -> Version:
    while True:
        active = store.models.active_version(schema)
        base = store.models.version(_own_base(store, active) if onto is None else onto)
        if base.schema != schema:
            raise InputError(f"version {base.number} is a model for {base.schema}, not for {schema}")
        reason = f"rebuilt from version {base.number}, with the lessons"
        if version := _rebuilt(store, active, base, _lessons_to_keep(store, active), reason, progress):
            return version


def move_lessons(store: Store, progress: Progress | None, note: Callable[[str], None]) -> Version | None:
    """The new version, or None if the old one stays. A failed check is not tried again in this release."""
    active, reason = store.models.active_version(), "moved the lessons to this release's built-in model"
    try:
        with store.database.write("models"):  # A read-only workspace fails here, before the work.
            pass
        note(f"This release has a new built-in model. Moving the lessons of {active} to it, once.")
        version = _rebuilt(store, active, store.models.version(BUILT_IN), active.lessons, reason, progress)
        if version:
            store.models.settle_move(active)
            note(f"The lessons passed their checks, and {version} is active.")
        return version
    except (CheckFailedError, InputError) as error:
        failure = error.check.reason if isinstance(error, CheckFailedError) else error.reason
        store.models.settle_move(active, failure)
        note(f"The lessons could not move, so {active} stays active: {failure}.")
    except UnavailableError as error:
        note(f"The lessons of {active} stay on an earlier built-in model for now: {error}.")
    return None
