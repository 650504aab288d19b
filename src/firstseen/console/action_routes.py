"""What the console's forms do. Each ends in a redirect, so that a reload repeats nothing."""

from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import RedirectResponse, Response

from firstseen.console.desk import AtDesk
from firstseen.console.jobs import Job
from firstseen.console.rendering import render
from firstseen.rows import BENIGN
from firstseen.workspace.database import NotFoundError

router = APIRouter(include_in_schema=False)

Text = Annotated[str, Form()]


def _go(path: str) -> Response:
    return RedirectResponse(path, 303)


@router.get("/login")
def show_login(request: Request) -> Response:
    return render(request, "login.html", then="/", wrong=False)


@router.post("/login")
def log_in(request: Request, token: Text = "", then: Text = "/") -> Response:
    # The redirect quotes a backslash, so only a second slash could lead to another site.
    response = _go("/" + then.lstrip("/"))
    if request.app.state.guard.log_in(request, token, response):
        return response
    return render(request, "login.html", 401, then=then, wrong=True)


@router.post("/logout")
def log_out(request: Request) -> Response:
    response = _go("/login")
    request.app.state.guard.log_out(request, response)
    return response


@router.post("/discover")
def discover(desk: AtDesk) -> Response:
    return _go(f"/jobs/{desk.jobs.start(Job('Looking for new kinds'), desk.workspace.discover).id}")


@router.post("/learn")
def learn(desk: AtDesk, id: Text, name: Text = "", benign: Annotated[bool, Form()] = False) -> Response:
    job = Job(f"Teaching {id} as {BENIGN if benign else name}", id, name)

    def work() -> object:
        return desk.workspace.learn(id, None if benign else name, benign=benign, progress=job.report)

    return _go(f"/jobs/{desk.jobs.start(job, work).id}")


@router.get("/jobs/{id}")
def show_job(desk: AtDesk, request: Request, id: str) -> Response:
    if (job := desk.jobs.by_id.get(id)) is None:
        raise NotFoundError("this job is no longer known; what it taught is under Models or Exceptions")
    finished = job.finished
    if finished and "hx-request" in request.headers:
        return Response(status_code=204, headers={"HX-Refresh": "true"})
    if finished and not job.subject and not job.error:
        return _go("/candidates")
    check = getattr(job.error or job.result, "check", None)
    return render(request, "job.html", job=job, finished=finished, check=check and vars(check))


@router.post("/candidates/{id}/dismiss")
def dismiss(desk: AtDesk, id: str) -> Response:
    desk.workspace.candidates.dismiss(id)
    return _go("/candidates")


@router.post("/models/{version}/use")
def use_model(desk: AtDesk, version: int) -> Response:
    desk.workspace.models.use(version)
    return _go("/models")


@router.post("/exceptions/{id}/remove")
def remove_exception(desk: AtDesk, id: str) -> Response:
    desk.workspace.exceptions.remove(id)
    return _go("/exceptions")
