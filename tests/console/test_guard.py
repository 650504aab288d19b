import re

import pytest

from firstseen.app.workspace import Workspace
from firstseen.console.app import ROUTES
from firstseen.service.token import find_token

BEARER = {"Authorization": "Bearer sesame"}


@pytest.fixture
def client(console):
    with Workspace() as workspace:
        yield console(workspace, console={"hosts": ["console.example.org"]})


def sign_in(client):
    client.post("/login", data={"token": "sesame"})
    return re.search(r'name="csrf" value="(.+?)"', client.get("/").text)[1]


def every_route(app):
    routers = (app, *(routes.router for routes in ROUTES))
    routes = [route for router in routers for route in router.routes if getattr(route, "methods", None)]
    return {(method, re.sub(r"\{\w+\}", "0", route.path)) for route in routes for method in route.methods}


@pytest.mark.parametrize(
    "headers", [{}, {"Accept": "text/html"}, {"Authorization": "Bearer sesam"}, {"Authorization": "Bearer"}]
)
def test_every_route_refuses_a_request_without_the_token(client, headers):
    routes = every_route(client.app) | {("GET", "/nowhere"), ("GET", "/api/incidents?token=sesame")}
    assert len(routes) > 30
    answers = {route: client.request(*route, headers=headers).status_code for route in routes}
    assert {route for route, status in answers.items() if status != 401} == {
        ("GET", "/login"),
        ("GET", "/health"),
    }


def test_static_files_are_public_and_nothing_beside_them(client):
    assert (
        client.get("/static/htmx.min.js").status_code
        == client.get("/static/shared/style.css").status_code
        == 200
    )
    for path in ("/static/%2e%2e/guard.py", "/static/%2e%2e/api/incidents"):
        assert client.get(path).status_code == 404


def test_the_cookie_is_guarded_holds_no_token_and_ends_at_sign_out(client):
    assert client.post("/login", data={"token": "wrong"}).status_code == 401
    cookie = client.post("/login", data={"token": "sesame"}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and "sesame" not in cookie
    csrf, kept = sign_in(client), dict(client.cookies)
    client.post("/logout", data={"csrf": csrf})
    client.cookies.update(kept)
    assert client.get("/").status_code == 401


@pytest.mark.parametrize(
    "then", ["//example.org", "/\\example.org", "https://example.org", "/\t/example.org"]
)
def test_signing_in_never_leads_to_another_site(client, then):
    location = client.post("/login", data={"token": "sesame", "then": then}).headers["location"]
    assert re.match(r"/[^/\\\s]", location)


def test_a_cookie_alone_changes_nothing(client):
    csrf = sign_in(client)
    for method, path in every_route(client.app):
        if method not in ("GET", "HEAD") and path != "/login":
            assert client.request(method, path, data={"csrf": "guess"}).status_code == 403
    for origin, status in (("http://127.0.0.1:1", 403), ("null", 403), (str(client.base_url), 303)):
        assert (
            client.post("/models/0/use", data={"csrf": csrf}, headers={"Origin": origin}).status_code
            == status
        )


def test_only_listed_host_names_are_answered(client):
    hosts = {
        "localhost:1": 200,
        "[::1]:1": 200,
        "Console.example.org": 200,
        "other.example.org": 400,
        "[": 400,
    }
    assert {host: client.get("/", headers=BEARER | {"Host": host}).status_code for host in hosts} == hosts


def test_large_bodies_are_refused_and_every_answer_has_the_policy(client):
    large = client.post("/login", content=bytes(70_000))
    assert (large.status_code, client.post("/login", content=iter([b"x"])).status_code) == (413, 411)
    for answer in (large, client.get("/"), client.get("/", headers=BEARER)):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_the_token_is_made_once_unless_it_is_given(workspace, monkeypatch):
    monkeypatch.setenv("FIRSTSEEN_TOKEN", " ")
    assert len(find_token(workspace)) > 40
    assert find_token(workspace) == find_token(workspace)
    monkeypatch.setenv("FIRSTSEEN_TOKEN", "given")
    assert find_token(workspace) == "given"
