"""Incident pages as one HTML file that needs no network."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from firstseen.files import replacing
from firstseen.incidents.incident import SEVERITIES, Incident
from firstseen.mitigation.plan import Plan, plan_rules
from firstseen.outputs.customer import Customer
from firstseen.outputs.pages import ASSETS, environment, incident_view
from firstseen.sources.reading import Reading

MAX_PAGES = 200
"""The most severe incidents get a page. All are listed."""

Summary = dict[str, Any]


@dataclass(frozen=True)
class Scope:
    """What a report covers, and who reads it."""

    customer: Customer | None = None
    plan: Callable[[Incident], Plan] | None = plan_rules
    """Gives an incident's rules. With None, the report has none."""
    with_sensors: bool = True
    """Whether sensors and input files are named."""
    since: datetime | None = None
    until: datetime | None = None
    filters: Sequence[str] = ()
    """How else the incidents were picked, such as "high severity"."""
    inputs: Sequence[Path] = ()
    reading: Reading | None = None
    """The account of a scan. A report of recorded incidents has none."""
    warnings: Sequence[str] = ()


_EVERYTHING = Scope()


def _joined(*names: str) -> str:
    return "\n".join((ASSETS / name).read_text("utf-8") for name in names)


def _allowance(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _page(incident: Incident, summary: Summary, scope: Scope) -> dict[str, Any]:
    view = incident_view(incident, scope.plan(incident) if scope.plan else None) | summary
    if not scope.with_sensors:
        view["sensor_pps"] = {}
    return scope.customer.page(view) if scope.customer else view


def render_report(summaries: Iterable[Summary], load: Callable[[str], Incident], scope: Scope) -> str:
    """`load` gives an incident's evidence by its id, and is called only for those that get a page."""
    customer = scope.customer
    ranked = sorted(
        summaries,
        key=lambda it: (SEVERITIES.index(it["severity"]), it["peak_pps"]),
        reverse=True,
    )
    style = _joined("uPlot.min.css", "style.css")
    script = f"/* uPlot: {_joined('uPlot.LICENSE')} */\n{_joined('uPlot.iife.min.js', 'pages.js')}"
    template = environment().get_template("report.html")
    return template.render(
        scope=scope,
        summaries=list(map(customer.summary, ranked)) if customer else ranked,
        views=[_page(load(summary["id"]), summary, scope) for summary in ranked[:MAX_PAGES]],
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_allowance(style)}; script-src {_allowance(script)}",
    )


def save_report(path: Path, page: str) -> None:
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", errors="replace")


def write_report(path: Path, incidents: Sequence[Incident], scope: Scope = _EVERYTHING) -> None:
    by_id = {incident.id: incident for incident in incidents}
    save_report(path, render_report(map(Incident.summary, incidents), by_id.__getitem__, scope))
