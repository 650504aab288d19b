"""The list of incidents, one incident, and their reports."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request
from fastapi.responses import Response
from pydantic import BaseModel, Field

from firstseen.app.options import as_prefix, as_time
from firstseen.app.reports import recorded_report
from firstseen.app.rules import plan_for
from firstseen.console.context import WithContext
from firstseen.console.rendering import render
from firstseen.errors import InputError
from firstseen.outputs.pages import incident_view
from firstseen.workspace.incidents import IncidentFilter
from firstseen.workspace.packing import as_id
from firstseen.workspace.unknown_traffic import TRAFFIC

router = APIRouter(include_in_schema=False)

PAGE_ROWS = 50

Typed = Annotated[str, Field(pattern=r"^[^\x00]*$")]
_CHECKS = {"target": as_prefix, "since": as_time, "until": as_time}


class FilterForm(BaseModel):
    """The fields as they were typed, so that the form can show them again beside any fault."""

    target: Typed = ""
    attack: Typed = ""
    network: Typed = ""
    severity: Literal["", "low", "medium", "high"] = ""
    open: Literal["", "true", "false"] = ""
    since: Typed = ""
    until: Typed = ""
    after: str = Field("", pattern=r"^[\w-]*$")

    def faults(self) -> dict[str, str]:
        faults = {}
        for name, check in _CHECKS.items():
            try:
                if typed := getattr(self, name).strip():
                    check(typed)
            except InputError as error:
                faults[name] = error.reason
        return faults

    def where(self) -> IncidentFilter:
        return IncidentFilter(
            since=as_time(self.since.strip() or None),
            until=as_time(self.until.strip() or None),
            target=self.target.strip(),
            open=self.open == "true" if self.open else None,
            attack_part=self.attack.strip(),
            severity=self.severity,
            network=self.network.strip(),
        )

    def query(self, **changes: str) -> str:
        return urlencode({name: value for name, value in (self.model_dump() | changes).items() if value})


class ReportForm(FilterForm):
    id: Typed = ""


@router.get("/incidents")
def show_incidents(context: WithContext, request: Request, form: Annotated[FilterForm, Query()]) -> Response:
    faults = form.faults()
    incidents, after = ([], None) if faults else context.page(form.where(), PAGE_ROWS, form.after)
    return render(
        request,
        "incidents.html",
        400 if faults else 200,
        form=form,
        faults=faults,
        incidents=incidents,
        after=after,
        count=0 if faults else context.workspace.incidents.count(form.where()),
        classes=context.workspace.models.active_version().classes,
        networks=[network.name for network in context.settings.networks],
        stale=context.stale(),
    )


@router.get("/incidents/{id}")
def show_incident(
    context: WithContext, request: Request, id: str, form: Annotated[FilterForm, Query()]
) -> Response:
    """The query is that of the list which led here, and to which the page leads back."""
    workspace = context.workspace
    stored = workspace.incidents.get(id)
    incident = incident_view(stored, plan_for(stored, context.settings)) | workspace.incidents.summary(id)
    candidates = workspace.candidates.list(TRAFFIC)
    return render(
        request,
        "incident.html",
        incident=incident,
        asked_id=as_id(id),
        list_query=form.query(),
        candidate=next((it for it in candidates if incident["id"] in it.incidents), None),
        classes=workspace.models.active_version().classes,
        stale=context.stale(),
    )


@router.get("/report")
def download_report(context: WithContext, form: Annotated[ReportForm, Query()]) -> Response:
    page = recorded_report(context.workspace, context.settings, form.where(), form.id)
    saved_as = {"Content-Disposition": 'attachment; filename="incident-report.html"'}
    return Response(page.encode(errors="replace"), media_type="text/html", headers=saved_as)
