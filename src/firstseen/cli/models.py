"""firstseen models"""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from firstseen.app.workspace import Workspace
from firstseen.cli.learn import move_lessons, teaching
from firstseen.cli.options import Flag, Schema, WorkspaceOption, protect_inputs
from firstseen.cli.reporting import announce
from firstseen.errors import InputError
from firstseen.outputs.json_lines import print_json
from firstseen.outputs.teaching import print_version, print_versions
from firstseen.outputs.terminal import note, say
from firstseen.workspace.unknown_traffic import TRAFFIC
from firstseen.workspace.versions import BUILT_IN, Version

Action = Literal["list", "show", "use", "export", "import", "rebuild"]

_NEEDS = {"use": " VERSION", "export": " FILE", "import": " FILE"}


def models(
    action: Action = "list",
    argument: Annotated[str | None, Parameter(name="VERSION|FILE")] = None,
    /,
    *,
    replace: Flag = False,
    schema: Schema = None,
    format: Literal["table", "json"] = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """List, roll back, export or import model versions.

    - `list` gives every version, and `show [VERSION]` one with its check.
    - `use VERSION` makes one active. 0 is the built-in traffic model.
    - `export FILE` writes the active model. `import FILE` adds a file's lessons to this workspace's own.
    - `rebuild [VERSION]` teaches the lessons again: to that version, or to the model that they grew from.

    Example: `firstseen models use 0`

    Parameters
    ----------
    action
        What to do.
    argument
        A version's number, or a model file.
    replace
        For import: take the file's model whole, in place of the active one and its lessons.
    format
        json prints one version a line.
    """
    if action not in ("show", "rebuild") and (action in _NEEDS) != bool(argument):
        raise InputError(f"write `firstseen models {action}{_NEEDS.get(action, '')}`")
    if replace and action != "import":
        raise InputError("--replace is for `firstseen models import FILE`")
    with Workspace(workspace) as store:
        if action not in ("use", "rebuild") and not replace:
            move_lessons(store)
        if action == "list":
            versions = store.models.versions(schema)
        elif action == "import":
            with teaching() as progress:
                imported = store.models.import_file(
                    str(argument), schema, replace=replace, progress=progress, note=_warn
                )
            versions = [imported]
        else:
            versions = [_act(store, action, argument, schema)]
        announce(store)
        if format == "json":
            print_json(version.summary() for version in versions)
        elif action == "list":
            print_versions(versions)
        elif action == "show":
            detector = store.models.detector(versions[0].number)
            print_version(versions[0], detector.recipe, detector.false_alarms)
        elif action == "export":
            say(f"Wrote {versions[0]} to {argument}")
        else:
            say(f"Now active: {versions[0]}" + (f", {versions[0].reason}" if versions[0].number else ""))
        if any(version.active and version.is_behind for version in versions):
            _warn(_why_behind(store))


def _warn(text: str) -> None:
    note(text, "yellow")


def _why_behind(store: Workspace) -> str:
    behind = "The active version grew from the built-in model of another release"
    if failure := store.models.stuck_reason():
        return f"{behind}, and its lessons could not move to this one's: {failure}."
    if store.models.should_move():
        return f"{behind}. The next scan moves its lessons to this one's."
    return f"{behind}. `firstseen models rebuild` moves its lessons to this one's."


def _act(store: Workspace, action: Action, argument: str | None, schema: str | None) -> Version:
    if action == "export":
        protect_inputs([], Path(str(argument)))
        version = store.models.export(str(argument), schema or _only_schema(store))
        if version.number != BUILT_IN:
            held = "sample flows, without addresses," if version.schema == TRAFFIC else "some of the rows"
            note(f"The file holds {held} that it was taught: share it with care.")
        return version
    if action == "rebuild":
        onto = store.models.version(_number(argument)) if argument else None
        schema = schema or (onto.schema if onto else _only_schema(store))
        with teaching() as progress:
            return store.rebuild(schema, progress, onto=onto.number if onto else None)
    if not argument:
        return store.models.active_version(schema or _only_schema(store))
    version = store.models.version(_number(argument))
    if schema not in (None, version.schema):
        raise InputError(f"version {version.number} is a model for {version.schema}, not for {schema}")
    return store.models.use(version.number) if action == "use" else version


def _number(typed: str) -> int:
    text = typed.strip().lower().removeprefix("v")
    if text in ("built-in", "builtin"):
        return BUILT_IN
    if not text.isdecimal() or len(text) > 9:
        raise InputError(f"{typed!r} is not a version's number; `firstseen models` lists them")
    return int(text)


def _only_schema(store: Workspace) -> str:
    """The one that the workspace has a model of its own for."""
    own = [name for name in store.models.schemas() if store.models.active_version(name).number != BUILT_IN]
    if len(own) > 1:
        raise InputError(f"the workspace has models for {', '.join(own)}: choose one with --schema")
    return own[0] if own else TRAFFIC
