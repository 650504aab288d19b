"""What an analyst is told of one vector at a target."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import numpy as np

from firstseen.app.timelines import Timeline
from firstseen.detection import thresholds
from firstseen.detection.findings import SENTENCES, Reason
from firstseen.flows.schema import ICMP, ICMP6, SECOND
from firstseen.flows.state import STATE_NAMES, State
from firstseen.history.signature import Sample, Signature, find_signature
from firstseen.history.traits import traits_of
from firstseen.incidents.incident import Incident, to_datetime
from firstseen.incidents.reasons import signature_text
from firstseen.incidents.samples import by_packets, by_sender, senders_text
from firstseen.workspace.observations import activity
from firstseen.workspace.vector_words import vector_words

TOP = 5

_DECIDING_SECONDS = 5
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
    surge, past = (Sample(traits_of(it), np.full(len(it), 1 / len(it))) for it in (now, before))
    return find_signature(surge, past, *thresholds.SIGNATURE_SHARES[0])


def _change(timeline: Timeline, start: datetime, signature: Signature) -> str:
    if not timeline.has_changed:
        return ""
    rates, unit, before = timeline.pps, "packets/s", timeline.earlier_pps or 0
    is_idle = timeline.activity[timeline.high].sum() > 3 * rates[timeline.high].sum()
    if is_idle and (timeline.earlier or not before):  # History's usual load is in packets.
        rates, unit = timeline.activity - rates, "open flows"
        before = float(rates[timeline.earlier].mean()) if timeline.earlier else 0
    level = f"{rates[timeline.high].mean():,.0f} {unit}"
    if before < 0.5:
        return f"at {start:%H:%M:%S} it appeared, with {level}"
    difference = f", and differs from before by {signature_text(signature)}" if signature else ""
    return f"at {start:%H:%M:%S} it rose from {before:,.0f} to {level}{difference}"


def _reason(timeline: Timeline) -> Reason:
    """The commonest alert, or with none the commonest reason as it rose. Busier seconds count for more."""
    loads = timeline.loads_in(timeline.high)
    alerts = loads.compress((loads["reason"] >= Reason.PACKET) & (loads["reason"] != Reason.CONTINUING))
    loads = timeline.loads_in(slice(timeline.deciding, timeline.high.stop))
    loads = loads.compress(loads["second"] < loads["second"].min() + _DECIDING_SECONDS)
    loads = alerts if len(alerts) else loads
    votes = np.bincount(loads["reason"], activity(loads))
    if votes[Reason.SMALL + 1 :].any():  # Every rise begins too small to judge.
        votes[Reason.SMALL] = 0
    return Reason(int(votes.argmax()))


def _why_not_judged(timeline: Timeline) -> str:
    is_answered = timeline.vector.state == STATE_NAMES[State.ESTABLISHED]
    model = "the model judges answered flows only of kinds that it was taught"
    if not is_answered:
        model = "it is too small for the model to judge"
    history = "history had no past to compare it with"
    if timeline.usual_pps is not None:
        history = "it is under the least load that history raises"
    return f"{model}, and {history}"


def _outcome(timeline: Timeline, own: Sequence[Incident], meanwhile: Sequence[Incident]) -> str:
    reason = _reason(timeline)
    if own:
        why = SENTENCES[reason] if reason >= Reason.PACKET else "it is part of that attack"
        more = f", and {len(own) - 1:,} more" if len(own) > 1 else ""
        return f"incident {own[0].id}, {own[0].attack} at {own[0].target}{more}: {why}"
    if reason >= Reason.PACKET:
        where = f"it lies beside incident {meanwhile[0].id}" if meanwhile else "that did not last"
        return f"no incident of its own: {SENTENCES[reason]}, but {where}"
    return f"no incident: {_why_not_judged(timeline) if reason == Reason.SMALL else SENTENCES[reason]}"


def _is_part_of(timeline: Timeline, incident: Incident) -> bool:
    """What is thin at each address shows its port only in the wider prefix that has the incident."""
    protocol, state, port, _ = timeline.vector
    is_wide = "/" in incident.target and port is None
    return any(
        timeline.vector.fits(it) or (is_wide and (it.protocol, it.state) == (protocol, state))
        for it in incident.vectors
    )


def report_on(timeline: Timeline, incidents: Sequence[Incident]) -> VectorReport:
    focus, (protocol, state, port, port_is_source) = timeline.focus, timeline.vector
    bucket_seconds = focus.observations.bucket_seconds
    start = to_datetime(focus.times[timeline.high.start] * SECOND)
    end = to_datetime((focus.times[timeline.high.stop - 1] + bucket_seconds) * SECOND)
    meanwhile = [it for it in incidents if it.start <= end and it.end >= start]
    own = sorted((it for it in meanwhile if _is_part_of(timeline, it)), key=lambda it: -it.packets)
    incident = own[0] if own else None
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
        peak_pps=peak_rate(timeline.pps[focus.first :], loads["peak_pps"]),
        peak_bps=peak_rate(timeline.bps[focus.first :], loads["peak_bps"]),
        usual_pps=None if timeline.usual_pps is None else round(timeline.usual_pps, 1),
        top_sources=senders_text(flows.take(by_sender(flows)[0][:TOP])) if len(flows) else [],
        top_ports=flows["dst_port"][by_packets(flows["dst_port"], flows)[0][:TOP]].tolist()
        if has_ports
        else [],
        packet_size=round(float(loads["bytes"].sum() / loads["packets"].sum())) if packets else None,
        changed=timeline.has_changed,
        change=_change(timeline, start, signature),
        signature=signature,
        outcome=_outcome(timeline, own, meanwhile),
        incident=incident.id if incident else None,
        attack=incident.attack if incident else None,
        timeline=timeline,
    )


def peak_rate(bucket_means: np.ndarray, cohort_peaks: np.ndarray) -> float:
    """Both are rates that were really reached. Adding up the peaks of cohorts would not give one."""
    return round(float(max(bucket_means.max(), cohort_peaks.max())), 1)
