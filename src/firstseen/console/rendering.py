"""Pages and refusals."""

import json
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from firstseen.outputs.pages import environment

_PAGES = environment("firstseen.console")


class Json(JSONResponse):
    """In ASCII, since a sensor may be named after a file whose name is not UTF-8."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def render(request: Request, template: str, status: int = 200, **values: Any) -> Response:
    page = _PAGES.get_template(template).render(request=request, csrf=request.state.csrf, **values)
    return HTMLResponse(page.encode(errors="replace"), status)


def refusal(request: Request, status: int, message: str, **details: Any) -> Response:
    """A page for a browser that is signed in, and JSON for everything else."""
    if request.state.csrf and not request.scope["path"].startswith("/api/"):
        return render(request, "refusal.html", status, message=message, missing=status == 404)
    return Json({"error": message} | details, status)
