"""Is a surge an attack? Compares its flows with those that its service usually receives."""

import numpy as np

from firstseen.cohorts.schema import NEW_FLOWS, OPEN_FLOWS, PACKETS, split_port
from firstseen.cohorts.scopes import Scope
from firstseen.cohorts.services import WEB_PORTS
from firstseen.detection import outages, prefixes, thresholds, wanted
from firstseen.detection.examination import MOSTLY, Traffic, answered_share
from firstseen.detection.findings import Reason
from firstseen.detection.states import CONVERSING, IDLE, SPLIT_BY_SAMPLING
from firstseen.flows.schema import NO_PORTS, NO_SIZES, TCP, UDP
from firstseen.flows.state import State
from firstseen.history import traits as trait
from firstseen.history.signature import Sample, Signature, find_signature, matching, matching_traits
from firstseen.history.traits import traits_of

MAX_REQUEST_SIZE = 900
"""In IP bytes. Larger packets carry bulk data."""
MIN_EQUAL_REQUESTS = 8
"""So many sampled requests of a crowd are not all of one size by chance."""
MIN_EXPECTED_REQUESTS, MAX_REQUESTS_PER_CONNECTION = 16, 1 / 3
"""A sample that should hold so many requests hardly ever holds under a third of them by chance."""
_SAMPLE_FLOWS_FOR_REQUESTS = 96
"""Only about a fifth of a connection's packets are requests, so more flows are read to find enough."""


def explain_surge(traffic: Traffic) -> tuple[Reason, Signature]:
    """What a surge is, and its signature if it is an attack that has one."""
    if traffic.scope != Scope.ADDRESS and not prefixes.is_spread(traffic):
        return Reason.FEW_TARGETS, {}
    main_part = _main_part(traffic)
    if wanted.is_transfer(main_part) and not _past_denies_transfer(main_part):
        return Reason.TRANSFER, {}
    if outages.is_a_server_refusing(traffic):
        return Reason.OUTAGE, {}
    if wanted.are_waiting_users(traffic):
        return Reason.CROWD, {}
    past = _without_idle_reports(_past_to_compare(traffic), traffic)
    if len(past.shares) < thresholds.MIN_PAST_FLOWS:
        return _explain_without_a_past(traffic)
    return _compare_with_past(traffic, past)


def _main_part(traffic: Traffic) -> Traffic:
    """The traffic that shows whether this is a transfer.

    Whether a sample shows a flow's answers is chance, so it splits one surge among these states. A lesser
    part may then look like a transfer though the whole is none, or the reverse.
    """
    if not traffic.is_sampled or traffic.state not in SPLIT_BY_SAMPLING:
        return traffic
    parts = [part for part in traffic.in_every_state() if part.state in SPLIT_BY_SAMPLING]
    return max((part for part in parts if part.port == traffic.port), key=Traffic.excess)


def _past_to_compare(traffic: Traffic) -> Sample:
    """A new server or a failover has no past of its own, so it gets that of the service at other targets."""
    if len(traffic.past.sample.shares) >= thresholds.MIN_PAST_FLOWS:
        return traffic.past.sample
    entry = traffic.sensor.entries[traffic.place]
    return traffic.sensor.history.service_past(entry, thresholds.MIN_PAST_FLOWS, at_any_target=True).sample


def _without_idle_reports(sample: Sample, traffic: Traffic) -> Sample:
    """Leaves out the reports of idle connections where they say nothing about this traffic.

    A sampling sensor misses the end of most connections, and goes on reporting some of them as idle. Those
    pile up for minutes, so they would make any crowd look unlike the past.
    """
    if not traffic.is_sampled or traffic.state in IDLE:
        return sample
    kept = ~np.isin(sample.traits[:, trait.STATE], IDLE) | (sample.traits[:, trait.PACKET_SIZE] > 0)
    return Sample(sample.traits[kept], sample.shares[kept] / max(sample.shares[kept].sum(), 1e-30))


def _explain_without_a_past(traffic: Traffic) -> tuple[Reason, Signature]:
    """The service itself is then the signature, unless this is how a new server would begin."""
    could_be_a_service = len(traffic.past.series) > 0 or not traffic.past.target_is_known
    if could_be_a_service and wanted.is_asked_for(traffic):
        return Reason.NEW_SERVICE, {}
    port, is_source = split_port(traffic.port)
    if port is None or traffic.state == State.ICMP:
        return Reason.SIGNATURE, {"state": [traffic.state]}
    return Reason.SIGNATURE, {"src_port" if is_source else "dst_port": [port, port]}


def _compare_with_past(traffic: Traffic, past: Sample) -> tuple[Reason, Signature]:
    measure = _leading_measure(traffic)
    excess = _without_idle_reports(_sample_of_excess(traffic, measure), traffic)
    unseen = _unseen_traits(traffic)
    signature = {} if "state" in unseen else _state_signature(excess, past)
    signature = signature or _signature(excess, past, unseen)
    if not signature and measure != PACKETS:
        signature = _signature_by_packets(excess, past, unseen)
    if signature:
        # If the signature is another state's, this cohort has only grown along with an attack beside it.
        flows, shares = traffic.newest_flows(by_packets=measure == PACKETS)
        is_this_cohorts = shares @ matching(signature, flows) >= 0.5
        if is_this_cohorts and not _are_usual_flows(traffic, signature, excess, past):
            return Reason.SIGNATURE, signature
        return Reason.CROWD, {}
    if _answers_have_halved(excess, past) and traffic.replies_visible:
        return Reason.FEWER_ANSWERS, {}
    if traffic.protocol == TCP and traffic.is_sampled:
        return _explain_sampled_connections(traffic, past), {}
    return Reason.CROWD, {}


def _leading_measure(traffic: Traffic) -> int:
    """A surge of flows is sampled by flow. A surge of packets alone may hide in a few heavy flows."""
    growth = traffic.load / np.maximum(traffic.usual, 1)
    growth_of_flows = max(growth[NEW_FLOWS], growth[OPEN_FLOWS])
    return OPEN_FLOWS if growth_of_flows >= min(growth[PACKETS] / 2, thresholds.SURGE) else PACKETS


def _sample_of_excess(traffic: Traffic, measure: int) -> Sample:
    """It covers all of the service's states, because a crowd brings more failures too, in proportion."""
    excesses = {part: part.excess(measure) for part in traffic.in_every_state()}
    excesses[traffic] += 1e-9  # The sample is never empty.
    traits, shares = [], []
    for part, excess in excesses.items():
        if excess > 0:
            flows, shares_of_part = part.newest_flows(by_packets=measure == PACKETS)
            traits.append(traits_of(flows))
            shares.append(shares_of_part * (excess / sum(excesses.values())))
    return Sample(np.concatenate(traits), np.concatenate(shares))


def _unseen_traits(traffic: Traffic) -> list[str]:
    """The traits that this sensor cannot show, and that no signature may use."""
    marks = np.bitwise_or.reduce(traffic.flows["marks"])
    traits_by_mark = {NO_PORTS: ["src_port", "dst_port"], NO_SIZES: ["packet_size", "packet_rate"]}
    unseen = [name for mark, names in traits_by_mark.items() if marks & mark for name in names]
    # A sample shows a flow's answers only after a while, so most new flows seem unanswered.
    target_answers = 2 * traffic.window["target_sent"] >= traffic.window["target_packets"]
    if traffic.protocol == UDP and traffic.is_sampled and target_answers:
        unseen += ["state", "reply_percent"]
    return unseen


def _state_signature(excess: Sample, past: Sample) -> Signature:
    """Nearly all of the excess is in one state of failure that was a small part of the past."""
    shares = np.bincount(excess.traits[:, trait.STATE], excess.shares)
    state = int(shares.argmax())
    share_before = past.shares @ (past.traits[:, trait.STATE] == state)
    fits = shares[state] >= thresholds.STATE_OF_SURGE and share_before < thresholds.STATE_OF_PAST
    return {"state": [state]} if fits and state not in CONVERSING else {}


def _signature(excess: Sample, past: Sample, unseen: list[str]) -> Signature:
    for least_of_surge, most_of_past in thresholds.SIGNATURE_SHARES:
        if signature := find_signature(excess, past, least_of_surge, most_of_past, unseen):
            return signature
    return {}


def _signature_by_packets(excess: Sample, past: Sample, unseen: list[str]) -> Signature:
    """Flows of one packet may be common in the past, and yet have carried very few of its packets."""
    least_of_surge, most_of_past = thresholds.SIGNATURE_SHARES[0]
    signature = find_signature(excess, _weighted_by_packets(past), least_of_surge, most_of_past, unseen)
    weighted = _weighted_by_packets(excess)
    holds_the_packets = weighted.shares @ matching_traits(signature, weighted.traits) >= least_of_surge
    return signature if holds_the_packets else {}


def _busy_flow_rate(sample: Sample) -> float:
    """Observed packets/s. It leaves out the heaviest tenth, so that one odd flow does not decide."""
    return max(float(np.quantile(sample.traits[:, trait.PACKET_RATE], 0.9)), 1)


def _weighted_by_packets(sample: Sample) -> Sample:
    weights = sample.shares * np.clip(sample.traits[:, trait.PACKET_RATE], 1.0, _busy_flow_rate(sample))
    return Sample(sample.traits, weights / weights.sum())


def _are_usual_flows(traffic: Traffic, signature: Signature, excess: Sample, past: Sample) -> bool:
    """Whether the flows that were always there have only become busier, as in a burst of logs."""
    if traffic.load[OPEN_FLOWS] > thresholds.SURGE * traffic.usual[OPEN_FLOWS]:
        return False
    from_known_senders = np.isin(excess.traits[:, trait.SENDER], past.traits[:, trait.SENDER])
    return bool(np.any(from_known_senders & matching_traits(signature, excess.traits)))


def _answers_have_halved(excess: Sample, past: Sample) -> bool:
    before = answered_share(past)
    return before > 0.5 and answered_share(excess) < thresholds.HARMFUL_ANSWER_DROP * before


def _is_request_sized(sizes: np.ndarray) -> np.ndarray:
    """For TCP: more than an acknowledgement, and less than bulk data."""
    return (sizes > wanted.MAX_ACKNOWLEDGEMENT_SIZE) & (sizes <= MAX_REQUEST_SIZE)


def _requests(traffic: Traffic) -> np.ndarray:
    """Which flows ask the target for something, as opposed to sending it data or acknowledging its data.

    Over TCP only the web counts, since one client of a file server or a database may well ask this much.
    """
    flows = traffic.flows
    if traffic.protocol == TCP:
        requests = traffic.to_ports(WEB_PORTS) & _is_request_sized(traffic.sizes)
    else:
        streams = traffic.to_ports(wanted.STREAM_PORTS) | traffic.from_ports(wanted.STREAM_PORTS)
        requests = ~streams & (traffic.sizes <= MAX_REQUEST_SIZE) & (traffic.protocol == UDP)
    if traffic.replies_visible:
        requests &= flows["dst_bytes"] >= flows["src_bytes"]
    return requests


def _past_denies_transfer(traffic: Traffic) -> bool:
    """Whether the target's past shows that what looks like a transfer is none."""
    return _is_for_a_service_never_offered(traffic) or _are_a_few_clients_flooding(traffic)


def _is_for_a_service_never_offered(traffic: Traffic) -> bool:
    """Unanswered QUIC, or many tunnels, at a busy target that has never received any of that protocol.

    Browsers switch to QUIC wherever it is offered, and tunnels are set up one by one.
    """
    window = traffic.window
    to_quic_port = traffic.protocol == UDP and traffic.port == wanted.QUIC_PORT
    is_quic = to_quic_port and traffic.state == State.UNANSWERED
    are_many_tunnels = traffic.state == State.TUNNEL and round(traffic.senders) > thresholds.FEW_TARGETS
    if not (is_quic or are_many_tunnels) or len(traffic.past.series) or not traffic.past.target_is_known:
        return False
    others_observed = (window["target_packets"] - window["packets"]) / traffic.flows["sampling"].max()
    return bool(others_observed >= thresholds.MIN_OBSERVED_TO_SUSPECT)


def _are_a_few_clients_flooding(traffic: Traffic) -> bool:
    """Whether a few answered flows are a flood of requests at a service with many users.

    Each must be far faster than the service's busy clients, and together they must dwarf all of its users.
    """
    senders = _past_senders(traffic)
    _, flows_of_sender = np.unique(senders, return_counts=True)
    usual_pps = traffic.past.series["recent_packets"].sum()
    if len(flows_of_sender) <= thresholds.FEW_TARGETS or traffic.load[PACKETS] < thresholds.SURGE * usual_pps:
        return False
    if traffic.is_sampled:
        # A sample hardly ever shows a user twice in a second, so a user's rate is a share of the whole load.
        busiest_user_pps = usual_pps * flows_of_sender.max() / len(senders)
        too_fast = traffic.lifetime_rates >= thresholds.SURGE * busiest_user_pps
    else:
        too_fast = traffic.flow_rates >= thresholds.SURGE * _busy_flow_rate(traffic.past.sample)
    return traffic.mostly(too_fast & _requests(traffic))


def _past_senders(traffic: Traffic) -> np.ndarray:
    """The sender of each flow in the service's past. A thin sample files the flows of all ports together."""
    traits = traffic.past.sample.traits
    if traffic.past.by_port:
        return traits[:, trait.SENDER]
    if not traffic.is_sampled:
        return traits[:0, trait.SENDER]
    ports = WEB_PORTS if traffic.port in WEB_PORTS else (traffic.port,)
    return traits[np.isin(traits[:, trait.DST_PORT], ports), trait.SENDER]


def _explain_sampled_connections(traffic: Traffic, past: Sample) -> Reason:
    """Tells a sampled flood of whole TCP connections from a crowd.

    A sample shows such connections as lone packets. Most are handshakes and acknowledgements, which look
    like anyone's, so no signature holds most of the surge. Only the requests can differ.
    """
    parts = [part for part in traffic.in_every_state() if part.excess() > 0]
    if not parts:
        return Reason.CROWD
    largest = max(parts, key=Traffic.excess)
    flows, _ = largest.newest_flows(False, _SAMPLE_FLOWS_FOR_REQUESTS)
    sizes = traits_of(flows)[flows["marks"] & NO_SIZES == 0, trait.PACKET_SIZE]
    if _repeat_one_request(sizes, past):
        return Reason.SAME_REQUEST
    new_connections = sum(part.excess() for part in parts if part.state == State.HALF_OPEN)
    connections_per_packet = new_connections / largest.load[PACKETS]
    if largest.state == State.STRAY_ACK and _lack_requests(sizes, connections_per_packet, past):
        return Reason.NO_REQUESTS
    return Reason.CROWD


def _repeat_one_request(sizes: np.ndarray, past: Sample) -> bool:
    """Whether most requests among these packets have one size, which few had in the past."""
    counts = np.bincount(sizes[_is_request_sized(sizes)], minlength=1)
    if counts.max() < max(MIN_EQUAL_REQUESTS, MOSTLY * counts.sum()):
        return False
    past_sizes = past.traits[:, trait.PACKET_SIZE]
    of_that_size, of_any_size = (past_sizes == counts.argmax()).sum(), _is_request_sized(past_sizes).sum()
    _, most_of_past = thresholds.SIGNATURE_SHARES[-1]
    return bool(of_that_size <= most_of_past * of_any_size)


def _lack_requests(sizes: np.ndarray, connections_per_packet: float, past: Sample) -> bool:
    """Whether far fewer of these packets carry data than connections were opened, unlike in the past."""
    expected = connections_per_packet * len(sizes)
    with_data = np.count_nonzero(sizes > wanted.MAX_ACKNOWLEDGEMENT_SIZE)
    if expected < MIN_EXPECTED_REQUESTS or with_data >= MAX_REQUESTS_PER_CONNECTION * expected:
        return False
    had_data = past.traits[:, trait.PACKET_SIZE] > wanted.MAX_ACKNOWLEDGEMENT_SIZE
    return bool(past.shares @ had_data > past.shares @ (past.traits[:, trait.STATE] == State.HALF_OPEN))
