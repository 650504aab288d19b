"""The one secret that the console, the API and the metrics ask for."""

import os
import secrets

from firstseen.app.workspace import Workspace

VARIABLE = "FIRSTSEEN_TOKEN"


def given_token() -> str:
    return os.environ.get(VARIABLE, "").strip()


def stored_token(workspace: Workspace) -> str:
    return workspace.database.setting("token", secrets.token_urlsafe)


def find_token(workspace: Workspace) -> str:
    return given_token() or stored_token(workspace)


def same_secret(offered: str, secret: str) -> bool:
    return secrets.compare_digest(offered.encode(errors="replace"), secret.encode(errors="replace"))


def bears_token(authorization: str | None, token: str) -> bool:
    scheme, _, offered = (authorization or "").partition(" ")
    return scheme.lower() == "bearer" and same_secret(offered.strip(), token)
