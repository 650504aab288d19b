"""firstseen exceptions"""

from typing import Literal

from firstseen.app.workspace import Workspace
from firstseen.cli.options import WorkspaceOption
from firstseen.cli.reporting import announce
from firstseen.errors import InputError
from firstseen.outputs.json_lines import print_json
from firstseen.outputs.teaching import print_exceptions
from firstseen.outputs.terminal import say


def exceptions(
    action: Literal["list", "remove"] = "list",
    id: str | None = None,
    /,
    *,
    format: Literal["table", "json"] = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """List or remove what was called benign.

    Example: `firstseen exceptions remove e-7c21d0`

    Parameters
    ----------
    action
        What to do.
    id
        The exception to remove.
    format
        json prints one exception a line.
    """
    if (action == "remove") != (id is not None):
        raise InputError("write `firstseen exceptions list` or `firstseen exceptions remove ID`")
    with Workspace(workspace) as store:
        found = store.exceptions.list() if id is None else [store.exceptions.remove(id)]
        announce(store)
    if format == "json":
        print_json(exception.summary() for exception in found)
    elif id is not None:
        say(f"Removed {found[0].id}: that traffic at {found[0].exemption.target} alerts again.")
    elif found:
        print_exceptions(found)
    else:
        say("No exceptions. `firstseen learn ID --benign` makes one.")
