"""How a watch is doing: what it reports to the workspace, and what the console and the metrics show."""

from typing import Literal

from pydantic import BaseModel

from firstseen.flows.schema import SECOND

HEARTBEAT_SECONDS = 2
LOST_AFTER = 30 * SECOND
"""A watch that has not reported for this long was killed, or cannot reach the database."""


class SensorHealth(BaseModel):
    """One interface, exporter or log. Times are microseconds since 1970, on the wall clock."""

    name: str
    label: str
    """As incidents name it: with the watch's name before it, where watches share a workspace."""
    source: str
    last_record: int
    """When it was last heard from, or when the watch started."""
    records: int = 0
    packets: int = 0
    bytes: int = 0
    sampling: int = 1
    sequence_gaps: int = 0
    silent: bool = False


class SourceHealth(BaseModel):
    name: str
    read: int
    """Packets, rows or flow records."""
    keep_one_in: int
    """Above 1 under overload."""
    dropped: dict[str, int]


class QueueHealth(BaseModel):
    name: str
    waiting: int
    dropped: int
    sent: int
    failures: int


class WatchHealth(BaseModel):
    name: str
    reported: int
    running: bool
    model_version: int
    sensors: list[SensorHealth]
    sources: list[SourceHealth]
    queues: list[QueueHealth]
    dropped: dict[str, int]
    """By the pipeline."""
    judged: int
    unknown: int
    open_incidents: list[str]
    stale_incidents: list[str]

    def state(self, now: int) -> Literal["running", "stopped", "lost"]:
        if not self.running:
            return "stopped"
        return "lost" if now - self.reported > LOST_AFTER else "running"

    def stale(self, now: int) -> list[str]:
        return self.stale_incidents if self.state(now) == "running" else self.open_incidents
