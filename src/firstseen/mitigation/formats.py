"""An incident's rules as text, in each format."""

from typing import Any, Literal, get_args

from firstseen.mitigation.blackhole import blackhole_lines
from firstseen.mitigation.flowspec import exabgp_lines, gobgp_lines, gobgp_routes
from firstseen.mitigation.nftables import nftables_lines
from firstseen.mitigation.pcap import pcap_filter
from firstseen.mitigation.plan import Plan

RuleFormat = Literal["nftables", "gobgp", "exabgp", "bpf", "blackhole"]
RULE_FORMATS: tuple[RuleFormat, ...] = get_args(RuleFormat)

_LINES = {"nftables": nftables_lines, "gobgp": gobgp_lines, "exabgp": exabgp_lines}


def format_rules(plan: Plan, rule_format: RuleFormat) -> str:
    """A pcap filter comes bare, since it has no comments. The other formats carry the plan's notes."""
    if rule_format == "bpf":
        return pcap_filter(plan.target, [rule.match for rule in plan.rules], plan.allow)
    if rule_format == "blackhole":
        return "\n".join([f"# {plan.notes[0]}", *blackhole_lines(plan.blackhole)])
    lines = _LINES[rule_format](plan) if plan.rules else ()
    return "\n".join([*(f"# {note}" for note in plan.notes), *lines])


def rules_as_json(plan: Plan) -> dict[str, Any]:
    """Every format's text, and under `flowspec` GoBGP's arguments as lists, which need no shell."""
    routes = [route._asdict() for rule in plan.rules for route in gobgp_routes(plan, rule)]
    return {name: format_rules(plan, name) for name in RULE_FORMATS} | {"flowspec": routes}
