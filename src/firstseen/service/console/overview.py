"""The overview's charts: traffic and incidents over a stretch of time."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sqlalchemy import func, select

from firstseen.flows.schema import SECOND
from firstseen.incidents.incident import SEVERITIES
from firstseen.outputs.pages import rate_chart
from firstseen.workspace.database import Database
from firstseen.workspace.tables import incidents
from firstseen.workspace.watches import TRAFFIC_STEP, WatchStore

Span = Literal["15m", "1h", "24h", "7d", "90d"]
SPAN_SECONDS: dict[Span, int] = {"15m": 900, "1h": 3600, "24h": 86_400, "7d": 7 * 86_400, "90d": 90 * 86_400}
BARS, POINTS = 30, 180


@dataclass(frozen=True)
class Stretch:
    """Whole steps, so that the charts keep still from one refresh to the next."""

    since: int
    step: int
    count: int

    @staticmethod
    def ending(until: int, span: Span, count: int, unit: int = SECOND) -> "Stretch":
        step = max(SPAN_SECONDS[span] * SECOND // count // unit, 1) * unit
        count = SPAN_SECONDS[span] * SECOND // step
        return Stretch((until // step + 1 - count) * step, step, count)

    @property
    def until(self) -> int:
        return self.since + self.count * self.step

    def times(self) -> np.ndarray:
        return np.arange(self.since, self.until, self.step)


def latest_start(database: Database) -> int | None:
    with database.read() as connection:
        return connection.scalar(select(func.max(incidents.c.start)))


def incident_chart(database: Database, until: int, span: Span) -> dict[str, Any] | None:
    stretch = Stretch.ending(until, span, BARS)
    bar = ((incidents.c.start - stretch.since) // stretch.step).label("bar")
    at_most = [
        func.count().filter(incidents.c.severity <= level) for level in reversed(range(len(SEVERITIES)))
    ]
    query = (
        select(bar, *at_most)
        .where(incidents.c.start.between(stretch.since, stretch.until - 1))
        .group_by("bar")
    )
    totals = np.zeros((stretch.count, len(SEVERITIES)), int)
    with database.read() as connection:
        for number, *counts in connection.execute(query):
            totals[number] = counts
    return (
        {"kind": "bars", "data": [(stretch.times() // SECOND).tolist(), *totals.T.tolist()]}
        if totals.any()
        else None
    )


def traffic_chart(database: Database, now: int, span: Span) -> dict[str, Any] | None:
    stretch = Stretch.ending(now, span, POINTS, TRAFFIC_STEP)
    volumes = WatchStore(database).volumes(stretch.since, stretch.until, stretch.step)
    if not volumes:
        return None
    times = stretch.times()
    amounts = np.array([volumes.get(time, (0, 0)) for time in times.tolist()], float) * (1, 8)
    amounts[times < min(volumes)] = np.nan
    # The last step is still filling, and its rate would read too low.
    if len(volumes) > 1:
        amounts[-1] = np.nan
    seconds = np.clip(now - times, SECOND, stretch.step) / SECOND
    return rate_chart(np.column_stack([times // SECOND, amounts / seconds[:, None]]))
