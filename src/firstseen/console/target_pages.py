"""One target, the busiest targets, and the named networks."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from fastapi.responses import Response

from firstseen.app.explaining import Explanation
from firstseen.app.options import as_prefix
from firstseen.console.context import Context, WithContext
from firstseen.console.networks import network_rows
from firstseen.console.rendering import redirect, render
from firstseen.console.target_history import (
    TargetHistory,
    is_too_wide,
    load_chart,
    target_history,
    week_chart,
)
from firstseen.errors import InputError
from firstseen.flows.addresses import Network, network_text
from firstseen.outputs.wording import clock
from firstseen.workspace.database import NotFoundError
from firstseen.workspace.incidents import IncidentFilter
from firstseen.workspace.packing import wall_time
from firstseen.workspace.recent import BUCKET_SECONDS

router = APIRouter(include_in_schema=False)

SHOWN_INCIDENTS, SHOWN_TARGETS, SHOWN_NETWORKS = 10, 25, 200
SUGGESTED_STRETCH = timedelta(minutes=5)


def _network_name(context: Context, target: Network) -> str | None:
    """That of the network with the longest prefix that holds the target."""
    holding = (
        (prefix.prefixlen, network.name)
        for network in context.settings.networks
        for prefix in network.prefixes
        if prefix.prefixlen <= target.prefixlen and target.network_address in prefix
    )
    return max(holding, default=(0, None))[1]


@router.get("/targets")
def show_targets(context: WithContext, request: Request, find: str = "") -> Response:
    fault = ""
    try:
        if find.strip():
            return redirect(f"/targets/{network_text(as_prefix(find))}")
    except InputError as error:
        fault = error.reason
    loads = context.workspace.recent.busiest(SHOWN_TARGETS)
    busiest = [(load, _network_name(context, as_prefix(load.target))) for load in loads]
    return render(request, "targets.html", 400 if fault else 200, find=find, fault=fault, busiest=busiest)


def _recent(context: Context, target: Network) -> Explanation | None:
    """A prefix's traffic is spread over the whole store, so only its last hour is read, if it has one."""
    for since in (None,) if target.num_addresses == 1 else ("1h", None):
        with suppress(NotFoundError):
            return context.workspace.explain_recent(str(target), since)
    return None


def _chart(
    recent: Explanation | None,
    chosen: Explanation | None,
    history: TargetHistory | None,
    usual_pps: float | None,
) -> dict[str, Any] | None:
    if recent:
        stretch = chosen and [chosen.start.timestamp(), chosen.end.timestamp()]
        rates = recent.rates + np.array([BUCKET_SECONDS / 2, 0, 0])  # Each is drawn at its bucket's middle.
        return load_chart(rates, usual_pps) | {"selects": True, "chosen": stretch}
    return load_chart(history.minutes, usual_pps) if history else None


@router.get("/targets/{typed:path}")
def show_target(
    context: WithContext, request: Request, typed: str, since: str = "", until: str = ""
) -> Response:
    """`since` and `until` choose the stretch of time that can be taught."""
    workspace, target = context.workspace, as_prefix(typed)
    recent, chosen, fault = _recent(context, target), None, ""
    if since or until:
        try:
            chosen = workspace.explain_recent(str(target), since or None, until or None)
        except InputError as error:
            fault = error.reason
    elif recent:
        since, until = clock(max(recent.start, recent.end - SUGGESTED_STRETCH)), clock(recent.end)
    history, where = target_history(workspace, target), IncidentFilter(target=str(target))
    incident_count = workspace.incidents.count(where)
    usual_pps = history.usual_pps if history else recent.usual_pps if recent else None
    return render(
        request,
        "target.html",
        target=network_text(target),
        network=_network_name(context, target),
        recent=recent,
        chosen=chosen,
        stretch={"since": since, "until": until},
        fault=fault,
        usual_pps=usual_pps,
        chart=_chart(recent, chosen, history, usual_pps),
        history=history,
        is_too_wide=is_too_wide(target),
        week_chart=history and week_chart(history),
        incidents=workspace.incidents.page(where, SHOWN_INCIDENTS) if incident_count else [],
        incident_count=incident_count,
        exceptions=[
            it for it in workspace.exceptions.list() if as_prefix(it.exemption.target).overlaps(target)
        ],
        classes=workspace.models.active_version().classes,
        stale=context.stale(),
    )


@router.get("/networks")
def show_networks(context: WithContext, request: Request, find: str = "") -> Response:
    running = [watch for watch in context.watches() if watch.state(wall_time()) == "running"]
    rows = network_rows(context.workspace.database, context.settings.named_networks(), running)
    found = [row for row in rows if find.strip().casefold() in row.network.name.casefold()]
    return render(
        request,
        "networks.html",
        rows=found[:SHOWN_NETWORKS],
        found_count=len(found),
        count=len(rows),
        find=find,
        is_live=bool(running),
    )
