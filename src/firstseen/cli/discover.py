"""firstseen discover"""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from firstseen.app.workspace import Workspace
from firstseen.cli.learn import move_lessons
from firstseen.cli.options import Flag, Schema, WorkspaceOption, protect_inputs
from firstseen.cli.reporting import announce
from firstseen.outputs.csv_files import write_csv
from firstseen.outputs.json_lines import print_json
from firstseen.outputs.teaching import print_candidates
from firstseen.outputs.terminal import counted, note, progress_bar, say


def discover(
    *,
    format: Literal["table", "json"] = "table",
    members: Path | None = None,
    dismiss: Annotated[str | None, Parameter(metavar="ID")] = None,
    restore: Annotated[str | None, Parameter(metavar="ID")] = None,
    dismissed: Flag = False,
    schema: Schema = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Group what was unknown into candidate new kinds.

    A candidate keeps its id as it grows. Name it with `firstseen learn`.

    Example: `firstseen discover --members members.csv`

    Parameters
    ----------
    format
        json prints one candidate a line.
    members
        For tables, write the input and row of each candidate's members to this CSV file.
    dismiss
        Take a candidate off the list, until it has doubled.
    restore
        Put a dismissed candidate back on the list.
    dismissed
        List the dismissed candidates instead.
    """
    protect_inputs([], members)
    with Workspace(workspace) as store:
        if dismiss:
            store.candidates.dismiss(dismiss)
        if restore:
            store.candidates.restore(restore)
        move_lessons(store)
        announce(store, *([store.models.active_version(schema)] if schema else []))
        for name in sorted(set(store.unknown.schemas()) - set(store.models.schemas())):
            note(f"The stored rows of {name} need their model: firstseen models import FILE", "yellow")
        with progress_bar("Clustering"):
            candidates = store.discover(schema)
        hidden = store.candidates.dismissed(schema)
        if dismissed:
            candidates = hidden
        elif hidden:
            note(f"{len(hidden):,} dismissed. To list them: firstseen discover --dismissed")
        if members:
            write_csv(members, store.members(schema))
        if str(members) == "-":
            return
        if format == "json":
            print_json(candidate.summary() for candidate in candidates)
        elif candidates:
            print_candidates(candidates)
        elif dismissed or hidden:
            say("No dismissed candidates." if dismissed else "No candidates but the dismissed ones.")
        elif stored := store.unknown.count(schema):
            say(f"No candidates: of {counted(stored, 'stored row')}, those still unknown form no group.")
        else:
            say("No candidates: no scan has met anything unknown.")
