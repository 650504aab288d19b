"""Where a workspace is: a folder with a SQLite file, or a PostgreSQL database."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from platformdirs import user_data_path
from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from firstseen.errors import InputError

_FILE_NAME = "workspace.sqlite"
_URL_FORM = "write it as postgresql://USER:PASSWORD@HOST/DATABASE, with @ in a password as %40"
_LIKE_A_URL = re.compile(r"..:/|password=|^postgres[\w+]*:|^postgres[\w+]*//|:.*@", re.IGNORECASE)
"""Also one that lacks its scheme or a slash, which must not become a folder named with the password."""


@dataclass(frozen=True)
class Location:
    name: str
    """Holds no password."""
    url: URL = field(repr=False)
    folder: Path
    """For PostgreSQL, where this machine keeps its own files for that workspace."""
    is_default: bool = False

    @property
    def file(self) -> Path | None:
        return self.folder / _FILE_NAME if self.url.drivername == "sqlite" else None

    @property
    def exists(self) -> bool:
        """A full disk leaves an empty file where a workspace was to be made."""
        return self.file is None or (self.file.exists() and self.file.stat().st_size > 0)


def locate(given: str | Path | Location | None = None) -> Location:
    """The one given, or else FIRSTSEEN_WORKSPACE, or else the user's data folder."""
    if isinstance(given, Location):
        return given
    text = str(given or os.environ.get("FIRSTSEEN_WORKSPACE", ""))
    if _LIKE_A_URL.search(text):
        return _server(text)
    folder = Path(text).expanduser().absolute() if text else user_data_path("firstseen")
    url = URL.create("sqlite", database=str(folder / _FILE_NAME))
    return Location(str(folder), url, folder, is_default=not text)


def _server(text: str) -> Location:
    # No message repeats the text: in a malformed URL, any part may be the password.
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise InputError(f"the workspace's URL is malformed: {_URL_FORM}") from None
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise InputError(f"a workspace is a folder or a PostgreSQL URL: {_URL_FORM}")
    if text.count("@") > 1 or "@" in f"{url.host}{url.database}":
        raise InputError(f"the workspace's URL is ambiguous: {_URL_FORM}")
    address = {key: value for key, value in url.query.items() if key in ("host", "port")}
    name = str(URL.create("postgresql", url.username, None, url.host, url.port, url.database, address))
    folder = user_data_path("firstseen") / "servers" / hashlib.sha256(name.encode()).hexdigest()[:12]
    return Location(name, url.set(drivername="postgresql+psycopg"), folder)
