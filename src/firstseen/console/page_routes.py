"""The pages that only show."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response

from firstseen.console import overview, unknown_map
from firstseen.console.desk import AtDesk, IncidentQuery
from firstseen.console.rendering import render
from firstseen.incidents.incident import to_datetime
from firstseen.outputs.pages import incident_view
from firstseen.workspace.database import NotFoundError
from firstseen.workspace.packing import wall_time
from firstseen.workspace.unknown_traffic import TRAFFIC

router = APIRouter(include_in_schema=False)

PAGE_ROWS, LATEST_ROWS, CANDIDATE_INCIDENTS = 50, 8, 10


@router.get("/")
def show_overview(desk: AtDesk, request: Request, span: overview.Span | None = None) -> Response:
    workspace, watches, now = desk.workspace, desk.watches(), wall_time()
    is_live = any(watch.state(now) == "running" for watch in watches)
    open_ids = overview.open_ids(workspace.database)
    latest = [workspace.incidents.summary(id) for id in open_ids[:LATEST_ROWS]]
    latest += [incident for incident in workspace.incidents.page(limit=LATEST_ROWS) if not incident["open"]]
    # With nothing watching, what there is to see is the last scan, whenever that was recorded.
    until = now if is_live else overview.last_end(latest, now)
    span = span or ("1h" if is_live else overview.span_to_show(latest, until))
    traffic_chart = overview.traffic_chart(workspace.database, now, span) if is_live else None
    return render(
        request,
        "overview.html",
        span=span,
        spans=list(overview.SPAN_SECONDS),
        now=now,
        is_live=is_live,
        until=to_datetime(until),
        watches=watches,
        stale=desk.stale(),
        open_count=len(open_ids),
        incident_count=workspace.incidents.count(),
        candidate_count=len(workspace.candidates.list()),
        version=workspace.models.active_version(),
        latest=latest[:LATEST_ROWS],
        incident_chart=overview.incident_chart(workspace.database, until, span),
        traffic_chart=traffic_chart,
        attack_chart=None if is_live else overview.attack_chart(workspace.incidents, until, span),
    )


@router.get("/incidents")
def show_incidents(desk: AtDesk, request: Request, query: Annotated[IncidentQuery, Query()]) -> Response:
    incidents, after = desk.page(query, PAGE_ROWS)
    return render(
        request,
        "incidents.html",
        incidents=incidents,
        older=after and "?" + request.url.include_query_params(after=after).query,
        query=query,
        count=desk.workspace.incidents.count(query.where()),
        classes=desk.workspace.models.active_version().classes,
        stale=desk.stale(),
    )


@router.get("/incidents/{id}")
def show_incident(desk: AtDesk, request: Request, id: str) -> Response:
    workspace = desk.workspace
    incident = incident_view(workspace.incidents.get(id), desk.settings.allow)
    incident |= workspace.incidents.summary(id)
    candidate = next(
        (it for it in workspace.candidates.list(TRAFFIC) if incident["id"] in it.incidents), None
    )
    classes = workspace.models.active_version().classes
    return render(
        request, "incident.html", incident=incident, candidate=candidate, classes=classes, stale=desk.stale()
    )


@router.get("/candidates")
def show_candidates(desk: AtDesk, request: Request) -> Response:
    candidates, unknown_rows = desk.workspace.candidates.list(), desk.workspace.unknown.count()
    schemas = list(dict.fromkeys(candidate.schema for candidate in candidates))
    return render(
        request, "candidates.html", candidates=candidates, unknown_rows=unknown_rows, schemas=schemas
    )


@router.get("/candidates/{id}")
def show_candidate(desk: AtDesk, request: Request, id: str) -> Response:
    candidate, incidents = desk.workspace.candidates.get(id), []
    for incident_id in candidate.incidents[:CANDIDATE_INCIDENTS]:
        try:
            incidents.append(desk.workspace.incidents.summary(incident_id))
        except NotFoundError:  # Retention has taken it.
            continue
    classes = desk.workspace.models.active_version(candidate.schema).classes
    return render(
        request,
        "candidate.html",
        candidate=candidate,
        incidents=incidents,
        classes=classes,
        stale=desk.stale(),
    )


@router.get("/map")
def show_map(
    desk: AtDesk,
    request: Request,
    schema_name: Annotated[str, Query(alias="schema", pattern=r"^[^\x00]+$")],
    focus: str = "",
) -> Response:
    islands = unknown_map.draw_map(desk.workspace, schema_name)
    return render(
        request, "map.html", islands=islands, focus=focus, width=unknown_map.WIDTH, height=unknown_map.HEIGHT
    )


@router.get("/models")
def show_models(desk: AtDesk, request: Request) -> Response:
    return render(request, "models.html", versions=desk.workspace.models.versions()[::-1])


@router.get("/exceptions")
def show_exceptions(desk: AtDesk, request: Request) -> Response:
    return render(request, "exceptions.html", exceptions=desk.workspace.exceptions.list()[::-1])
