"""Is it an attack? Compares a window's flows with those that its target usually receives."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstseen.cohorts.schema import ANY_PORT, NEW_FLOWS, OPEN_FLOWS, PACKETS, SOURCE_PORT, split_port
from firstseen.cohorts.scopes import Scope
from firstseen.cohorts.services import is_icmp_error
from firstseen.cohorts.sketches import packet_weights
from firstseen.cohorts.windows import Windows
from firstseen.detection import thresholds, wanted
from firstseen.detection.findings import Reason
from firstseen.flows.schema import FIN, FLOW, NO_PORTS, NO_SIZES, RST, TCP
from firstseen.flows.state import State
from firstseen.history import traits as trait
from firstseen.history.sensor import Comparison, SensorHistory, ServicePast
from firstseen.history.signature import Sample, Signature, find_signature, matching, matching_traits
from firstseen.history.table import ENTRY
from firstseen.history.traits import traits_of

_ANSWERED = (State.ESTABLISHED, State.CHATTY)
_IDLE = (State.EMPTY, State.HELD)
_UNREACHED = (State.HALF_OPEN, State.UNANSWERED, State.BARE)
_SMALLEST_AMPLIFIED = 300
_SMALLEST_CLIENT_SYN = 48
"""Every common system sends TCP options in its SYNs."""


@dataclass(frozen=True)
class Timeline:
    """One sensor's windows in order of time, beside their past."""

    windows: Windows
    rows: np.ndarray
    """Which of `windows` are this sensor's. The entries and their past are in this order."""
    entries: np.ndarray
    past: Comparison
    history: SensorHistory

    @cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray]:
        return self.entries["second"].copy(), self.entries["low"] ^ self.entries["high"]

    def of_same_service(self, at: int, by_port: bool) -> np.ndarray:
        """The places of the same second, target and service, in every state. This one is among them."""
        (seconds, targets), entry = self._columns, self.entries[at]
        first, end = seconds.searchsorted([entry["second"], entry["second"] + 1])
        places = first + np.flatnonzero(targets[first:end] == targets[at])
        others = self.entries.take(places)
        alike = (others["scope"] == entry["scope"]) & (others["protocol"] == entry["protocol"])
        return places[alike & (others["port"] == entry["port"])] if by_port else places[alike]


class Examination:
    """The questions that can be asked of one window. Each looks at its flows only when it is asked."""

    def __init__(self, timeline: Timeline, at: int) -> None:
        self._timeline, self._at = timeline, at

    @cached_property
    def _row(self) -> int:
        return int(self._timeline.rows[self._at])

    @cached_property
    def _window(self) -> np.void:
        return self._timeline.windows.windows[self._row]

    @cached_property
    def _load(self) -> np.ndarray:
        return self._timeline.windows.loads[self._row]

    def _flows(self, row: int, by_packets: bool) -> tuple[np.ndarray, np.ndarray]:
        return self._timeline.windows.latest_flows(row, thresholds.SURGE_SAMPLE_FLOWS, by_packets)

    @cached_property
    def _past(self) -> ServicePast:
        return self._timeline.history.service_past(
            self._timeline.entries[self._at], thresholds.MIN_PAST_FLOWS
        )

    @cached_property
    def _traffic(self) -> wanted.Traffic:
        flows, shares = self._flows(self._row, by_packets=True)
        unsampled = flows["sampling"].max() == 1
        visible = unsampled and (self._window["target_sent"] > 0 or _answered_share(self._past.sample) > 0)
        return wanted.Traffic(self._window, self._load[PACKETS], flows, shares, bool(visible))

    def is_asked_for(self) -> bool:
        is_background = self._window["scope"] != Scope.ADDRESS and not self.stands_out()
        return is_background or wanted.is_asked_for(self._traffic)

    def stands_out(self) -> bool:
        """A prefix adds up a great deal of every kind. What is most of it and all alike is not healthy, and
        neither are large answers from one port."""
        window = self._window
        size = window["bytes"] / max(window["packets"], 1)
        if window["port"] >= SOURCE_PORT and size >= _SMALLEST_AMPLIFIED:
            return True
        if 2 * window["packets"] <= window["target_packets"]:
            return False
        traffic = self._traffic
        alike = traffic.mostly(np.abs(traffic.sizes - size) <= 0.2 * size) or size >= 2 * _SMALLEST_AMPLIFIED
        return bool(alike or traffic.replies_visible)

    def is_group_stream(self) -> bool:
        target = self._window["target_high"], self._window["target_low"]
        # A broadcast is never answered and never routed, so only its rate can speak against it.
        if wanted.is_link_broadcast(*target):
            return True
        return wanted.is_multicast(*target) and wanted.is_transfer(self._traffic)

    def is_sampled_transfer(self) -> bool:
        is_sampled = self._window["observed"] < self._window["packets"]
        return bool(is_sampled) and wanted.is_sampled_transfer(self._traffic)

    def is_midstream(self) -> bool:
        return self._window["state"] == State.STRAY_ACK and wanted.is_asked_for(self._traffic)

    def each_sender_connects_once(self) -> bool:
        """Clients do so when they all come back to a server. A flood needs more connections of each
        sender."""
        window = self._window
        if (
            window["protocol"] != TCP
            or window["state"] not in _ANSWERED
            or window["packets"] > window["observed"]
        ):
            return False
        mostly_new = (
            4 * self._load[NEW_FLOWS] >= self._load[OPEN_FLOWS] or window["new_flows"] >= window["flows"]
        )
        return bool(mostly_new and self._senders_per(window["new_flows"]) >= 0.9)

    def is_spread(self) -> bool:
        flows, shares = self._traffic.flows, self._traffic.shares
        targets = np.unique(flows["dst_low"] ^ flows["dst_high"], return_inverse=True)[1]
        beyond_few = np.sort(np.bincount(targets, shares))[: -thresholds.FEW_TARGETS].sum()
        return bool(beyond_few >= thresholds.SPREAD_SHARE)

    def _senders_per(self, flows: float) -> float:
        return self._timeline.windows.count_senders(self._row) / max(flows, 1)

    def _is_a_server_refusing(self) -> bool:
        """A failed server's errors and resets go to all of its clients, and so to their prefixes."""
        window = self._window
        refusals = window["state"] == State.STRAY_REPLY or is_icmp_error(
            window["protocol"], window["state"], window["port"]
        )
        wide = window["scope"] != Scope.ADDRESS
        return bool(wide and refusals and self._senders_per(1) <= thresholds.FEW_TARGETS + 0.5)

    def _working_series(self) -> np.ndarray:
        """The service's series in other states that had traffic in the last two minutes."""
        window, series = self._window, self._past.series
        return series[(series["state"] != window["state"]) & (series["learned"] > window["second"] - 120)]

    def usual_flows_if_outage(self) -> float:
        """If this many failed flows could be the service's own clients retrying, how many it had. Else 0."""
        window = self._window
        was_served = self._past.by_port or window["port"] == ANY_PORT or window["state"] == State.HALF_OPEN
        if window["state"] not in _UNREACHED or window["port"] >= SOURCE_PORT or not was_served:
            return 0
        if window["state"] == State.HALF_OPEN and window["bytes"] < _SMALLEST_CLIENT_SYN * window["packets"]:
            return 0
        flows = float(self._working_series()["recent_flows"].sum())
        return flows if window["flows"] <= thresholds.SURGE * flows else 0

    def service_has_failed(self) -> bool:
        timeline = self._timeline
        others = timeline.of_same_service(self._at, self._past.by_port)
        others = timeline.rows[others[others != self._at]]
        now = timeline.windows.cells.cells["packets"][timeline.windows.ends[others] - 1].sum()
        before = self._working_series()["recent_packets"].sum()
        # A thin sample has empty seconds by chance.
        telling = before >= 3 * timeline.windows.cells.cells["sampling"][timeline.windows.ends[self._row] - 1]
        return bool(telling and now < thresholds.OUTAGE_ANSWERED_SHARE * before)

    def explain_surge(self) -> tuple[Reason, Signature]:
        if self._window["scope"] != Scope.ADDRESS and not self.is_spread():
            return Reason.FEW_TARGETS, {}
        if wanted.is_transfer(self._traffic):
            return Reason.TRANSFER, {}
        if self._is_a_server_refusing():
            return Reason.OUTAGE, {}
        if self._are_waiting_users():
            return Reason.CROWD, {}
        past = self._past.sample
        if len(past.shares) < thresholds.MIN_PAST_FLOWS:  # A new server, a failover, or a new vector.
            entry = self._timeline.entries[self._at]
            past = self._timeline.history.service_past(
                entry, thresholds.MIN_PAST_FLOWS, at_any_target=True
            ).sample
        if len(past.shares) < thresholds.MIN_PAST_FLOWS:
            return self._without_a_sample()
        measure = self._leading_measure()
        excess = self._excess(measure)
        own_flows, own_shares = self._flows(self._row, measure == PACKETS)
        signature = _state_signature(excess, past) or self._signature(excess, past)
        if not signature and measure != PACKETS:
            signature = self._signature_by_packets(excess, past)
        if signature:  # If it is not this cohort's, then this one has only grown with an attack beside it.
            is_ours = own_shares @ matching(signature, own_flows) >= 0.5
            is_attack = is_ours and not self._are_usual_flows(signature, excess, past)
            return (Reason.SIGNATURE, signature) if is_attack else (Reason.CROWD, {})
        answered_before = _answered_share(past)
        harmed = (
            answered_before > 0.5
            and _answered_share(excess) < thresholds.HARMFUL_ANSWER_DROP * answered_before
        )
        return (Reason.FEWER_ANSWERS if harmed and self._traffic.replies_visible else Reason.CROWD), {}

    def _are_usual_flows(self, signature: Signature, excess: Sample, past: Sample) -> bool:
        """Whether the flows that were always there have only become busier, as in a burst of logs."""
        if self._load[OPEN_FLOWS] > thresholds.HEADROOM * self._timeline.past.usual[self._at, OPEN_FLOWS]:
            return False
        known = np.isin(excess.traits[:, trait.SENDER], past.traits[:, trait.SENDER])
        return bool(np.any(known & matching_traits(signature, excess.traits)))

    def _signature(self, excess: Sample, past: Sample) -> Signature:
        tries = (
            find_signature(excess, past, *it, self._unseen_traits()) for it in thresholds.SIGNATURE_SHARES
        )
        return next(filter(None, tries), {})

    def _signature_by_packets(self, excess: Sample, past: Sample) -> Signature:
        """Flows of one packet may be common in the past, and yet have been a sliver of its packets."""
        least_of_surge, most_of_past = thresholds.SIGNATURE_SHARES[0]
        signature = find_signature(
            excess, _by_packets(past), least_of_surge, most_of_past, self._unseen_traits()
        )
        weighted = _by_packets(excess)
        return (
            signature
            if weighted.shares @ matching_traits(signature, weighted.traits) >= least_of_surge
            else {}
        )

    def are_slow_visitors(self) -> bool:
        """Waiting users who are a small part of a service that has a past, and that still serves the
        others."""
        minor = self._window["packets"] < thresholds.MINOR_SHARE * self._window["target_packets"]
        return bool(minor and self._past.by_port and self._are_waiting_users())

    def _are_waiting_users(self) -> bool:
        """A slow server keeps each of its users waiting on a connection or two."""
        if self._window["state"] not in _IDLE:
            return False
        flows, shares = self._flows(self._row, by_packets=False)
        left = shares @ (flows["src_flags"] & (FIN | RST) != 0)
        return left < 0.5 and self._senders_per(self._window["flows"]) >= thresholds.SENDERS_PER_IDLE_FLOW

    def _without_a_sample(self) -> tuple[Reason, Signature]:
        """The service itself is then the signature, unless this is how a new server would begin."""
        has_been_used = len(self._past.series) > 0
        if (has_been_used or not self._past.target_is_known) and wanted.is_asked_for(self._traffic):
            return Reason.NEW_SERVICE, {}
        port, is_source = split_port(self._window["port"])
        if self._window["port"] == ANY_PORT or self._window["state"] == State.ICMP:
            return Reason.SIGNATURE, {"state": [int(self._window["state"])]}
        return Reason.SIGNATURE, {"src_port" if is_source else "dst_port": [port or 0] * 2}

    def _leading_measure(self) -> int:
        """A surge of flows is sampled by flow. One of packets alone may hide in a few heavy flows."""
        growth = self._load / np.maximum(self._timeline.past.usual[self._at], 1)
        by_flows = max(growth[NEW_FLOWS], growth[OPEN_FLOWS])
        return OPEN_FLOWS if by_flows >= min(growth[PACKETS] / 2, thresholds.SURGE) else PACKETS

    def _excess(self, measure: int) -> Sample:
        """The service's excess in all its states. A crowd brings more failures too, in the usual
        proportion."""
        timeline = self._timeline
        places = timeline.of_same_service(self._at, self._past.by_port or not len(self._past.series))
        rows = timeline.rows[places]
        excess = np.maximum(timeline.windows.loads[rows, measure] - timeline.past.usual[places, measure], 0)
        excess[rows == self._row] += 1e-9
        parts = [
            (*self._flows(row, measure == PACKETS), share)
            for row, share in zip(rows, excess / excess.sum(), strict=True)
            if share > 0
        ]
        traits = np.concatenate([traits_of(flows) for flows, _, _ in parts])
        return Sample(traits, np.concatenate([shares * share for _, shares, share in parts]))

    def _unseen_traits(self) -> list[str]:
        marks = np.bitwise_or.reduce(self._traffic.flows["marks"])
        absent = {NO_PORTS: ["src_port", "dst_port"], NO_SIZES: ["packet_size", "packet_rate"]}
        return [name for mark, names in absent.items() if marks & mark for name in names]


def _by_packets(sample: Sample) -> Sample:
    """The heaviest tenth is capped, so that one flow which happens to be in the sample does not decide."""
    rates = np.maximum(sample.traits[:, trait.PACKET_RATE], 1)
    weights = sample.shares * np.minimum(rates, np.quantile(rates, 0.9))
    return Sample(sample.traits, weights / weights.sum())


def compile_ahead() -> None:
    """Compiles the loops that only a surge over a past reaches, so that the first real one need not wait."""
    history, flows = SensorHistory(), np.zeros(1, FLOW)
    entries = np.zeros(1, ENTRY)
    list(history.follow(entries, np.zeros(1, bool))[1])
    history.look_up(entries)
    history.reserve(len(history.table.series))
    history.service_past(entries[0], 0)
    for _ in range(2):  # Compiled code tells read-only arrays from others.
        traits_of(flows)
        packet_weights(flows, False)
        flows.flags.writeable = False


def _answered_share(sample: Sample) -> float:
    return float(sample.shares @ (sample.traits[:, trait.REPLY_PERCENT] > 0))


def _state_signature(excess: Sample, past: Sample) -> Signature:
    """Nearly all of the excess is in one state of failure that was a small part of the past."""
    shares = np.bincount(excess.traits[:, trait.STATE], excess.shares)
    state = int(shares.argmax())
    before = past.shares @ (past.traits[:, trait.STATE] == state)
    fits = shares[state] >= thresholds.STATE_OF_SURGE and before < thresholds.STATE_OF_PAST
    return {"state": [state]} if fits and state not in _ANSWERED else {}
