"""Carries one channel's alerts from the spool, on its own thread, so that detection never waits."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable

from firstseen.incidents.incident import SEVERITIES
from firstseen.service.alerts.channels import Sender, UndeliveredError
from firstseen.service.events import Event
from firstseen.service.health import QueueHealth
from firstseen.service.spool import Item, Spool

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.5, 60
PARTING_SECONDS = 3
"""How long a stopping watch goes on sending. The rest waits in the spool for the next start."""


class Courier:
    def __init__(self, sender: Sender, spool: Spool, note: Callable[[str], None]) -> None:
        self.name, self.sent, self.failures = sender.name, 0, 0
        self._sender, self._spool, self._note = sender, spool, note
        self._recent: deque[float] = deque(maxlen=sender.settings.max_per_minute)
        self._pause = 0.0
        self._posted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=self.name, daemon=True)
        self._thread.start()

    def post(self, event: Event) -> None:
        level = SEVERITIES.index(event.severity)
        if level >= SEVERITIES.index(self._sender.settings.min_severity):
            self._spool.put(self.name, event.subject, self._sender.encode(event), priority=level)
            self._posted.set()

    def health(self) -> QueueHealth:
        waiting, dropped = self._spool.waiting[self.name], self._spool.dropped[self.name]
        return QueueHealth(
            name=self.name, waiting=waiting, dropped=dropped, sent=self.sent, failures=self.failures
        )

    def stop(self) -> None:
        self._stopping.set()
        self._posted.set()
        self._thread.join(PARTING_SECONDS)
        if waiting := self._spool.waiting[self.name]:
            self._note(f"{self.name}: {waiting:,} alerts wait for the next start")

    def _run(self) -> None:
        while True:
            self._posted.clear()
            last_round = self._stopping.is_set()
            try:
                pause = self._send_waiting()
            except sqlite3.Error:  # The disk has failed, or the watch has stopped waiting for this thread.
                pause = LONGEST_RETRY_SECONDS
            if last_round:
                return
            if pause:
                self._stopping.wait(pause)
            elif not self._stopping.is_set():
                self._posted.wait()

    def _send_waiting(self) -> float:
        """Returns how long to wait before the next try, or 0 once the queue is empty."""
        while items := self._spool.peek(self.name):
            if (
                len(self._recent) == self._recent.maxlen
                and (wait := self._recent[0] + 60 - time.monotonic()) > 0
            ):
                return wait
            if not self._deliver(items[0]):
                return self._pause
            self._recent.append(time.monotonic())
            self._spool.remove(self.name, items)
        return 0

    def _deliver(self, item: Item) -> bool:
        """Whether the item is done with."""
        try:
            self._sender.send(item.body)
        except UndeliveredError as error:
            self.failures += 1
            if not error.retry:
                self._spool.dropped[self.name] += 1
                self._note(f"{self.name}: an alert was refused ({error}) and is dropped")
                return True
            if not self._pause:
                self._note(f"{self.name}: cannot deliver ({error}); alerts are kept and tried again")
            self._pause = min(max(2 * self._pause, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS)
            return False
        if self._pause:
            self._note(f"{self.name}: delivering again")
        self._pause = 0
        self.sent += 1
        return True
