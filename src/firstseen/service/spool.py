"""A watch's queues on its own disk. They outlast a restart, and need no database server."""

import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from firstseen.errors import InputError

FORMAT_VERSION = 1
MAX_ITEMS = 10_000
"""In each queue. Past this, the oldest of the lowest priority are dropped and counted."""
RETRY_DISK_SECONDS = 10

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


class Item(NamedTuple):
    id: int
    body: bytes


class Spool:
    """Items leave by priority, and those about one subject in the order that they came.

    An attack may well fill the disk with logs. The queues then move to memory, and back when there is room.
    """

    def __init__(self, path: Path, note: Callable[[str], None] = lambda text: None) -> None:
        self.dropped: Counter[str] = Counter()
        self._path, self._note, self._lock, self._next_try = path, note, threading.Lock(), 0.0
        try:
            path.touch(0o600)
            self._database = self._disk = sqlite3.connect(path, check_same_thread=False)
            if self._database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise InputError(f"{path}: was written by a newer firstseen")
            self._database.executescript(_SCHEMA)
            self.waiting = Counter(
                dict(self._database.execute("SELECT queue, count(*) FROM items GROUP BY 1"))
            )
        except sqlite3.Error as error:
            raise InputError(f"{path}: cannot be opened: {error}") from None

    def put(self, queue: str, subject: str, body: bytes, priority: int = 0, replace: bool = False) -> None:
        """With `replace`, waiting items about the same subject give way to this one."""
        with self._lock:
            try:
                growth, dropped = self._change(lambda: self._insert(queue, subject, body, priority, replace))
            except sqlite3.Error:  # Nor may a disk that cannot even be read stop detection.
                growth, dropped = 0, 1
            self.waiting[queue] += growth
            self.dropped[queue] += dropped

    def _insert(self, queue: str, subject: str, body: bytes, priority: int, replace: bool) -> tuple[int, int]:
        execute, about = self._database.execute, "queue = ? AND subject = ?"
        growth = 1 - (
            execute(f"DELETE FROM items WHERE {about}", (queue, subject)).rowcount if replace else 0
        )
        execute(f"UPDATE items SET priority = max(priority, ?) WHERE {about}", (priority, queue, subject))
        execute("INSERT INTO items VALUES (NULL, ?, ?, ?, ?)", (queue, subject, priority, body))
        if excess := max(self.waiting[queue] + growth - MAX_ITEMS, 0):
            least = "SELECT id FROM items WHERE queue = ? ORDER BY priority, id LIMIT ?"
            execute(f"DELETE FROM items WHERE id IN ({least})", (queue, excess))
        return growth - excess, excess

    def peek(self, queue: str, limit: int = 1) -> list[Item]:
        query = "SELECT id, body FROM items WHERE queue = ? ORDER BY priority DESC, id LIMIT ?"
        with self._lock:
            if time.monotonic() >= self._next_try and not self._is_back_on_disk():
                self._next_try = time.monotonic() + RETRY_DISK_SECONDS
            return [Item(*row) for row in self._database.execute(query, (queue, limit))]

    def remove(self, queue: str, items: list[Item]) -> None:
        ids = [(item.id,) for item in items]
        with self._lock:
            removed = self._change(lambda: self._database.executemany("DELETE FROM items WHERE id = ?", ids))
            self.waiting[queue] -= removed.rowcount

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
            self._disk.backup(memory := sqlite3.connect(":memory:", check_same_thread=False))
            self._database, self._next_try = memory, time.monotonic() + RETRY_DISK_SECONDS
            self._note(f"{self._path}: {error}; alerts and incidents wait in memory until it can be written")
        return self._change(change)

    def _is_back_on_disk(self) -> bool:
        if self._database is not self._disk:
            try:
                self._database.backup(self._disk)
            except sqlite3.OperationalError:
                return False
            self._database.close()
            self._database = self._disk
        return True
