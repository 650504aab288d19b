"""Hands rules to the real tcpdump, nft, GoBGP and ExaBGP. The last three run in namespaces of their own."""

import json
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path

from firstseen.mitigation.formats import RuleFormat, format_rules
from firstseen.mitigation.plan import Plan

Shell = Callable[[str], str]
"""Runs a script in the folder, in a new network namespace, and returns what it prints."""

_FAMILIES = ("ipv4-flowspec", "ipv6-flowspec", "ipv4-unicast", "ipv6-unicast")
_GOBGP = f"""
[global.config]
as = 64512
router-id = "192.0.2.1"
port = 1790
local-address-list = ["127.0.0.1"]
[[neighbors]]
config = {{ neighbor-address = "127.0.0.2", peer-as = 64512 }}
transport.config.passive-mode = true
afi-safis = [{", ".join(f'{{ config.afi-safi-name = "{family}" }}' for family in _FAMILIES)}]
"""
_EXABGP = """
process rules { run /usr/bin/tail -n +1 -f FOLDER/commands; encoder text; }
neighbor 127.0.0.1 {
  router-id 192.0.2.2; local-address 127.0.0.2; local-as 64512; peer-as 64512; connect 1790;
  family { ipv4 flow; ipv6 flow; ipv4 unicast; ipv6 unicast; }
  api { processes [ rules ]; }
}
"""
_BOTH_DAEMONS = """
gobgpd -f gobgp.toml --api-hosts 127.0.0.1:50051 --pprof-disable > gobgp.log 2>&1 &
until gobgp neighbor 2> /dev/null | grep -q 127.0.0.2; do sleep 0.1; done
routes() { for family in ipv4-flowspec ipv6-flowspec ipv4 ipv6; do gobgp global rib -a $family -j; done; }
count() { routes | grep -o '"best"' | wc -l; }
until_there_are() { until [ $(count) = $1 ]; do sleep 0.3; done; }
. ./add.sh; routes > from-gobgp; announced=$(count); . ./del.sh; until_there_are 0
export exabgp_daemon_user=root exabgp_daemon_drop=false exabgp_api_ack=false exabgp_api_cli=false
exabgp exabgp.conf > exabgp.log 2>&1 &
until_there_are $announced; routes > from-exabgp
cat withdrawals >> commands; until_there_are 0
"""
_COMMUNITIES, _EXTENDED_COMMUNITIES = 8, 16


def packets_taken(capture: Path, expression: str = "") -> int:
    command = ["tcpdump", "--count", "-r", str(capture), expression]
    return int(subprocess.run(command, capture_output=True, check=True).stdout.split()[0])


def text_of(plans: Sequence[Plan], rule_format: RuleFormat) -> str:
    return "".join(format_rules(plan, rule_format) + "\n" for plan in plans)


def comments(text: str, label: str) -> str:
    """The commands that stand in comments, such as those after `# Undo:`."""
    return "".join(dict.fromkeys(re.findall(rf"(?m)^# {label}: (.*\n)", text)))


def _meaning(listing: str) -> dict[str, list]:
    """Each route's components, with its action or community, as GoBGP decoded them."""
    return {
        route: [
            attribute.get("value", attribute.get("communities"))
            for attribute in paths[0]["attrs"]
            if attribute["type"] in (_COMMUNITIES, _EXTENDED_COMMUNITIES)
        ]
        for line in listing.splitlines()
        for route, paths in json.loads(line).items()
    }


def announced_routes(plans: Sequence[Plan], folder: Path, shell: Shell) -> tuple[dict, dict]:
    """The routes that GoBGP's commands give, and those that ExaBGP's give. Each then withdraws them all."""
    gobgp, exabgp, blackhole = (text_of(plans, name) for name in ("gobgp", "exabgp", "blackhole"))
    files = {
        "gobgp.toml": _GOBGP,
        "exabgp.conf": _EXABGP.replace("FOLDER", str(folder)),
        "add.sh": gobgp + blackhole,
        "del.sh": comments(gobgp + blackhole, "Undo"),
        "commands": exabgp + comments(blackhole, "ExaBGP"),
        "withdrawals": comments(exabgp, "Undo") + comments(blackhole, "ExaBGP undo"),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    shell(_BOTH_DAEMONS)
    return _meaning((folder / "from-gobgp").read_text()), _meaning((folder / "from-exabgp").read_text())
