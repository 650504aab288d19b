"""An incident's rules as text, in each format."""

from typing import Literal, get_args

from firstseen.flows.addresses import network_text
from firstseen.mitigation.flowspec import exabgp_lines, gobgp_lines
from firstseen.mitigation.matches import pcap_filter
from firstseen.mitigation.nftables import nftables_lines
from firstseen.mitigation.plan import Plan

RuleFormat = Literal["nftables", "gobgp", "exabgp", "bpf"]
RULE_FORMATS: tuple[RuleFormat, ...] = get_args(RuleFormat)

_LINES = {"nftables": nftables_lines, "gobgp": gobgp_lines, "exabgp": exabgp_lines}


def _pcap_expression(plan: Plan) -> str:
    if not plan.rules:
        return "less 0"  # An empty expression would match every packet.
    expression = pcap_filter(network_text(plan.target), [rule.match for rule in plan.rules])
    spared = " or ".join(f"src net {network}" for network in plan.allow)
    return f"({expression}) and not ({spared})" if spared else expression


def format_rules(plan: Plan, rule_format: RuleFormat) -> str:
    """A pcap filter comes bare, since it has no comments. The other formats carry the plan's notes."""
    if rule_format == "bpf":
        return _pcap_expression(plan)
    lines = _LINES[rule_format](plan) if plan.rules else ()
    return "\n".join([*(f"# {note}" for note in plan.notes), *lines])
