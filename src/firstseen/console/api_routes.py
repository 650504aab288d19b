"""The JSON API."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from fastapi.responses import PlainTextResponse, Response
from pydantic import BaseModel, ConfigDict

from firstseen.console.desk import AtDesk, IncidentQuery
from firstseen.console.rendering import Json
from firstseen.mitigation.formats import RuleFormat, format_rules
from firstseen.mitigation.plan import plan_rules
from firstseen.outputs.pages import sample_flows
from firstseen.workspace.packing import wall_time

router = APIRouter(prefix="/api", default_response_class=Json)

Object = dict[str, Any]


class LearnRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    id: str
    name: str | None = None
    benign: bool = False


@router.get("/incidents")
def list_incidents(desk: AtDesk, request: Request, query: Annotated[IncidentQuery, Query()]) -> Response:
    """Newest first. If there are more, the Link header gives the next page."""
    incidents, after = desk.page(query, query.limit)
    stale = desk.stale()
    link = {"Link": f'<{request.url.include_query_params(after=after)}>; rel="next"'} if after else {}
    return Json([it | {"stale": it["open"] and it["id"] in stale} for it in incidents], headers=link)


@router.get("/incidents/{id}", response_model=None)
def get_incident(desk: AtDesk, id: str) -> Object:
    """With its rates (seconds since 1970, packets/s, bits/s) and sample flows."""
    incident, summary = desk.workspace.incidents.get(id), desk.workspace.incidents.summary(id)
    evidence = {"rates": incident.rates.tolist(), "sample": sample_flows(incident)}
    return summary | {"stale": incident.open and incident.id in desk.stale()} | evidence


@router.get("/incidents/{id}/rules", response_class=PlainTextResponse)
def get_rules(desk: AtDesk, id: str, format: RuleFormat = "nftables") -> str:
    return format_rules(plan_rules(desk.workspace.incidents.get(id), desk.settings.allow), format) + "\n"


@router.get("/candidates", response_model=None)
def list_candidates(desk: AtDesk) -> list[Object]:
    return [candidate.summary() for candidate in desk.workspace.candidates.list()]


@router.post("/discover", response_model=None)
def discover(desk: AtDesk) -> list[Object]:
    with desk.jobs.turn:
        return [candidate.summary() for candidate in desk.workspace.discover()]


@router.post("/candidates/{id}/dismiss", status_code=204)
def dismiss(desk: AtDesk, id: str) -> None:
    desk.workspace.candidates.dismiss(id)


@router.post("/learn", response_model=None)
def learn(desk: AtDesk, lesson: LearnRequest) -> Object:
    """Answers when the lesson is learned, or with 409 and the check if it is refused."""
    with desk.jobs.turn:
        learned = desk.workspace.learn(lesson.id, lesson.name, benign=lesson.benign)
    return {
        "name": learned.name,
        "version": learned.version and learned.version.number,
        "check": learned.check and asdict(learned.check),
        "exceptions": [exception.summary() for exception in learned.exceptions],
    }


@router.get("/models", response_model=None)
def list_models(desk: AtDesk) -> list[Object]:
    return [version.summary() for version in desk.workspace.models.versions()]


@router.post("/models/{version}/use", response_model=None)
def use_model(desk: AtDesk, version: int) -> Object:
    return desk.workspace.models.use(version).summary()


@router.get("/exceptions", response_model=None)
def list_exceptions(desk: AtDesk) -> list[Object]:
    return [exception.summary() for exception in desk.workspace.exceptions.list()]


@router.delete("/exceptions/{id}", status_code=204)
def remove_exception(desk: AtDesk, id: str) -> None:
    desk.workspace.exceptions.remove(id)


@router.get("/watches", response_model=None)
def list_watches(desk: AtDesk) -> list[Object]:
    return [watch.model_dump() | {"state": watch.state(wall_time())} for watch in desk.watches()]
