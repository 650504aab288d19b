"""A watch's queues and state on its own disk. They outlast a restart, and need no database server."""

import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypeVar

from firstseen.errors import InputError

FORMAT_VERSION = 1
MAX_ITEMS = 10_000
"""In each queue. Past this, the oldest of the lowest priority are dropped and counted."""
RETRY_DISK_SECONDS = 10
POSTPONED = -1
"""The priority of items that wait behind all others."""

TO_RECORD, OPEN_ATTACKS, CLOSED_ATTACKS = "workspace", "open attacks", "closed attacks"
"""The queues that are not a channel's."""

Result = TypeVar("Result")

_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE IF NOT EXISTS items (
    id INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT, subject TEXT, priority INTEGER, body BLOB
);
CREATE INDEX IF NOT EXISTS items_in_order ON items (queue, priority DESC, id);
CREATE INDEX IF NOT EXISTS items_by_subject ON items (queue, subject);
"""
_ABOUT = "queue = ? AND subject = ?"


class Entry(NamedTuple):
    queue: str
    subject: str
    body: bytes | None
    """None adds nothing, so with `replace` it only removes."""
    priority: int = 0
    replace: bool = False
    """Whether waiting items about the same subject give way to this one."""


class Item(NamedTuple):
    id: int
    body: bytes
    subject: str
    priority: int


def _connect(path: Path) -> sqlite3.Connection:
    path.touch(0o600)
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
            raise InputError(f"{path}: was written by a newer firstseen")
        if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("it fails SQLite's check")
        database.executescript(_SCHEMA)
    except BaseException:
        database.close()
        raise
    return database


def _connect_or_start_afresh(path: Path, note: Callable[[str], None]) -> sqlite3.Connection:
    try:
        return _connect(path)
    except sqlite3.OperationalError:  # A full or read-only disk. The file itself is sound.
        raise
    except sqlite3.DatabaseError as error:
        for suffix in ("", "-wal", "-shm"):
            if (part := Path(f"{path}{suffix}")).exists():
                part.replace(f"{path}.damaged{suffix}")
        note(f"{path} is damaged ({error}), and was set aside; alerts that waited in it are lost")
        return _connect(path)


def holds_any(path: Path, apart_from: str) -> bool:
    """Whether a spool that is not in use has items in any queue but one."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as database:
            return bool(database.execute("SELECT 1 FROM items WHERE queue != ?", (apart_from,)).fetchone())
    except sqlite3.Error:
        return False


class Spool:
    """Items leave by priority, and those about one subject in the order that they came.

    An attack may well fill the disk with logs. The queues then move to memory, and back when there is room.
    """

    def __init__(self, path: Path, note: Callable[[str], None] = lambda text: None) -> None:
        self.dropped: Counter[str] = Counter()
        self._path, self._note, self._lock, self._next_try = path, note, threading.Lock(), 0.0
        try:
            self._database = self._disk = _connect_or_start_afresh(path, note)
            counts = self._database.execute("SELECT queue, count(*) FROM items GROUP BY 1")
            self.waiting: Counter[str] = Counter(dict(counts))
        except sqlite3.Error as error:
            raise InputError(f"{path}: cannot be opened: {error}") from None

    def put(self, queue: str, subject: str, body: bytes, priority: int = 0, replace: bool = False) -> None:
        self.write([Entry(queue, subject, body, priority, replace)])

    def write(self, entries: Sequence[Entry]) -> None:
        """In one transaction, so that a kill leaves all of the entries or none."""
        with self._lock:
            try:
                self.waiting, dropped = self._change(lambda: self._insert(entries))
            except sqlite3.Error:  # Not even a disk that cannot be read may stop detection.
                dropped = Counter(entry.queue for entry in entries)
            self.dropped.update(dropped)

    def _insert(self, entries: Sequence[Entry]) -> tuple[Counter[str], Counter[str]]:
        """Returns how many items now wait in each queue, and how many were dropped."""
        execute, waiting, dropped = self._database.execute, self.waiting.copy(), Counter[str]()
        for queue, subject, body, priority, replace in entries:
            if replace:
                waiting[queue] -= execute(f"DELETE FROM items WHERE {_ABOUT}", (queue, subject)).rowcount
            if body is None:
                continue
            # All items of a subject share one priority, which keeps them in order.
            earlier = execute(
                f"SELECT priority FROM items WHERE {_ABOUT} LIMIT 1", (queue, subject)
            ).fetchone()
            if earlier and earlier[0] < priority:
                execute(f"UPDATE items SET priority = ? WHERE {_ABOUT}", (priority, queue, subject))
            priority = max(priority, earlier[0]) if earlier else priority
            execute("INSERT INTO items VALUES (NULL, ?, ?, ?, ?)", (queue, subject, priority, body))
            waiting[queue] += 1
            if waiting[queue] > MAX_ITEMS:
                least = "SELECT id FROM items WHERE queue = ? ORDER BY priority, id LIMIT 1"
                execute(f"DELETE FROM items WHERE id IN ({least})", (queue,))
                waiting[queue] -= 1
                dropped[queue] += 1
        return waiting, dropped

    def peek(self, queue: str, limit: int = 1) -> list[Item]:
        query = (
            "SELECT id, body, subject, priority FROM items WHERE queue = ? ORDER BY priority DESC, id LIMIT ?"
        )
        with self._lock:
            if time.monotonic() >= self._next_try and not self._is_back_on_disk():
                self._next_try = time.monotonic() + RETRY_DISK_SECONDS
            return [Item(*row) for row in self._database.execute(query, (queue, limit))]

    def remove(self, queue: str, items: list[Item]) -> None:
        ids = [(item.id,) for item in items]
        with self._lock:
            removed = self._change(lambda: self._database.executemany("DELETE FROM items WHERE id = ?", ids))
            self.waiting[queue] -= removed.rowcount

    def postpone(self, queue: str, subject: str) -> None:
        """Moves a subject's items behind all others."""

        def move() -> None:
            execute = self._database.execute
            bodies = execute(
                f"SELECT body FROM items WHERE {_ABOUT} ORDER BY id", (queue, subject)
            ).fetchall()
            execute(f"DELETE FROM items WHERE {_ABOUT}", (queue, subject))
            for (body,) in bodies:
                execute("INSERT INTO items VALUES (NULL, ?, ?, ?, ?)", (queue, subject, POSTPONED, body))

        with self._lock:
            self._change(move)

    def make_again(self) -> None:
        """Writes all that waits to a new file, after the old one was removed."""
        with self._lock:
            if self._database is self._disk:
                self._move_to_memory()
            self._disk.close()
            self._disk = _connect(self._path)
            self._is_back_on_disk()

    def close(self) -> None:
        with self._lock:
            if not self._is_back_on_disk():
                self._note(f"{self._path} still cannot be written, so what waited only in memory is lost")
            self._disk.close()
            self._database.close()

    def _change(self, change: Callable[[], Result]) -> Result:
        try:
            with self._database:
                return change()
        except sqlite3.OperationalError as error:
            if self._database is not self._disk:
                raise
            self._move_to_memory()
            self._note(f"{self._path}: {error}; alerts and incidents wait in memory until it can be written")
        return self._change(change)

    def _move_to_memory(self) -> None:
        self._disk.backup(memory := sqlite3.connect(":memory:", check_same_thread=False))
        self._database, self._next_try = memory, time.monotonic() + RETRY_DISK_SECONDS

    def _is_back_on_disk(self) -> bool:
        if self._database is not self._disk:
            try:
                self._database.backup(self._disk)
            except sqlite3.OperationalError:
                return False
            self._database.close()
            self._database = self._disk
        return True
