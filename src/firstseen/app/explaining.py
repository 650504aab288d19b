"""One target and time: its traffic by vector, what changed, and why each vector did or did not alert."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import numpy as np

from firstseen.app.received import Received
from firstseen.app.scanning import Scanner
from firstseen.app.target_log import TargetLog
from firstseen.app.timelines import Focus, at_one_scope, timelines
from firstseen.app.vector_reports import VectorReport, peak_rate, report_on
from firstseen.errors import InputError
from firstseen.flows.addresses import Network, network_text
from firstseen.flows.schema import SECOND
from firstseen.incidents.incident import Incident, to_datetime
from firstseen.outputs.wording import clock
from firstseen.pipeline import run
from firstseen.sources.inputs import read_inputs
from firstseen.workspace.database import NotFoundError
from firstseen.workspace.incidents import IncidentFilter
from firstseen.workspace.packing import to_microseconds
from firstseen.workspace.recent import KEPT_HOURS, RecentStore
from firstseen.workspace.store import Store

MAX_VECTORS, MAX_INCIDENTS = 20, 20
LOOK_BACK_SECONDS = 600
"""How much of the time before the one that was asked about is kept for comparison."""


@dataclass(frozen=True)
class Explanation:
    target: str
    start: datetime
    end: datetime
    peak_pps: float
    peak_bps: float
    usual_pps: float | None
    vectors: list[VectorReport]
    """The busiest, largest first."""
    incidents: list[Incident]
    notes: list[str]
    """What the vectors leave out."""
    rates: np.ndarray = field(repr=False, compare=False)
    """float64, (n, 3): seconds since 1970, packets/s and bits/s."""

    def summary(self) -> dict[str, Any]:
        """The fields of `--format json`."""
        values = {name: it for name, it in vars(self).items() if name != "rates"}
        return values | {
            "start": self.start.isoformat(),
            "end": self.end.isoformat(),
            "vectors": [vector.summary() for vector in self.vectors],
            "incidents": [incident.summary() for incident in self.incidents],
        }


def _explain(
    target: Network, focus: Focus, incidents: list[Incident], notes: list[str]
) -> Explanation | None:
    found, others = timelines(focus, MAX_VECTORS)
    if not found:
        return None
    loads = focus.observations.loads
    loads = loads.compress(focus.buckets(loads) >= focus.first)
    buckets = focus.buckets(loads)
    span = slice(buckets.min(), buckets.max() + 1)
    rates = np.column_stack(
        [focus.times, focus.rates(loads, loads["packets"]), focus.rates(loads, 8 * loads["bytes"])]
    )[span]
    vectors = [report_on(timeline, incidents) for timeline in found]
    usual = [vector.usual_pps for vector in vectors if vector.usual_pps is not None]
    return Explanation(
        target=network_text(target),
        start=to_datetime(int(rates[0, 0]) * SECOND),
        end=to_datetime((int(rates[-1, 0]) + focus.observations.bucket_seconds) * SECOND),
        peak_pps=peak_rate(rates[:, 1], loads["peak_pps"]),
        peak_bps=peak_rate(rates[:, 2], loads["peak_bps"]),
        usual_pps=round(sum(usual), 1) if usual else None,
        vectors=vectors,
        incidents=incidents,
        notes=[*([f"{others:,} smaller vectors are not shown"] if others else []), *notes],
        rates=rates,
    )


def _looking_back(first_second: int | None) -> int | None:
    return None if first_second is None else first_second - LOOK_BACK_SECONDS


def explain_inputs(scanner: Scanner, paths: Sequence[Path], target: Network) -> Explanation:
    """The input is read from its start whatever time is asked about, so that history is as in a scan."""
    since, scanner.reading.since = scanner.reading.since, None
    first_second = None if since is None else since // SECOND
    log = TargetLog(target, _looking_back(first_second))
    pipeline, received = scanner.pipeline(), Received(target, since)
    pipeline.observe(log.observe)
    incidents = [
        incident
        for incident in run(pipeline, received.counting(read_inputs(paths, scanner.reading)))
        if target.overlaps(ip_network(incident.target)) and to_microseconds(incident.end) >= (since or 0)
    ]
    focus, notes = Focus(at_one_scope(log.observations()), first_second), []
    if log.cohorts_were_left_out:
        notes.append("the prefix has so many targets that the quietest are left out")
    if received.replies:
        notes.append(f"{received.replies:,.0f} more packets were replies to the target's own requests")
    if (explanation := _explain(target, focus, incidents, notes)) is None:
        raise InputError(received.describe(target))
    return explanation


def explain_recent(
    store: Store, recent: RecentStore, target: Network, since: datetime | None, until: datetime | None
) -> Explanation:
    if since and until and since >= until:
        raise InputError(f"the time range is empty: {clock(since)} is not before {clock(until)}")
    first_second, end_second = (to_microseconds(time) // SECOND if time else None for time in (since, until))
    observations = recent.of_target(target, _looking_back(first_second), end_second)
    focus, incidents = Focus(at_one_scope(observations), first_second), []
    if focus.first < len(focus.times):
        where = IncidentFilter(to_datetime(focus.times[focus.first] * SECOND), until, str(target))
        incidents = [store.incidents.get(it["id"]) for it in store.incidents.page(where, MAX_INCIDENTS)]
    if (explanation := _explain(target, focus, incidents, [])) is None:
        raise NotFoundError(
            f"no traffic to {network_text(target)} is kept for that time: "
            f"a watch keeps its busiest and its surging targets for {KEPT_HOURS} hours"
        )
    return explanation
