"""Reports, of a scan or of recorded incidents."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from ipaddress import ip_network
from itertools import islice
from pathlib import Path

from firstseen.app.extent import Extent
from firstseen.app.options import as_prefix
from firstseen.app.rules import plan_for
from firstseen.app.scanning import Scanner, TrafficScan
from firstseen.app.settings import Settings
from firstseen.errors import InputError
from firstseen.flows.addresses import Network, network_text
from firstseen.incidents.incident import to_datetime
from firstseen.outputs.customer import Customer
from firstseen.outputs.report import Scope, render_report, write_report
from firstseen.workspace.incidents import IncidentFilter, Summary
from firstseen.workspace.store import Store

_INCOMPLETE = "Some of the traffic could not be read as expected, so this report may be incomplete."
_NO_TRAFFIC = "No traffic of {} was among what was read, so this report can say nothing about it."


def _operators_prefixes(settings: Settings) -> list[Network]:
    return [*settings.own, *(prefix for network in settings.networks for prefix in network.prefixes)]


def _customer_at(target: Network, others: Iterable[Network]) -> Customer:
    """Whoever asks for a prefix means all of it, whatever is named inside."""
    outside = (it for it in others if not (it.overlaps(target) and it.prefixlen >= target.prefixlen))
    return Customer(network_text(target), [target], outside)


def write_scan_report(
    path: Path, scan: TrafficScan, scanner: Scanner, inputs: Sequence[Path], extent: Extent, with_rules: bool
) -> None:
    """With a target, it is for that customer, and holds rules only if they are asked for."""
    settings, reading = scanner.settings or Settings(), scanner.reading
    settings = settings.model_copy(update={"own": [*scanner.own, *settings.own]})
    dropped = [f"Left out: {count:,} {what}." for what, count in scan.pipeline.dropped.items() if count]
    scope = Scope(
        plan=partial(plan_for, settings=settings) if with_rules or not scanner.target else None,
        since=None if extent.first is None else to_datetime(extent.first),
        until=None if extent.last is None else to_datetime(extent.last),
        inputs=inputs,
        reading=reading,
        warnings=[*reading.notes, *dropped],
    )
    if scanner.target:
        customer = _customer_at(scanner.target, _operators_prefixes(settings))
        warnings = [_INCOMPLETE] if scope.warnings else []  # The notes name the operator's files.
        if extent.first is None and scanner.cluster is None:
            warnings.append(_NO_TRAFFIC.format(customer.name))
        scope = replace(scope, customer=customer, with_sensors=False, warnings=warnings)
    write_report(path, scan.incidents, scope)


def _network_customer(store: Store, name: str, settings: Settings) -> Customer:
    """Without its settings, a network is known only by the incidents that carry its name."""
    prefixes = [prefix for it in settings.networks if it.name == name for prefix in it.prefixes]
    recorded = store.incidents.each(IncidentFilter(network=name))
    if not (prefixes := prefixes or [ip_network(incident["target"]) for incident in recorded]):
        raise InputError(
            f"neither the settings nor any incident has a network named {name!r}",
            hint="name the settings with --config",
        )
    return Customer(name, prefixes, _operators_prefixes(settings))


def _is_for(customer: Customer, network: str | None, incident: Summary) -> bool:
    """An incident that carries another network's name is not theirs, even if its address now is."""
    if network and incident["network"] not in (None, network) and customer.owns(incident["target"]):
        return False
    return customer.is_concerned(incident["target"])


def _filter_words(where: IncidentFilter, limit: int | None) -> list[str]:
    words = [
        where.attack or where.attack_part,
        where.severity and f"{where.severity} severity",
        where.open is not None and ("open incidents" if where.open else "closed incidents"),
        where.network and where.target,
        limit and f"the latest {limit:,}",
    ]
    return [text for text in words if isinstance(text, str) and text]


def recorded_report(
    store: Store,
    settings: Settings,
    where: IncidentFilter,
    id: str | None = None,
    limit: int | None = None,
    with_rules: bool = False,
) -> str:
    """The page for one incident, target or network, or else for all. It never names a sensor."""
    one = store.incidents.summary(id) if id else None
    customer = None
    if where.network:
        customer = _network_customer(store, where.network, settings)
    elif target := where.target or (one and one["target"]):
        customer = _customer_at(as_prefix(target), _operators_prefixes(settings))
    if one and customer and not _is_for(customer, where.network, one):
        raise InputError(f"incident {one['id']} is not at {customer.name}")
    # The customer's prefixes also find attacks on a wider range, which carry no network's name.
    found = [one] if one else store.incidents.each(replace(where, network=None))
    found = (it for it in found if not customer or _is_for(customer, where.network, it))
    filters = [f"incident {one['id']}"] if one else _filter_words(where, limit)
    plan = partial(plan_for, settings=settings) if with_rules else None
    scope = Scope(customer, plan, with_sensors=False, since=where.since, until=where.until, filters=filters)
    return render_report(islice(found, limit), store.incidents.get, scope)
