"""A file for `nft -f`. Each incident has a table of its own, so loading or removing one leaves the rest."""

from collections.abc import Iterable, Iterator

from firstseen.flows.schema import ICMP6
from firstseen.incidents.match import IPV6_HEADER_BYTES, Match
from firstseen.mitigation.plan import Plan, Rule

BEFORE_DEFRAGMENTATION = -450


def _set(values: Iterable[object]) -> str:
    return "{ " + ", ".join(map(str, values)) + " }"


def _fragment_condition(match: Match, family: str) -> str:
    if family == "ip":
        mask = 0x3FFF if match.first_fragments else 0x1FFF
        return f"ip protocol {match.protocol} ip frag-off & {mask:#x} != 0"
    return f"frag nexthdr {match.protocol}{'' if match.first_fragments else ' frag frag-off != 0'}"


def _conditions(match: Match, family: str) -> Iterator[str]:
    if match.sources:
        yield f"{family} saddr {_set(match.sources)}"
    if match.later_fragments:
        yield _fragment_condition(match, family)
    elif match.protocol is not None:
        yield f"meta l4proto {match.protocol}"
    if match.src_ports:
        yield f"th sport {_set(match.src_ports)}"
    if match.dst_ports:
        yield f"th dport {_set(match.dst_ports)}"
    if match.flags_mask:
        yield f"tcp flags & {match.flags_mask:#04x} == {match.flags_value:#04x}"
    if match.icmp_types:
        yield f"{'icmpv6' if match.protocol == ICMP6 else 'icmp'} type {_set(match.icmp_types)}"
    uncounted = IPV6_HEADER_BYTES if family == "ip6" else 0
    for comparison, length in ((">=", match.min_length), ("<=", match.max_length)):
        if length is not None:
            yield f"{family} length {comparison} {min(max(length - uncounted, 0), 0xFFFF)}"


def _statement(plan: Plan, rule: Rule, family: str) -> str:
    words = [f"{family} daddr {plan.target}", *_conditions(rule.match, family)]
    if rule.limit_pps:
        words.append(f"limit rate over {rule.limit_pps}/second burst {rule.limit_pps} packets")
    return " ".join([*words, "counter drop"])


def nftables_lines(plan: Plan) -> Iterator[str]:
    table = f"inet firstseen_{plan.id}"
    family = "ip" if plan.target.version == 4 else "ip6"
    yield "# Apply: nft -f FILE"
    yield f"# Undo: nft delete table {table}"
    yield f"table {table}"  # Declared first, so that the deletion works on the first load too.
    yield f"delete table {table}"
    yield f"table {table} {{"
    yield "  chain prerouting {"
    yield f"    type filter hook prerouting priority {BEFORE_DEFRAGMENTATION}; policy accept;"
    for network in plan.allow:
        yield f"    {family} saddr {network} accept"
    for rule in plan.rules:
        yield from (f"    # {line}" for line in rule.notes)
        yield f"    {_statement(plan, rule, family)}"
    yield "  }"
    yield "}"
