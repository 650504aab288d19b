"""Pages and refusals."""

import json
import re
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from firstseen.incidents.incident import to_datetime
from firstseen.outputs.pages import environment
from firstseen.rows import BENIGN, UNKNOWN

_PAGES = environment("firstseen.console")
_PAGES.filters["kinds"] = lambda classes: [name for name in classes if name not in (BENIGN, UNKNOWN)]
_PAGES.filters["instant"] = to_datetime
_PAGES.tests["incident_id"] = re.compile("[0-9a-f]{8,}").fullmatch


class Json(JSONResponse):
    """In ASCII, since a sensor may be named after a file whose name is not UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    page = _PAGES.get_template(template).render(request=request, csrf=request.state.csrf, **values)
    return HTMLResponse(page.encode(errors="replace"), status)


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


def refusal(request: Request, status: int, message: str, **details: Any) -> Response:
    """A page for a browser that is signed in, and JSON for everything else."""
    if request.state.csrf and not request.scope["path"].startswith("/api/"):
        return render(request, "refusal.html", status, message=message, missing=status == 404)
    return Json({"error": message} | details, status)
