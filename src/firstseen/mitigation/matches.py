"""The narrowest header match that covers a vector, and the same as a pcap-filter expression."""

from dataclasses import replace
from ipaddress import ip_address, ip_network

import numpy as np

from firstseen.cohorts.schema import SOURCE_PORT, join_port
from firstseen.flows.addresses import to_halves
from firstseen.flows.schema import ACK, FRAGMENTED, ICMP, ICMP6, NO_FLAGS, ORPHAN, RST, SYN, TCP, UDP
from firstseen.flows.state import STATE_NAMES, State
from firstseen.incidents.incident import Incident, Vector
from firstseen.incidents.match import Match
from firstseen.incidents.samples import by_packets, by_sender, senders_text

MAX_VALUES = 8
_COVERAGE = 0.97
_PIECES = (State.FRAGMENT, State.OVERLAPPING, State.OVERSIZED)
_FLAGS = {
    State.HALF_OPEN: [(SYN | ACK, SYN)],
    State.SELF_ADDRESSED: [(SYN | ACK, SYN)],
    State.STRAY_REPLY: [(SYN | ACK, SYN | ACK), (RST, RST)],
    State.STRAY_ACK: [(SYN | ACK | RST, ACK)],
    State.ODD_FLAGS: [(SYN | ACK | RST, 0)],
}


def _few(shares: np.ndarray) -> int:
    """How many of the heaviest values cover nearly everything, or 0 if that takes too many."""
    needed = int(np.searchsorted(np.cumsum(shares), _COVERAGE)) + 1
    return needed if needed <= MAX_VALUES else 0


def _ports(flows: np.ndarray, name: str) -> tuple[int, ...]:
    firsts, shares = by_packets(flows[name], flows)
    count = _few(shares)
    # A port that each flow has to itself is an accident of the connection, not a trait of the attack.
    return tuple(sorted(flows[name][firsts[:count]].tolist())) if 2 * count <= len(flows) + 1 else ()


def sent_by_victims(state: State, port: int) -> bool:
    """Reflectors and backscatter answer packets that were forged in the target's name."""
    replies = state == State.ICMP and port not in (8, 128)
    reflected = port >= SOURCE_PORT or state in (State.STRAY_REPLY, State.FRAGMENT)
    return replies or reflected


def _fragmented(flows: np.ndarray) -> bool:
    """Some sensors show a fragmented datagram only as one large packet."""
    large = (flows["protocol"] != TCP) & (flows["src_bytes"] > 1500.0 * flows["src_packets"])
    return bool(np.any(large | (flows["marks"] & FRAGMENTED != 0)))


def _lengths(flows: np.ndarray) -> dict[str, int]:
    """A record shows only its mean size, so the bounds leave room."""
    sent = flows[flows["src_packets"] > 0]
    if not len(sent) or _fragmented(sent):
        return {}
    sizes = sent["src_bytes"] / sent["src_packets"]
    if np.ptp(sizes) == 0:
        return {"min_length": int(sizes[0]), "max_length": int(sizes[0])}
    return {"min_length": int(min(sizes.min(), 1200) * 0.6)} if sizes.min() >= 200 else {}


def matches_for(vector: Vector) -> list[Match]:
    flows, state = vector.sample, State(STATE_NAMES.index(vector.state))
    port = join_port(vector.port, vector.port_is_source)
    firsts, shares = by_sender(flows)
    sources = (
        () if sent_by_victims(state, port) else tuple(sorted(senders_text(flows[firsts[: _few(shares)]])))
    )
    base = Match(vector.protocol, sources=sources)
    pieces = [replace(base, later_fragments=True)] if _fragmented(flows) else []
    if state in _PIECES:
        return [replace(base, later_fragments=True)]
    if vector.protocol in (ICMP, ICMP6):
        return [replace(base, icmp_types=_ports(flows, "src_port") or (port,)), *pieces]
    if vector.protocol not in (TCP, UDP):
        return [base, *pieces]
    reflected = port >= SOURCE_PORT
    base = replace(base, dst_ports=_ports(flows, "dst_port"))
    if reflected or state == State.STRAY_REPLY:
        base = replace(base, src_ports=_ports(flows, "src_port"))
    if vector.protocol == UDP:
        asked_for = port - SOURCE_PORT in (53, 443)  # The target may need such answers itself.
        base = replace(base, shared_with_users=asked_for or not (sources or reflected), **_lengths(flows))  # type: ignore[arg-type]
        return [base, *pieces]
    flags = [(0, 0)] if np.any(flows["marks"] & NO_FLAGS) else _FLAGS.get(state, [(0, 0)])
    base = replace(base, shared_with_users=not sources and state != State.ODD_FLAGS)
    seen = [(mask, value) for mask, value in flags if np.any(flows["src_flags"] & value == value)]
    return [replace(base, flags_mask=mask, flags_value=value) for mask, value in seen or flags] + pieces


def matching(match: Match, flows: np.ndarray) -> np.ndarray:
    """Which flow records the match would take packets of. A record shows ORed flags and a mean size."""
    taken = flows["protocol"] == match.protocol
    if match.sources:
        lows = [to_halves(ip_address(source))[1] for source in match.sources]
        taken &= np.isin(flows["src_low"], lows)
    if match.later_fragments:
        return taken & (flows["marks"] & (FRAGMENTED | ORPHAN) != 0)
    for name, values in (("src_port", match.src_ports or match.icmp_types), ("dst_port", match.dst_ports)):
        if values:
            taken &= np.isin(flows[name], values)
    sizes = flows["src_bytes"] / np.maximum(flows["src_packets"], 1)
    taken &= (sizes >= (match.min_length or 0)) & (sizes <= (match.max_length or np.inf))
    wanted = match.flags_value or match.flags_mask
    return taken & (flows["src_flags"] & wanted == match.flags_value)


def _any_of(term: str, values: tuple) -> list[str]:
    terms = [term.format(value) for value in values]
    return [f"({' or '.join(terms)})"] if len(terms) > 1 else terms


def _terms(match: Match, version: int) -> list[str]:
    four = version == 4
    terms = _any_of("src host {}", match.sources)
    if match.later_fragments:
        later = "ip[6:2] & 0x1fff != 0" if four else "ip6[6] = 44 and ip6[42:2] & 0xfff8 != 0"
        return [*terms, f"ip proto {match.protocol}" if four else f"ip6[40] = {match.protocol}", later]
    names = {TCP: "tcp", UDP: "udp", ICMP: "icmp", ICMP6: "icmp6"}
    terms.append(names.get(match.protocol, f"{'ip' if four else 'ip6'} proto {match.protocol}"))
    terms += _any_of("src port {}", match.src_ports) + _any_of("dst port {}", match.dst_ports)
    terms += _any_of("icmp[0] = {}" if four else "ip6[40] = {}", match.icmp_types)
    if match.flags_mask:  # libpcap's tcp[] reads IPv4 only.
        terms.append(f"{'tcp[13]' if four else 'ip6[53]'} & {match.flags_mask:#x} = {match.flags_value:#x}")
    length, header = ("ip[2:2]", 0) if four else ("ip6[4:2]", 40)
    if match.min_length == match.max_length and match.min_length:
        return [*terms, f"{length} = {match.min_length - header}"]
    bounds = ((">=", match.min_length), ("<=", match.max_length))
    return terms + [f"{length} {relation} {bound - header}" for relation, bound in bounds if bound]


def pcap_filter(target: str, matches: list[Match]) -> str:
    network = ip_network(target)
    choices = list(dict.fromkeys(" and ".join(_terms(match, network.version)) for match in matches))
    chosen = choices[0] if len(choices) == 1 else "(" + " or ".join(f"({choice})" for choice in choices) + ")"
    return f"dst {'host' if network.num_addresses == 1 else 'net'} {target} and {chosen}"


def with_filter(incident: Incident) -> Incident:
    matches = list(dict.fromkeys(match for vector in incident.vectors for match in matches_for(vector)))
    return replace(incident, matches=matches, filter=pcap_filter(incident.target, matches))
