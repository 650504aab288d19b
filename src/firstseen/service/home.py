"""A watch's name on this machine, with the lock and the spool that belong to it."""

import fcntl
import json
import os
import re
import socket
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple, TextIO

from firstseen.app.settings import Settings
from firstseen.errors import InputError
from firstseen.service.spool import CLOSED_ATTACKS, Spool, holds_any
from firstseen.workspace.database import make_private_folder
from firstseen.workspace.location import Location
from firstseen.workspace.packing import key_of


class _Duties(NamedTuple):
    """What an unnamed watch is known by. Its lock file holds them, as hashes, since addresses are secrets."""

    sources: list[int]
    channels: list[int]

    @classmethod
    def of(cls, sources: Sequence[str], settings: Settings) -> "_Duties":
        places = [
            settings.syslog and settings.syslog.address,
            settings.webhook and settings.webhook.url,
            settings.hook and settings.hook.command,
            *(notify.url for notify in settings.notify),
        ]
        named = (source for source in sources if source != "-")
        return cls(sorted(map(key_of, named)), sorted(key_of(str(place)) for place in places if place))


def watches_folder(location: Location) -> Path:
    return make_private_folder(make_private_folder(location.folder) / "watches")


def _try_lock(path: Path) -> TextIO | None:
    path.touch(0o600)
    lock = path.open("r+")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock


def _claim(lock_file: Path, ours: _Duties) -> int:
    """How strong our claim to a name is. At 0, what waits under it is another watch's."""
    try:
        theirs = _Duties(*json.loads(lock_file.read_text()))
    except (OSError, ValueError, TypeError):
        return 1
    shares_a_source = not set(ours.sources).isdisjoint(theirs.sources)
    is_vacant = not holds_any(lock_file.with_suffix(".sqlite"), apart_from=CLOSED_ATTACKS)
    claims = (ours == theirs, shares_a_source, ours.channels == theirs.channels or is_vacant)
    return next((3 - rank for rank, holds in enumerate(claims) if holds), 0)


def _host_name() -> str:
    return re.sub(r"[^A-Za-z0-9._-]", "-", socket.gethostname())[:50]


def _claim_name(folder: Path, given: str | None, duties: _Duties) -> tuple[str, TextIO]:
    """Unnamed watches on one machine are numbered, and each finds its own number again after a restart."""
    if given:
        if lock := _try_lock(folder / f"{given}.lock"):
            return given, lock
        raise InputError(f"a watch named {given} is already running on this workspace")
    names = (_host_name() + (f"-{number}" if number > 1 else "") for number in count(1))
    while True:
        claims = {}
        for name in names:
            claims[name] = _claim(folder / f"{name}.lock", duties)
            if not (folder / f"{name}.lock").exists():
                break
        for name in sorted(filter(claims.get, claims), key=lambda name: -claims[name]):
            if lock := _try_lock(folder / f"{name}.lock"):
                return name, lock


class Home:
    def __init__(
        self, location: Location, sources: Sequence[str], settings: Settings, note: Callable[[str], None]
    ) -> None:
        self.location, self.folder, self._sources = location, watches_folder(location), sources
        self.name, self._lock = _claim_name(self.folder, settings.name, _Duties.of(sources, settings))
        alone = not settings.name and self.name == _host_name() and location.file is not None
        self.sensor_prefix = "" if alone else f"{self.name}/"
        self._spool_file = self.folder / f"{self.name}.sqlite"
        try:
            self.use(settings)
            self.spool = Spool(self._spool_file, note)
        except BaseException:
            self._lock.close()
            raise

    def use(self, settings: Settings) -> None:
        self._settings = settings
        duties = json.dumps(_Duties.of(self._sources, settings)).encode()
        os.ftruncate(self._lock.fileno(), os.pwrite(self._lock.fileno(), duties, 0))

    def make_again_if_removed(self) -> None:
        if not self._spool_file.exists():
            if lock := _try_lock(watches_folder(self.location) / f"{self.name}.lock"):
                self._lock.close()
                self._lock = lock
                self.use(self._settings)
            self.spool.make_again()

    def close(self) -> None:
        self.spool.close()
        self._lock.close()
