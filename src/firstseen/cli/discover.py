"""firstseen discover"""

from pathlib import Path
from typing import Literal

from firstseen.app.workspace import Workspace
from firstseen.cli.options import Schema, WorkspaceOption, protect_inputs
from firstseen.cli.reporting import announce
from firstseen.outputs.csv_files import write_csv
from firstseen.outputs.json_lines import print_json
from firstseen.outputs.teaching import print_candidates
from firstseen.outputs.terminal import counted, note, progress_bar, say


def discover(
    *,
    format: Literal["table", "json"] = "table",
    members: Path | None = None,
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
    """
    protect_inputs([], members)
    with Workspace(workspace) as store:
        announce(store, *([store.models.active_version(schema)] if schema else []))
        for name in sorted(set(store.unknown.schemas()) - set(store.models.schemas())):
            note(f"The stored rows of {name} need their model: firstseen models import FILE", "yellow")
        with progress_bar("Clustering"):
            candidates = store.discover(schema)
        if members:
            write_csv(members, store.members(schema))
        if str(members) == "-":
            return
        if format == "json":
            print_json(candidate.summary() for candidate in candidates)
        elif candidates:
            print_candidates(candidates)
        elif stored := store.unknown.count(schema):
            say(f"No candidates: of {counted(stored, 'stored row')}, those still unknown form no group.")
        else:
            say("No candidates: no scan has met anything unknown.")
