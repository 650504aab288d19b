"""Whether traffic looks like something that its target wants: a download, a backup, a tunnel or calls.

Each way of raising an incident spares a different amount of it. History spares `is_transfer`, the ceiling
spares `is_asked_for`, and the model spares `is_wanted_despite_silence`.
"""

import numpy as np

from firstseen.cohorts.schema import PACKETS
from firstseen.cohorts.scopes import Scope
from firstseen.cohorts.services import WEB_PORTS
from firstseen.detection import thresholds
from firstseen.detection.examination import Traffic
from firstseen.detection.states import CONVERSING, HANDSHAKES, IDLE, MIDSTREAM
from firstseen.flows.schema import (
    ANSWERED,
    CARRIER,
    FIN,
    GRE,
    NO_PORTS,
    RST,
    SAME_SIZE,
    SRC_DATA,
    TCP,
    UDP,
)
from firstseen.flows.state import State
from firstseen.history import traits as trait

ESP = 50
QUIC_PORT, TURN_PORT = 443, 3478
STREAM_PORTS = (QUIC_PORT, 500, 4500, 1194, 51820, 4789, 6081, TURN_PORT, 5001, 5201)
"""QUIC, IPsec, OpenVPN, WireGuard, VXLAN, Geneve, TURN and iperf."""
FIRST_UNPRIVILEGED_PORT = 1024
MIN_VOICE_SIZE, MAX_VOICE_SIZE = 56, 300
"""IP bytes of an RTP packet, from 20 ms of G.729 to 30 ms of G.711 with SRTP."""
MIN_VOICE_PPS, MAX_VOICE_PPS = 25, 110
"""A call sends a packet every 10 to 40 ms."""
MAX_MEDIA_PPS = 2500
"""One stream of video, at 30 Mbit/s."""
MAX_UPLOAD_PPS = 90_000
"""One client's QUIC connection, at 1 Gbit/s."""
MAX_STUN_SIZE = 110
MAX_ACKNOWLEDGEMENT_SIZE = 90
MIN_DOWNLOAD_PACKETS = 20
_MIN_SAMPLES_PER_CONNECTION = 4
"""Forged packets give one sample for each flow."""

_LINK_BROADCAST = (0, 0xFFFF_FFFF_FFFF)
"""The two halves of 255.255.255.255."""


def _target(traffic: Traffic) -> tuple[int, int]:
    return int(traffic.window["target_high"]), int(traffic.window["target_low"])


def _is_multicast(traffic: Traffic) -> bool:
    """Whether the target is in ff00::/8 or 224.0.0.0/4."""
    high, low = _target(traffic)
    return high >> 56 == -1 or (high == 0 and low >> 28 == 0xFFFFE)


def _is_midstream(traffic: Traffic) -> bool:
    return traffic.protocol == TCP and traffic.state in MIDSTREAM


def _has_few_flows(traffic: Traffic) -> bool:
    # In a thin sample every record stands for a high rate, so a connection is measured over its whole life.
    rates = traffic.lifetime_rates if traffic.is_sampled and traffic.protocol == TCP else traffic.flow_rates
    heavy = rates >= traffic.load[PACKETS] / thresholds.FEW_FLOWS / 2
    return traffic.mostly(heavy & traffic.repeated) or _has_few_sampled_connections(traffic)


def _has_few_sampled_connections(traffic: Traffic) -> bool:
    """Some exporters send a record for every sample, so that no record shows its connection's rate."""
    if traffic.protocol != TCP or not traffic.is_sampled:
        return False
    connections = traffic.distinct_flows
    enough_samples = traffic.window["observed"] >= _MIN_SAMPLES_PER_CONNECTION * connections
    return bool(connections < thresholds.FEW_FLOWS and enough_samples)


def _may_be_conversations(traffic: Traffic) -> np.ndarray:
    """A sample shows most flows by one packet, so there any flow may be a conversation."""
    return traffic.repeated | (traffic.flows["sampling"] > 1)


def _is_connected(traffic: Traffic) -> bool:
    if traffic.state not in CONVERSING:
        return False
    return traffic.mostly(traffic.flows["marks"] & ANSWERED != 0) or not traffic.replies_visible


def _is_answered(traffic: Traffic) -> bool:
    # Offload engines acknowledge many segments at once, so TCP's replies are not counted.
    if traffic.protocol == TCP:
        return _is_connected(traffic)
    flows = traffic.flows
    if traffic.state == State.ICMP or not traffic.mostly(flows["marks"] & ANSWERED != 0):
        return False
    replies_per_packet = traffic.shares @ (flows["dst_packets"] / np.maximum(flows["src_packets"], 1))
    return replies_per_packet * thresholds.PACKETS_PER_REPLY >= 1 or _is_stream(traffic)


def _between_high_ports(flows: np.ndarray) -> np.ndarray:
    return np.minimum(flows["src_port"], flows["dst_port"]) >= FIRST_UNPRIVILEGED_PORT


def _sizes_vary(sizes: np.ndarray) -> bool:
    return bool(np.ptp(sizes) > 0.05 * sizes.max())


def _is_stream(traffic: Traffic) -> bool:
    """Whether a few flows, seen without their replies, look like connections, tunnels or video."""
    if traffic.protocol != UDP:
        return traffic.protocol in (ESP, GRE) or _is_midstream(traffic)
    too_fast_for_quic = traffic.to_ports((QUIC_PORT,)) & (traffic.flow_rates > MAX_UPLOAD_PPS)
    known_service = traffic.from_ports(STREAM_PORTS) | (traffic.to_ports(STREAM_PORTS) & ~too_fast_for_quic)
    media = (traffic.flow_rates <= MAX_MEDIA_PPS) & _between_high_ports(traffic.flows)
    return traffic.mostly(known_service | (media & _sizes_vary(traffic.sizes)))


def _is_voice(traffic: Traffic) -> bool:
    """Each call has a pair of ports, which should be even (RFC 3550, section 11), and a steady pace."""
    flows = traffic.flows
    if traffic.protocol != UDP or len(np.unique(flows["dst_port"])) <= 2:
        return False
    even_ports = (flows["src_port"] | flows["dst_port"]) % 2 == 0
    paced = traffic.repeated & (traffic.flow_rates >= MIN_VOICE_PPS) & (traffic.flow_rates <= MAX_VOICE_PPS)
    voice_sized = (traffic.sizes >= MIN_VOICE_SIZE) & (traffic.sizes <= MAX_VOICE_SIZE)
    return traffic.mostly((even_ports | paced) & _between_high_ports(flows) & voice_sized)


def _are_sampled_meetings(traffic: Traffic) -> bool:
    """Audio and video between a TURN server and one site, in either direction.

    A thin sample shows neither that such flows last nor that they are answered, but it does show that they
    have few senders, and packets of many sizes that are too large for STUN.
    """
    if traffic.protocol != UDP or not traffic.is_sampled:
        return False
    at_relay = traffic.from_ports((TURN_PORT,)) | traffic.to_ports((TURN_PORT,))
    relayed = at_relay & (traffic.sizes > MAX_STUN_SIZE)
    if traffic.shares @ relayed < 0.5:
        return False
    senders = np.unique(traffic.flows[["src_high", "src_low"]][relayed])
    return len(senders) <= thresholds.FEW_TARGETS and _sizes_vary(traffic.sizes[relayed])


def _are_downloads_by_target(traffic: Traffic) -> bool:
    from_servers = np.zeros(len(traffic.flows), bool)
    if _is_midstream(traffic):
        from_servers = traffic.from_ports(WEB_PORTS)
    elif traffic.protocol == UDP:
        # A TURN server relays video in large packets. Reflection from its port is of short STUN answers.
        relayed = traffic.from_ports((TURN_PORT,)) & traffic.mostly(traffic.sizes > MAX_STUN_SIZE)
        from_servers = traffic.from_ports((QUIC_PORT,)) | relayed
    ports_unknown = (traffic.flows["marks"] & NO_PORTS != 0) & (traffic.state in MIDSTREAM)
    return traffic.mostly((from_servers | ports_unknown) & _may_be_conversations(traffic))


def _are_downloads_from_target(traffic: Traffic) -> bool:
    """Clients that only acknowledge what the target sends them, as when a new release comes out."""
    if traffic.protocol != TCP or traffic.state != State.ESTABLISHED:
        return False
    flows = traffic.flows
    lasting = flows["src_packets"] + flows["earlier_packets"] >= MIN_DOWNLOAD_PACKETS
    acknowledging = lasting & (traffic.sizes <= MAX_ACKNOWLEDGEMENT_SIZE)
    if traffic.replies_visible:
        acknowledging &= flows["dst_bytes"] >= 10 * flows["src_bytes"]
    return traffic.mostly(acknowledging)


def _is_tunnel_between_routers(traffic: Traffic) -> bool:
    """What a tunnel or a mirror session carries is judged at the inner targets."""
    is_tunnel = traffic.mostly(traffic.flows["marks"] & CARRIER != 0)
    return is_tunnel and len(np.unique(traffic.flows["src_low"])) <= thresholds.FEW_TARGETS


def is_transfer(traffic: Traffic) -> bool:
    """What a target does by its own choice, however much of it there is and whatever it did before."""
    if _is_tunnel_between_routers(traffic) or _are_downloads_from_target(traffic):
        return True
    few_flows, voice = _has_few_flows(traffic), _is_voice(traffic)
    # A group never answers, but a network forwards its streams only to those who have joined it.
    if few_flows and _is_multicast(traffic):
        return True
    if (few_flows or voice) and _is_answered(traffic):
        return True
    if traffic.replies_visible:
        return False
    if voice or (few_flows and _is_stream(traffic)):
        return True
    return _are_downloads_by_target(traffic) or _are_sampled_meetings(traffic)


def _are_queries_with_answers(traffic: Traffic) -> bool:
    """A sample shows queries and answers apart, but a server sends about one packet for each that it gets."""
    received, sent = traffic.window["target_packets"], traffic.window["target_sent"]
    is_main_service = 0 < traffic.port < FIRST_UNPRIVILEGED_PORT and 2 * traffic.window["packets"] > received
    return bool(is_main_service and received / 2 <= sent <= 2 * received)


def _are_quic_clients(traffic: Traffic) -> bool:
    """A QUIC server receives acknowledgements and requests of many sizes."""
    to_quic = traffic.protocol == UDP and traffic.mostly(traffic.to_ports((QUIC_PORT,)))
    return to_quic and traffic.mostly(_may_be_conversations(traffic)) and len(np.unique(traffic.sizes)) > 4


def is_asked_for(traffic: Traffic) -> bool:
    """A transfer, or what a large server's clients send it."""
    if _is_connected(traffic) or is_transfer(traffic):
        return True
    if traffic.replies_visible:
        return False
    if traffic.state in HANDSHAKES:
        return bool(traffic.window["packets"] < thresholds.MINOR_SHARE * traffic.window["target_packets"])
    if traffic.protocol == TCP:
        return _is_midstream(traffic) and traffic.mostly(_may_be_conversations(traffic))
    return _are_queries_with_answers(traffic) or _are_quic_clients(traffic)


def are_waiting_users(traffic: Traffic) -> bool:
    """A slow server keeps each user waiting on a connection or two. An attacker holds many from each host."""
    if traffic.state not in IDLE:
        return False
    flows, shares = traffic.newest_flows(by_packets=False)
    have_left = shares @ (flows["src_flags"] & (FIN | RST) != 0)
    return bool(have_left < 0.5 and _one_or_two_each(traffic, traffic.window["flows"]))


def _one_or_two_each(traffic: Traffic, flows: float) -> bool:
    return traffic.senders >= thresholds.SENDERS_PER_IDLE_FLOW * max(flows, 1)


def _are_slow_visitors(traffic: Traffic) -> bool:
    """Users who have connected and not yet asked, while the service goes on serving the others."""
    is_minor = traffic.window["packets"] < thresholds.MINOR_SHARE * traffic.window["target_packets"]
    return bool(is_minor and traffic.past.by_port and are_waiting_users(traffic))


def _are_keep_alives(traffic: Traffic) -> bool:
    """Clients that each send a message now and then, and acknowledge the answer, on an old connection."""
    marks = traffic.flows["marks"]
    message_and_acknowledgement = traffic.repeated & (marks & (SRC_DATA | SAME_SIZE) == SRC_DATA)
    return (
        traffic.mostly(message_and_acknowledgement)
        and not traffic.replies_visible
        and _one_or_two_each(traffic, traffic.window["flow_seconds"])
    )


def _are_usual_idle_clients(traffic: Traffic) -> bool:
    """The clients of a service whose connections are usually idle, such as a broker, after they reconnect."""
    past = traffic.past.sample
    idle_before = past.shares @ np.isin(past.traits[:, trait.STATE], (State.STRAY_ACK, State.HELD))
    usually_idle = traffic.past.by_port and idle_before >= 0.5
    return bool(usually_idle and not traffic.replies_visible and are_waiting_users(traffic))


def is_wanted_despite_silence(traffic: Traffic) -> bool:
    """The model takes a missing answer or handshake as a sign of attack. This is where none is to be seen."""
    if _target(traffic) == _LINK_BROADCAST:
        return True
    if _is_multicast(traffic):
        return is_transfer(traffic)
    if not _is_midstream(traffic):
        return _are_sampled_meetings(traffic)
    if traffic.is_sampled and _has_few_flows(traffic):  # A sample misses a long connection's handshake.
        return True
    if traffic.scope != Scope.ADDRESS:  # The acknowledgements to many servers add up to a seeming flood.
        return traffic.state == State.STRAY_ACK and is_asked_for(traffic)
    if traffic.state == State.STRAY_ACK:
        return _are_keep_alives(traffic)
    if traffic.state == State.HELD:
        return _are_usual_idle_clients(traffic)
    return traffic.state == State.EMPTY and _are_slow_visitors(traffic)
