"""A watch's queues on its own disk. They outlast a restart, and need no database server."""

import sqlite3
import threading
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from firstseen.errors import InputError

FORMAT_VERSION = 1
MAX_ITEMS = 10_000
"""In each queue. Past this, the oldest of the lowest priority are dropped and counted."""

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
    """Items leave by priority, and those about one subject in the order that they came."""

    def __init__(self, path: Path) -> None:
        self.dropped: Counter[str] = Counter()
        self._lock = threading.Lock()
        try:
            path.touch(0o600)
            self._database = sqlite3.connect(path, check_same_thread=False)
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
                with self._database:
                    growth, dropped = self._insert(queue, subject, body, priority, replace)
            except sqlite3.OperationalError:  # A full disk must not stop detection.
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
            return [Item(*row) for row in self._database.execute(query, (queue, limit))]

    def remove(self, queue: str, items: list[Item]) -> None:
        with self._lock:
            with self._database:
                removed = self._database.executemany(
                    "DELETE FROM items WHERE id = ?", [(i.id,) for i in items]
                )
            self.waiting[queue] -= removed.rowcount

    def close(self) -> None:
        with self._lock:
            self._database.close()
