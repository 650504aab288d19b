"""The incident pages of a scan, as one HTML file that needs no network."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path

from firstseen.files import replacing
from firstseen.incidents.incident import SEVERITIES, Incident
from firstseen.outputs.pages import ASSETS, environment, incident_view

MAX_PAGES = 200
"""The most severe incidents get a page. All are listed."""


def _joined(*names: str) -> str:
    return "\n".join((ASSETS / name).read_text("utf-8") for name in names)


def _allowance(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def write_report(path: Path, incidents: Sequence[Incident]) -> None:
    ranked = sorted(incidents, key=lambda it: (SEVERITIES.index(it.severity), it.peak_pps), reverse=True)
    style = _joined("uPlot.min.css", "style.css")
    script = f"/* uPlot: {_joined('uPlot.LICENSE')} */\n{_joined('uPlot.iife.min.js', 'pages.js')}"
    page = (
        environment()
        .get_template("report.html")
        .render(
            summaries=[incident.summary() for incident in ranked],
            views=[incident_view(incident) for incident in ranked[:MAX_PAGES]],
            style=style,
            script=script,
            policy=f"default-src 'none'; style-src {_allowance(style)}; script-src {_allowance(script)}",
        )
    )
    with replacing(path) as draft:
        draft.write_text(page, "utf-8", errors="replace")
