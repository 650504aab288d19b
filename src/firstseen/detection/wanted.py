"""Whether traffic looks like something that its target asked for: a download, a backup, a tunnel or calls."""

from typing import NamedTuple

import numpy as np

from firstseen.cohorts.services import WEB_PORTS
from firstseen.detection import thresholds
from firstseen.flows.schema import ANSWERED, CARRIER, GRE, NO_PORTS, SECOND, TCP, UDP
from firstseen.flows.state import State

QUIC_PORT, TURN_PORT, ESP = 443, 3478, 50
STREAM_PORTS = (QUIC_PORT, 500, 4500, 1194, 51820, 4789, 6081, TURN_PORT, 5001, 5201)
"""QUIC, IPsec, OpenVPN, WireGuard, VXLAN, Geneve, TURN and iperf."""
VOICE_SIZES = (56, 300)
"""IP bytes of an RTP packet, from 20 ms of G.729 to 30 ms of G.711 with SRTP."""
VOICE_PPS = (25, 110)
"""A packet every 10 to 40 ms."""
MAX_MEDIA_PPS = 2500
"""One stream of video, at 30 Mbit/s."""
MIN_DOWNLOAD_PACKETS, MAX_ACKNOWLEDGEMENT_SIZE = 20, 90
MAX_UPLOAD_PPS = 90_000
"""One client's QUIC connection, at 1 Gbit/s."""

_CONNECTED = (State.ESTABLISHED, State.CHATTY)
_MIDSTREAM = (*_CONNECTED, State.STRAY_ACK, State.BARE, State.HELD, State.EMPTY)
_HANDSHAKES = (State.HALF_OPEN, State.STRAY_REPLY)
_MOSTLY = 0.7


class Traffic(NamedTuple):
    """The newest seconds of a window, weighted by packets."""

    window: np.void
    packets_per_second: float
    flows: np.ndarray
    shares: np.ndarray
    replies_visible: bool
    """Silence is evidence only where the sensor would have seen this target answer each flow."""

    def mostly(self, chosen: np.ndarray) -> bool:
        return bool(self.shares @ chosen >= _MOSTLY)

    @property
    def sizes(self) -> np.ndarray:
        return self.flows["src_bytes"] / np.maximum(self.flows["src_packets"], 1)

    @property
    def flow_rates(self) -> np.ndarray:
        seconds = np.maximum((self.flows["end"] - self.flows["start"]) / SECOND, 1)
        return self.flows["src_packets"] / seconds * self.flows["sampling"]

    @property
    def repeated(self) -> np.ndarray:
        """Forged packets make a flow each. A conversation has more, though a sample may not show them."""
        return self.flows["src_packets"] + self.flows["earlier_packets"] > 1

    def on_port(self, ports: tuple[int, ...], side: str) -> np.ndarray:
        return (self.flows[f"{side}_port"][:, None] == ports).any(axis=1)


def _has_few_flows(traffic: Traffic) -> bool:
    heavy = traffic.flow_rates >= traffic.packets_per_second / thresholds.FEW_FLOWS / 2
    return traffic.mostly(heavy & traffic.repeated)


def _is_connected(traffic: Traffic) -> bool:
    answered = traffic.mostly(traffic.flows["marks"] & ANSWERED != 0)
    return traffic.window["state"] in _CONNECTED and (answered or not traffic.replies_visible)


def _is_answered(traffic: Traffic) -> bool:
    flows = traffic.flows
    if traffic.window["protocol"] == TCP:  # Offload engines acknowledge many segments at once.
        return _is_connected(traffic)
    replies = traffic.shares @ (flows["dst_packets"] / np.maximum(flows["src_packets"], 1))
    is_answered = traffic.mostly(flows["marks"] & ANSWERED != 0) and traffic.window["state"] != State.ICMP
    return is_answered and (replies * thresholds.PACKETS_PER_REPLY >= 1 or _is_stream(traffic))


def _is_stream(traffic: Traffic) -> bool:
    """Whether a few flows, seen without their replies, look like connections, tunnels or video."""
    protocol, flows = traffic.window["protocol"], traffic.flows
    if protocol != UDP:
        return protocol in (ESP, GRE) or (protocol == TCP and traffic.window["state"] in _MIDSTREAM)
    to_service = traffic.on_port(STREAM_PORTS, "dst")
    to_service &= (flows["dst_port"] != QUIC_PORT) | (traffic.flow_rates <= MAX_UPLOAD_PPS)
    media = (traffic.flow_rates <= MAX_MEDIA_PPS) & (np.minimum(flows["src_port"], flows["dst_port"]) >= 1024)
    varied = np.ptp(traffic.sizes) > 0.05 * traffic.sizes.max()
    return traffic.mostly(traffic.on_port(STREAM_PORTS, "src") | to_service | media & varied)


def _is_voice(traffic: Traffic) -> bool:
    """Each call has a pair of ports, which should be even (RFC 3550, section 11), and a steady pace."""
    flows, sizes = traffic.flows, traffic.sizes
    even = (flows["src_port"] | flows["dst_port"]) % 2 == 0
    paced = traffic.repeated & (traffic.flow_rates >= VOICE_PPS[0]) & (traffic.flow_rates <= VOICE_PPS[1])
    high_ports = np.minimum(flows["src_port"], flows["dst_port"]) >= 1024
    many_ports = len(np.unique(flows["dst_port"])) > 2
    voiced = (even | paced) & high_ports & (sizes >= VOICE_SIZES[0]) & (sizes <= VOICE_SIZES[1])
    return traffic.window["protocol"] == UDP and many_ports and traffic.mostly(voiced)


def _are_downloads(traffic: Traffic) -> bool:
    window = traffic.window
    if window["protocol"] == TCP and window["state"] in _MIDSTREAM:
        from_servers = traffic.on_port(WEB_PORTS, "src")
    else:
        # Reflection from a STUN server is of short packets, and relayed video is not.
        relayed = traffic.on_port((TURN_PORT,), "src") & traffic.mostly(traffic.sizes > 110)
        from_servers = (traffic.on_port((QUIC_PORT,), "src") | relayed) & (window["protocol"] == UDP)
    unknown_ports = (traffic.flows["marks"] & NO_PORTS != 0) & (window["state"] in _MIDSTREAM)
    return traffic.mostly(
        (from_servers | unknown_ports) & (traffic.repeated | (traffic.flows["sampling"] > 1))
    )


def _are_served_downloads(traffic: Traffic) -> bool:
    """Clients that only acknowledge what the target sends them, as when a new release comes out."""
    flows = traffic.flows
    lasting = flows["src_packets"] + flows["earlier_packets"] >= MIN_DOWNLOAD_PACKETS
    acknowledging = lasting & (traffic.sizes <= MAX_ACKNOWLEDGEMENT_SIZE)
    if traffic.replies_visible:
        acknowledging &= flows["dst_bytes"] >= 10 * flows["src_bytes"]
    is_tcp = traffic.window["protocol"] == TCP
    return is_tcp and traffic.window["state"] == State.ESTABLISHED and traffic.mostly(acknowledging)


def is_sampled_transfer(traffic: Traffic) -> bool:
    """A sample lacks the handshake of a long connection, so its packets seem to belong to none."""
    is_midstream = traffic.window["protocol"] == TCP and traffic.window["state"] in _MIDSTREAM
    return bool(is_midstream and traffic.flows["sampling"].min() > 1 and _has_few_flows(traffic))


def is_multicast(high: int, low: int) -> bool:
    return bool(high >> 56 == -1 or (high == 0 and low >> 28 == 0xFFFFE))


def is_link_broadcast(high: int, low: int) -> bool:
    return bool(high == 0 and low == 0xFFFF_FFFF_FFFF)


def is_transfer(traffic: Traffic) -> bool:
    """What a target does by its own choice, however much of it there is and whatever it did before."""
    carriers = traffic.flows["marks"] & CARRIER != 0
    # A tunnel or a mirror between a few routers. What it carries is judged at the inner targets.
    if traffic.mostly(carriers) and len(np.unique(traffic.flows["src_low"])) <= thresholds.FEW_TARGETS:
        return True
    if _are_served_downloads(traffic):
        return True
    few = _has_few_flows(traffic)
    # A group never answers, and a network forwards its streams only to those who have joined it.
    if few and is_multicast(traffic.window["target_high"], traffic.window["target_low"]):
        return True
    if (few or _is_voice(traffic)) and _is_answered(traffic):
        return True
    return not traffic.replies_visible and (
        (few and _is_stream(traffic)) or _is_voice(traffic) or _are_downloads(traffic)
    )


def is_asked_for(traffic: Traffic) -> bool:
    """A transfer, or what a large server's clients send. The ceiling does not apply to either."""
    window = traffic.window
    if _is_connected(traffic) or is_transfer(traffic):
        return True
    if traffic.replies_visible:
        return False
    if window["state"] in _HANDSHAKES:
        return bool(window["packets"] < thresholds.MINOR_SHARE * window["target_packets"])
    conversations = traffic.mostly(traffic.repeated | (traffic.flows["sampling"] > 1))
    if window["protocol"] == TCP:
        return conversations and window["state"] in _MIDSTREAM
    # A sample shows queries and answers apart, but a server sends about one packet for each that it gets.
    received, sent = window["target_packets"], window["target_sent"]
    if (
        0 < window["port"] < 1024
        and 2 * window["packets"] > received
        and received / 2 <= sent <= 2 * received
    ):
        return True
    # A QUIC server receives acknowledgements and requests of many sizes.
    to_quic = window["protocol"] == UDP and traffic.mostly(traffic.on_port((QUIC_PORT,), "dst"))
    return conversations and to_quic and len(np.unique(traffic.sizes)) > 4
