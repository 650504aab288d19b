"""BGP FlowSpec (RFC 8955 and 8956), as commands for GoBGP and ExaBGP."""

from collections.abc import Iterator
from ipaddress import ip_network

from firstseen.incidents.match import Match
from firstseen.mitigation.plan import Plan, Rule

Components = dict[str, list[str]]
"""Each component's alternatives, in ExaBGP's spelling."""

_FLAGS = {"fin": "F", "syn": "S", "rst": "R", "push": "P", "ack": "A", "urgent": "U", "ece": "E", "cwr": "C"}


def _flags(match: Match, names: list[str]) -> list[str]:
    tests = [
        f"{'=' if match.flags_value >> bit & 1 else '!'}{name}"
        for bit, name in enumerate(names)
        if match.flags_mask >> bit & 1
    ]
    return ["&".join(tests)] if tests else []


def _components(match: Match, equals: str, flag_names: list[str]) -> Components:
    bounds = ((">=", match.min_length), ("<=", match.max_length))
    lengths = "&".join(f"{sign}{min(length, 0xFFFF)}" for sign, length in bounds if length is not None)
    components = {
        "protocol": [f"{equals}{match.protocol}"],
        "destination-port": [f"{equals}{port}" for port in match.dst_ports],
        "source-port": [f"{equals}{port}" for port in match.src_ports],
        "icmp-type": [f"{equals}{kind}" for kind in match.icmp_types],
        "tcp-flags": _flags(match, flag_names),
        "packet-length": [lengths] if lengths else [],
        "fragment": ["is-fragment"] if match.later_fragments else [],
    }
    return {name: values for name, values in components.items() if values}


def _routes(plan: Plan, rule: Rule) -> Iterator[tuple[list[str], str]]:
    """Prefixes and an action. A route holds one source, and the one with the longer source wins."""
    destination = f"destination {plan.target}"
    sources = [ip_network(source) for source in rule.match.sources]
    for allowed in plan.allow:
        if not sources or any(allowed.overlaps(source) for source in sources):
            yield [destination, f"source {allowed}"], "accept"
    action = f"rate-limit {rule.limit_pps * plan.packet_bytes}" if rule.limit_pps else "discard"
    for source in sources:
        yield [destination, f"source {source}"], action
    if not sources:
        yield [destination], action


def gobgp_lines(plan: Plan) -> Iterator[str]:
    command = f"gobgp global rib -a ipv{plan.target.version}-flowspec"
    for rule in plan.rules:
        yield from (f"# {line}" for line in rule.notes)
        components = _components(rule.match, "==", list(_FLAGS.values()))
        fields = [f"{name} '{' '.join(values)}'" for name, values in components.items()]
        for prefixes, action in _routes(plan, rule):
            match = " ".join(prefixes + fields)
            yield f"{command} add match {match} then {action}"
            yield f"# Undo: {command} del match {match}"


def exabgp_lines(plan: Plan) -> Iterator[str]:
    renamed = {"protocol": "next-header"} if plan.target.version == 6 else {}
    for rule in plan.rules:
        yield from (f"# {line}" for line in rule.notes)
        components = _components(rule.match, "=", list(_FLAGS))
        fields = [f"{renamed.get(name, name)} [ {' '.join(values)} ]" for name, values in components.items()]
        for prefixes, action in _routes(plan, rule):
            route = f"flow route {{ match {{ {'; '.join(prefixes + fields)}; }} then {{ {action}; }} }}"
            yield f"announce {route}"
            yield f"# Undo: withdraw {route}"
