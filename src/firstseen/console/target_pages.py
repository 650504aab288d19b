"""One target, the busiest targets, and the named networks."""

from fastapi import APIRouter, Request
from fastapi.responses import Response

from firstseen.app.options import as_prefix
from firstseen.console.context import WithContext
from firstseen.console.rendering import redirect, render
from firstseen.errors import InputError
from firstseen.flows.addresses import network_text
from firstseen.workspace.incidents import IncidentFilter

router = APIRouter(include_in_schema=False)

SHOWN_INCIDENTS = 10


@router.get("/targets")
def show_targets(request: Request, find: str = "") -> Response:
    fault = ""
    try:
        if find.strip():
            return redirect(f"/targets/{network_text(as_prefix(find))}")
    except InputError as error:
        fault = error.reason
    return render(request, "targets.html", 400 if fault else 200, find=find, fault=fault)


@router.get("/targets/{typed:path}")
def show_target(context: WithContext, request: Request, typed: str) -> Response:
    workspace, target = context.workspace, as_prefix(typed)
    where = IncidentFilter(target=str(target))
    return render(
        request,
        "target.html",
        target=network_text(target),
        incidents=workspace.incidents.page(where, SHOWN_INCIDENTS),
        incident_count=workspace.incidents.count(where),
        exceptions=[
            it for it in workspace.exceptions.list() if as_prefix(it.exemption.target).overlaps(target)
        ],
        stale=context.stale(),
    )
