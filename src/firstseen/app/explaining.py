"""One target and time: its traffic by vector, what changed, and why each vector did or did not alert."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import numpy as np

from firstseen.app.scanning import Scanner
from firstseen.app.target_log import TargetLog
from firstseen.app.timelines import Focus, Timeline, timelines
from firstseen.cohorts.networks import NO_NETWORK, PrefixTable
from firstseen.detection import thresholds
from firstseen.detection.findings import SENTENCES, Reason
from firstseen.errors import InputError
from firstseen.flows.addresses import Network, network_text
from firstseen.flows.schema import CARRIER, ICMP, ICMP6, SECOND, FlowBatch
from firstseen.history.signature import Sample, Signature, find_signature
from firstseen.history.traits import traits_of
from firstseen.incidents.incident import Incident, to_datetime
from firstseen.incidents.reasons import signature_text
from firstseen.incidents.samples import by_packets, by_sender, senders_text
from firstseen.outputs.wording import clock
from firstseen.pipeline import run
from firstseen.sources.inputs import read_inputs
from firstseen.workspace.database import NotFoundError
from firstseen.workspace.incidents import IncidentFilter
from firstseen.workspace.observations import activity
from firstseen.workspace.packing import to_microseconds
from firstseen.workspace.recent import KEPT_HOURS
from firstseen.workspace.store import Store
from firstseen.workspace.vector_words import vector_words

MAX_VECTORS, MAX_INCIDENTS, TOP = 20, 20, 5
LOOK_BACK_SECONDS = 600
"""How much of the time before the one that was asked about is kept for comparison."""

_DECIDING_SECONDS = 20
"""The policy's reason is taken from the start of a rise, before history can have learned it."""
_WINDOWS_DESCRIBED = 4


@dataclass(frozen=True)
class VectorReport:
    vector: str
    """In the words that an exception and a lesson take."""
    protocol: int
    state: str
    port: int | None
    port_is_source: bool
    start: datetime
    end: datetime
    """The time in which it was near its height."""
    packets: int
    peak_pps: float
    peak_bps: float
    usual_pps: float | None
    top_sources: list[str]
    top_ports: list[int]
    packet_size: int | None
    changed: bool
    change: str
    """What changed, or nothing."""
    signature: Signature
    outcome: str
    """Why it did or did not become an incident."""
    incident: str | None
    attack: str | None
    timeline: Timeline = field(repr=False, compare=False)

    def summary(self) -> dict[str, Any]:
        values = {name: it for name, it in vars(self).items() if name != "timeline"}
        return values | {"start": self.start.isoformat(), "end": self.end.isoformat()}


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


def _flows(sampled: np.ndarray) -> np.ndarray:
    flows = sampled["sample"].ravel()
    return flows.compress(flows["sampling"] > 0)


def _signature(timeline: Timeline, incident: Incident | None) -> Signature:
    """The one that raised its incident, or else what sets it apart from its own earlier flows."""
    for vector in incident.vectors if incident else ():
        if vector.signature and timeline.vector.fits(vector):
            return vector.signature
    now, before = _flows(timeline.sampled_at_height[:_WINDOWS_DESCRIBED]), _flows(timeline.sampled_earlier)
    if not len(now) or len(before) < thresholds.MIN_PAST_FLOWS:
        return {}
    samples = (Sample(traits_of(flows), np.full(len(flows), 1 / len(flows))) for flows in (now, before))
    return find_signature(*samples, thresholds.SIGNATURE_OF_SURGE, thresholds.SIGNATURE_OF_PAST)


def _change(timeline: Timeline, start: datetime, signature: Signature) -> str:
    if not timeline.has_changed:
        return ""
    rates, size = timeline.pps, timeline.activity
    unit, before = "packets/s", timeline.earlier_pps or 0
    if timeline.earlier and size[timeline.high].sum() > 3 * rates[timeline.high].sum():
        rates, unit = size - rates, "open flows"
        before = float(rates[timeline.earlier].mean())
    level = f"{rates[timeline.high].mean():,.0f} {unit}"
    rise = f"it rose from {before:,.0f} to {level}" if before >= 0.5 else f"it appeared, at {level}"
    difference = f", and differs from before by {signature_text(signature)}" if signature else ""
    return f"at {start:%H:%M:%S} {rise}{difference}"


def _reason(timeline: Timeline) -> Reason:
    """The commonest alert, or with none the commonest reason as it rose. Busier seconds count for more."""
    loads = timeline.loads_in(timeline.high)
    alerts = loads.compress((loads["reason"] >= Reason.PACKET) & (loads["reason"] != Reason.CONTINUING))
    loads = (
        alerts if len(alerts) else loads.compress(loads["second"] < loads["second"].min() + _DECIDING_SECONDS)
    )
    votes = np.bincount(loads["reason"], activity(loads))
    if votes[Reason.SMALL + 1 :].any():  # Every rise begins too small to judge.
        votes[Reason.SMALL] = 0
    return Reason(int(votes.argmax()))


def _outcome(timeline: Timeline, incident: Incident | None, others: Sequence[Incident]) -> str:
    reason = _reason(timeline)
    if incident:
        why = SENTENCES[reason] if reason >= Reason.PACKET else "it is part of that attack"
        return f"incident {incident.id}, {incident.attack} at {incident.target}: {why}"
    if reason >= Reason.PACKET:
        where = f"it lies beside incident {others[0].id}" if others else "that did not last"
        return f"no incident of its own: {SENTENCES[reason]}, but {where}"
    return f"no incident: {SENTENCES[reason]}"


def _report(timeline: Timeline, incidents: Sequence[Incident]) -> VectorReport:
    focus, (protocol, state, port, port_is_source) = timeline.focus, timeline.vector
    bucket_seconds = focus.observations.bucket_seconds
    start = to_datetime(focus.times[timeline.high.start] * SECOND)
    end = to_datetime((focus.times[timeline.high.stop - 1] + bucket_seconds) * SECOND)
    meanwhile = [it for it in incidents if it.start <= end and it.end >= start]
    incident = next((it for it in meanwhile if any(map(timeline.vector.fits, it.vectors))), None)
    loads, signature = timeline.loads_in(slice(focus.first, len(focus.times))), _signature(timeline, incident)
    flows = _flows(timeline.sampled_at_height[:_WINDOWS_DESCRIBED])
    has_ports = len(flows) and protocol not in (ICMP, ICMP6)
    packets = float(timeline.pps[focus.first :].sum() * bucket_seconds)
    return VectorReport(
        vector=vector_words(timeline.vector),
        protocol=protocol or 0,
        state=state or "",
        port=port,
        port_is_source=port_is_source,
        start=start,
        end=end,
        packets=round(packets),
        peak_pps=_peak(timeline.pps[focus.first :], loads["peak_pps"]),
        peak_bps=_peak(timeline.bps[focus.first :], loads["peak_bps"]),
        usual_pps=None if timeline.usual_pps is None else round(timeline.usual_pps, 1),
        top_sources=senders_text(flows.take(by_sender(flows)[0][:TOP])) if len(flows) else [],
        top_ports=flows["dst_port"][by_packets(flows["dst_port"], flows)[0][:TOP]].tolist()
        if has_ports
        else [],
        packet_size=round(float(loads["bytes"].sum() / loads["packets"].sum())) if packets else None,
        changed=timeline.has_changed,
        change=_change(timeline, start, signature),
        signature=signature,
        outcome=_outcome(timeline, incident, meanwhile),
        incident=incident.id if incident else None,
        attack=incident.attack if incident else None,
        timeline=timeline,
    )


def _peak(bucket_means: np.ndarray, cohort_peaks: np.ndarray) -> float:
    """Both are rates that were really reached. Adding up the peaks of cohorts would not give one."""
    return round(float(max(bucket_means.max(), cohort_peaks.max())), 1)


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
    vectors = [_report(timeline, incidents) for timeline in found]
    usual = [vector.usual_pps for vector in vectors if vector.usual_pps is not None]
    return Explanation(
        target=network_text(target),
        start=to_datetime(int(rates[0, 0]) * SECOND),
        end=to_datetime((int(rates[-1, 0]) + focus.observations.bucket_seconds) * SECOND),
        peak_pps=_peak(rates[:, 1], loads["peak_pps"]),
        peak_bps=_peak(rates[:, 2], loads["peak_bps"]),
        usual_pps=round(sum(usual), 1) if usual else None,
        vectors=vectors,
        incidents=incidents,
        notes=[*([f"{others:,} smaller vectors are not shown"] if others else []), *notes],
        rates=rates,
    )


class _Received:
    """Counts all packets to the target, since vectors hold neither a trickle nor the replies to it."""

    def __init__(self, target: Network, since: int | None) -> None:
        self.sent_to_it = self.replies = 0.0
        self.first, self.last = np.inf, -np.inf
        """Of the whole input."""
        self._prefix, self._since = PrefixTable([(0, target, 0)]), since

    def counting(self, batches: Iterable[FlowBatch]) -> Iterator[FlowBatch]:
        for batch in batches:
            if len(flows := batch.flows):
                self.first, self.last = (
                    min(self.first, flows["start"].min()),
                    max(self.last, flows["end"].max()),
                )
                self.sent_to_it += self._count(flows, "dst", "src_packets")
                self.replies += self._count(flows, "src", "dst_packets")
            yield batch

    def _count(self, flows: np.ndarray, side: str, column: str) -> float:
        rows = np.flatnonzero(self._prefix.find(flows[f"{side}_high"], flows[f"{side}_low"]) != NO_NETWORK)
        wanted = flows["marks"][rows] & CARRIER == 0
        if self._since is not None:
            wanted &= flows["end"][rows] >= self._since
        return float(flows[column][rows[wanted]].astype(float) @ flows["sampling"][rows[wanted]])

    def describe(self, target: Network) -> str:
        """Why there is nothing to explain."""
        name, parts = network_text(target), []
        if self.sent_to_it:
            parts.append(f"{self.sent_to_it:,.0f} packets that are too few or too scattered to judge")
        if self.replies:
            parts.append(f"{self.replies:,.0f} packets in reply to its own requests")
        if parts:
            return f"in that time {name} received only {', and '.join(parts)}"
        if self.first > self.last:
            return "the input has no traffic in that time"
        span = " to ".join(clock(to_datetime(int(time))) for time in (self.first, self.last))
        return f"the input has no traffic to {name} in that time: what was read runs from {span} UTC"


def explain_inputs(scanner: Scanner, paths: Sequence[Path], target: Network) -> Explanation:
    """The input is read from its start whatever time is asked about, so that history is as in a scan."""
    since, scanner.reading.since = scanner.reading.since, None
    first_second = None if since is None else since // SECOND
    log = TargetLog(target, None if first_second is None else first_second - LOOK_BACK_SECONDS)
    pipeline, received = scanner.pipeline(), _Received(target, since)
    pipeline.observe(log.observe)
    incidents = [
        incident
        for incident in run(pipeline, received.counting(read_inputs(paths, scanner.reading)))
        if target.overlaps(ip_network(incident.target)) and to_microseconds(incident.end) >= (since or 0)
    ]
    focus, notes = Focus(log.observations(), first_second), []
    if log.cohorts_were_left_out:
        notes.append("the prefix has so many targets that the quietest are left out")
    if received.replies:
        notes.append(f"{received.replies:,.0f} more packets were replies to the target's own requests")
    if (explanation := _explain(target, focus, incidents, notes)) is None:
        raise InputError(received.describe(target))
    return explanation


def explain_recent(
    store: Store, target: Network, since: datetime | None, until: datetime | None
) -> Explanation:
    if since and until and since >= until:
        raise InputError(f"the time range is empty: {clock(since)} is not before {clock(until)}")
    first_second, end_second = (time and to_microseconds(time) // SECOND for time in (since, until))
    observations = store.recent.of_target(
        target, first_second and first_second - LOOK_BACK_SECONDS, end_second
    )
    focus, incidents = Focus(observations, first_second), []
    if focus.first < len(focus.times):
        where = IncidentFilter(to_datetime(focus.times[focus.first] * SECOND), until, str(target))
        incidents = [store.incidents.get(it["id"]) for it in store.incidents.page(where, MAX_INCIDENTS)]
    if (explanation := _explain(target, focus, incidents, [])) is None:
        raise NotFoundError(
            f"no traffic to {network_text(target)} is kept for that time: "
            f"a watch keeps its busiest and its surging targets for {KEPT_HOURS} hours"
        )
    return explanation
