"""Decides what each of an incident's rules does, and measures it on the incident's samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from ipaddress import ip_network

import numpy as np

from firstseen.flows.addresses import Network, network_text, to_address
from firstseen.incidents.incident import Incident
from firstseen.incidents.match import Match
from firstseen.mitigation.matches import matching

MIN_SAMPLE_FLOWS = 20
MAX_COLLATERAL = 0.001
"""A rule that takes a larger share of the target's other packets limits the rate instead of dropping."""
LIMIT_SHARE, MIN_LIMIT_PPS = 0.1, 100


@dataclass(frozen=True)
class Rule:
    match: Match
    limit_pps: int | None
    """None drops every packet."""
    coverage: list[str]

    @property
    def notes(self) -> list[str]:
        what = " later fragments" if self.match.later_fragments else ""
        if self.limit_pps is None:
            return [f"Drop{what}.", *self.coverage]
        limit = f"Limit{what} to {self.limit_pps:,} packets/s, as a drop could cut off real users."
        return [limit, *self.coverage]


@dataclass(frozen=True)
class Plan:
    id: str
    target: Network
    allow: list[Network]
    """Senders that no rule may touch, of the target's IP version."""
    rules: list[Rule]
    packet_bytes: int
    """The attack's mean packet, for formats that limit bytes and not packets."""
    notes: list[str]


def _plain(text: str) -> str:
    """Safe inside a comment of any of the formats, even after a shell has read it."""
    return re.sub(r"[^A-Za-z0-9._-]", "_", text)[:64]


def _taken(matches: Sequence[Match], flows: np.ndarray, allow: Sequence[Network]) -> float:
    """The share of the packets that is in flows which the matches touch."""
    senders = [to_address(*halves) for halves in flows[["src_high", "src_low"]].tolist()]
    spared = np.array([any(sender in network for network in allow) for sender in senders], bool)
    taken = np.logical_or.reduce([matching(match, flows) for match in matches]) & ~spared
    packets = flows["src_packets"] * np.maximum(flows["sampling"], 1).astype(float)
    return float(packets[taken].sum() / max(packets.sum(), 1))


def _coverage(incident: Incident, matches: Sequence[Match], allow: Sequence[Network]) -> list[str]:
    vectors = [vector for vector in incident.vectors if len(vector.sample)]
    sampled, others = sum(len(vector.sample) for vector in vectors), len(incident.bystanders)
    attack = f"Too few flows of the attack were sampled to tell its share ({sampled})."
    if sampled >= MIN_SAMPLE_FLOWS:
        shares = [_taken(matches, vector.sample, allow) for vector in vectors]
        share = float(np.average(shares, weights=[max(vector.peak_pps, 1) for vector in vectors]))
        attack = f"Matched {share:.1%} of the attack ({sampled} flows sampled)."
    if others < MIN_SAMPLE_FLOWS:
        return [attack, f"Too few of the target's other flows were sampled to tell their share ({others})."]
    share = _taken(matches, incident.bystanders, allow)
    return [attack, f"Matched {share:.1%} of the target's other traffic ({others} flows sampled)."]


def _is_broad(match: Match) -> bool:
    return replace(match, shared_with_users=False) == Match(match.protocol)


def _without_allowed(match: Match, allow: Sequence[Network]) -> Match | None:
    """FlowSpec prefers the longer prefix, so an allowed sender must not be named in a rule at all."""
    sources = tuple(
        source
        for source in match.sources
        if not any(ip_network(source).subnet_of(network) for network in allow)  # type: ignore[arg-type]
    )
    return None if match.sources and not sources else replace(match, sources=sources)


def _rule(incident: Incident, match: Match, allow: Sequence[Network], limit_pps: int) -> Rule:
    hurts = _taken([match], incident.bystanders, allow) > MAX_COLLATERAL
    limited = match.shared_with_users or hurts or _is_broad(match)
    return Rule(match, limit_pps if limited else None, _coverage(incident, [match], allow))


def plan_rules(incident: Incident, allow: Sequence[Network] = (), limit_pps: int | None = None) -> Plan:
    target = ip_network(incident.target)
    allow = [network for network in allow if network.version == target.version]
    limit_pps = limit_pps or max(round(incident.peak_pps * LIMIT_SHARE), MIN_LIMIT_PPS)
    matches = [kept for match in incident.matches if (kept := _without_allowed(match, allow))]
    notes = [f"firstseen incident {_plain(incident.id)}: {_plain(incident.attack)} on {network_text(target)}"]
    if len(matches) > 1:
        notes += ["All rules together:", *_coverage(incident, matches, allow)]
    if not matches:
        reason = "every sender is on the allow-list" if incident.matches else "no header singles it out"
        notes.append(f"No rule: {reason}.")
    rules = [_rule(incident, match, allow, limit_pps) for match in matches]
    packet_bytes = max(round(incident.bytes / max(incident.packets, 1)), 20)
    return Plan(_plain(incident.id), target, allow, rules, packet_bytes, notes)
