"""An incident's rules under the user's settings. The command line, the console and the hook all ask here."""

from firstseen.app.settings import Settings
from firstseen.incidents.incident import Incident
from firstseen.mitigation.plan import Plan, plan_rules


def plan_for(incident: Incident, settings: Settings, limit_pps: int | None = None) -> Plan:
    return plan_rules(
        incident,
        settings.allow,
        limit_pps,
        own=settings.own,
        networks=settings.named_networks(),
        community=settings.blackhole_community,
    )
