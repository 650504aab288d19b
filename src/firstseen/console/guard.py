"""Stands before every route. A request is refused unless it is for a public page or proves the token."""

import secrets
import time
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response

from firstseen.console.rendering import refusal, render
from firstseen.service.token import bears_token, same_secret

PUBLIC_PAGES, PUBLIC_FOLDER = ("/login", "/health"), "/static/"
MAX_BODY_BYTES = 1 << 16
MAX_SESSIONS, SESSION_SECONDS = 1000, 7 * 86_400

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Session:
    csrf: str
    ends: float


def _host_name(authority: str) -> str:
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


class Guard:
    def __init__(self, token: str, hosts: list[str]) -> None:
        self._token = token
        self._sessions: dict[str, Session] = {}
        self.answer_to(hosts)

    def answer_to(self, hosts: list[str]) -> None:
        self._proxied = {_host_name(host) for host in hosts}

    def log_in(self, request: Request, offered: str, response: Response) -> bool:
        if not same_secret(offered.strip(), self._token):
            return False
        key = secrets.token_urlsafe()
        self._sessions[key] = Session(secrets.token_urlsafe(), time.time() + SESSION_SECONDS)
        if len(self._sessions) > MAX_SESSIONS:
            del self._sessions[next(iter(self._sessions))]
        secure = request.headers.get("origin", request.url.scheme).startswith("https")
        response.set_cookie(
            self._cookie(request), key, SESSION_SECONDS, secure=secure, httponly=True, samesite="strict"
        )
        return True

    def log_out(self, request: Request, response: Response) -> None:
        self._sessions.pop(request.cookies.get(self._cookie(request), ""), None)
        response.delete_cookie(self._cookie(request), httponly=True, samesite="strict")

    @staticmethod
    def _cookie(request: Request) -> str:
        """Browsers share cookies between a host's ports, and two consoles must not sign each other out."""
        return f"firstseen_{request.scope['server'][1]}"

    async def __call__(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        request.state.csrf = ""
        response = self._misdirected(request) or await self._unproven(request) or await call_next(request)
        response.headers.update(_HEADERS)
        response.headers["Cache-Control"] = (
            "no-cache" if request.scope["path"].startswith(PUBLIC_FOLDER) else "no-store"
        )
        return response

    def _misdirected(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        if not self._is_ours(_host_name(host)):
            return refusal(request, 400, "This host name is not listed: add it to `hosts` under [console].")
        if request.method in ("GET", "HEAD"):
            return None
        sender = (origin or "").partition("://")[2]
        if origin is not None and sender != host and _host_name(sender) not in self._proxied:
            return refusal(request, 403, "The request came from another site.")
        if "transfer-encoding" in request.headers:
            return refusal(request, 411, "The request must state its length.")
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return refusal(request, 413, f"A request may hold at most {MAX_BODY_BYTES:,} bytes.")
        return None

    def _is_ours(self, name: str) -> bool:
        """Only a name can be pointed here by another site's DNS, so any bare address will do."""
        try:
            return name == "localhost" or name in self._proxied or ip_address(name) is not None
        except ValueError:
            return False

    async def _unproven(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if path in PUBLIC_PAGES or path.startswith(PUBLIC_FOLDER):
            return None
        if bears_token(request.headers.get("authorization"), self._token):
            return None
        session = self._sessions.get(request.cookies.get(self._cookie(request), ""))
        if session is None or session.ends < time.time():
            return self._ask_for_token(request)
        request.state.csrf = session.csrf
        if request.method in ("GET", "HEAD"):
            return None
        offered = parse_qs((await request.body()).decode("latin-1")).get("csrf", [""])[0]
        if not same_secret(offered, session.csrf):
            return refusal(request, 403, "The form is out of date. Reload the page and try again.")
        return None

    @staticmethod
    def _ask_for_token(request: Request) -> Response:
        if "text/html" in request.headers.get("accept", "") and not request.scope["path"].startswith("/api/"):
            asked = f"{request.url.path}?{request.url.query}".removesuffix("?")
            then = asked if request.method == "GET" else "/"
            response = render(request, "login.html", 401, then=then, wrong=False)
        else:
            response = refusal(request, 401, "Send the token as Authorization: Bearer TOKEN.")
        response.headers.update({"WWW-Authenticate": "Bearer", "HX-Refresh": "true"})
        return response
