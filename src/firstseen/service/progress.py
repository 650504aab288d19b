"""How far the sources of a watch have got, and which places in their logs are safe to remember."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from firstseen.service.live.source import Delivery, Source

BOOKMARK_SECONDS = 1


class _Waiting(NamedTuple):
    newest: int
    made: float
    save: Callable[[], None]


class Progress:
    def __init__(self, sources: list[Source]) -> None:
        self.running = set(sources)
        self.time: int | None = None
        """No source that is at work expects a record from before this."""
        self._complete: dict[Source, int] = {}
        self._resting: set[Source] = set()
        self._newest = dict.fromkeys(sources, 0)
        self._bookmarks: dict[Source, deque[_Waiting]] = {source: deque() for source in sources}

    def take(self, delivery: Delivery) -> None:
        source, batch = delivery.source, delivery.batch
        if len(batch.flows):
            self._resting.discard(source)
            self._newest[source] = int(batch.flows["end"][-1])
        if batch.complete_until is not None:
            self._complete[source] = batch.complete_until
        if delivery.resting or delivery.ended:
            self._resting.add(source)
        if delivery.ended:
            self.running.discard(source)
        if delivery.bookmark:
            self._add_bookmark(source, delivery.bookmark)
        working = [time for source, time in self._complete.items() if source not in self._resting]
        self.time = min(working) if working else max(self._complete.values(), default=None)

    def _add_bookmark(self, source: Source, save: Callable[[], None]) -> None:
        waiting, made = self._bookmarks[source], time.monotonic()
        if waiting and made < waiting[-1].made + BOOKMARK_SECONDS:
            made = waiting.pop().made
        waiting.append(_Waiting(self._newest[source], made, save))

    def save_bookmarks(self, finished: bool = False) -> None:
        """Rows that have not been judged are read again after a crash."""
        for waiting in self._bookmarks.values():
            safe = None
            while waiting and (finished or waiting[0].newest < (self.time or 0)):
                safe = waiting.popleft()
            if safe:
                safe.save()
