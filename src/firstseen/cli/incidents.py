"""firstseen incidents"""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from firstseen.app.options import as_time
from firstseen.app.workspace import Workspace
from firstseen.cli.options import Flag, Since, Until, WorkspaceOption
from firstseen.cli.reporting import announce
from firstseen.outputs.incidents import print_incident, print_incidents
from firstseen.outputs.json_lines import print_json
from firstseen.outputs.terminal import note, say
from firstseen.workspace.incidents import IncidentFilter, Summary


def incidents(
    id: str | None = None,
    /,
    *,
    since: Since = None,
    until: Until = None,
    target: Annotated[str | None, Parameter(metavar="PREFIX")] = None,
    attack: Annotated[str | None, Parameter(metavar="NAME")] = None,
    open: Flag = False,
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=10**9))] = None,
    format: Literal["table", "json", "eve"] = "table",
    workspace: WorkspaceOption = None,
) -> None:
    """List recorded incidents, newest first, or show one.

    Example: `firstseen incidents --since 24h --target 192.0.2.0/24`

    Parameters
    ----------
    id
        Show this incident in full, with its filter and sample flows.
    target
        Only those at this address or prefix.
    attack
        Only those with this name, such as unknown.
    open
        Only those that are still going on.
    limit
        At most this many.
    format
        json prints one incident a line; eve prints Suricata's alert events.
    """
    where = IncidentFilter(as_time(since), as_time(until), target, open or None, attack)
    list(where.conditions())  # Refuses a bad filter before anything is printed.
    with Workspace(workspace) as store:
        found: Iterable[Summary] = (
            [store.incidents.summary(id)] if id else islice(store.incidents.each(where), limit)
        )
        announce(store)
        if format == "eve":
            from firstseen.outputs.eve import eve_event

            print_json(eve_event(store.incidents.get(summary["id"])) for summary in found)
        elif format == "json":
            print_json(found)
        elif id:
            incident = store.incidents.get(id)
            print_incident(incident, *found)
            note("")
            note(f"For a firewall: firstseen rules {incident.id} --format nftables")
        elif not print_incidents(found):
            say(
                "No incidents match."
                if store.incidents.count()
                else "No incidents. `firstseen scan` records them."
            )
