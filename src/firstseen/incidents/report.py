"""A group of episodes to the incident that is shown and stored."""

import hashlib

import numpy as np

from firstseen.cohorts.networks import NamedNetwork, NetworkMap
from firstseen.cohorts.schema import SOURCE_PORT, split_port
from firstseen.cohorts.scopes import Scope
from firstseen.cohorts.sketches import lowest
from firstseen.detection.findings import DECIDERS
from firstseen.flows.addresses import Network, network_text, protocol_name, to_address
from firstseen.flows.schema import ICMP, ICMP6, SECOND, join_records
from firstseen.flows.state import STATE_NAMES
from firstseen.incidents.episode import Episode
from firstseen.incidents.grouping import Group
from firstseen.incidents.incident import Incident, Vector, to_datetime
from firstseen.incidents.reasons import explain
from firstseen.incidents.samples import by_packets, by_sender, common_prefix, senders_text
from firstseen.incidents.severity import severity
from firstseen.incidents.totals import total
from firstseen.rows import UNKNOWN

TOP = 10
MAX_VECTORS = 8


def _identifier(found: Group) -> str:
    """From the episode that was confirmed first, so it stays the same as the incident grows or is renamed."""
    first = min(found.members, key=lambda one: (one.confirmed_at, -one.scope, one.state, one.port))
    identity = f"{first.prefix} {first.protocol} {first.state:d} {first.port} {first.start // SECOND}"
    return hashlib.sha256(identity.encode()).hexdigest()[:8]


def _local_flows(flows: np.ndarray, own: list[Network]) -> np.ndarray:
    senders = (to_address(flow["src_high"], flow["src_low"]) for flow in flows)
    return flows[np.array([any(sender in network for network in own) for sender in senders], bool)]


def _direction(target: Network, from_inside: bool, own: list[Network]) -> str | None:
    if not own:
        return None
    if any(network.version == target.version and network.overlaps(target) for network in own):
        return "internal" if from_inside else "inbound"
    return "outbound" if from_inside else "transit"


def _top_ports(main: Episode, flows: np.ndarray) -> list[int]:
    """The target's ports, after the reflectors' own if they share one."""
    if main.protocol in (ICMP, ICMP6):
        return []
    ports = flows["dst_port"][by_packets(flows["dst_port"], flows)[0]].tolist()
    return ([main.port - SOURCE_PORT] * (main.port >= SOURCE_PORT) + ports)[:TOP]


def _target(found: Group, network: NamedNetwork | None) -> Network:
    """The narrowest prefix that holds all of the vectors. A network's ceiling blames none but its own."""
    if found.main.scope != Scope.NETWORK or network is None:
        return common_prefix([episode.target for episode in found.episodes])
    addresses = [to_address(*halves) for halves in found.main.sample[["dst_high", "dst_low"]].tolist()]
    busiest = max(network.prefixes, key=lambda prefix: sum(address in prefix for address in addresses))
    narrowest = found.main.target
    return narrowest if narrowest[0] in busiest and narrowest[-1] in busiest else busiest


def _vector(episode: Episode) -> Vector:
    peak = float(episode.rates["packets"].max())
    state, unknown = STATE_NAMES[episode.state], episode.name == UNKNOWN
    return Vector(
        episode.protocol,
        state,
        *split_port(episode.port),
        peak,
        episode.sample,
        episode.windows,
        unknown,
        episode.signature,
    )


def to_incident(
    found: Group, sensors: list[str], own: list[Network], networks: NetworkMap, is_open: bool
) -> Incident:
    main, counted = found.main, found.carriers + found.side_effects
    leading = sorted(found.episodes, key=lambda episode: -episode.packets)[:MAX_VECTORS]
    leading += found.side_effects[:MAX_VECTORS]
    totals, network = total(counted), networks.holding(main.sample)
    target = _target(found, network)
    flows = join_records([episode.sample for episode in found.episodes])
    nearest = main.nearest.most_common(1)[0][0]
    local = _local_flows(flows, own) if own else flows[:0]
    is_named = network is not None and bool(own)
    direction = _direction(target, 2 * len(local) > len(flows), [target] if is_named else own)
    blamed = local if direction == "outbound" else flows
    senders = senders_text(blamed.take(by_sender(blamed)[0][:TOP]))
    reasons = explain(found, total(found.carriers) if found.side_effects else totals, nearest, network)
    if direction == "outbound":
        reasons.append(
            f"sent from the own network, by {', '.join(senders)}" + " and more" * (totals.sources > TOP)
        )
    return Incident(
        id=_identifier(found),
        attack=main.name,
        target=network_text(target),
        protocol="any" if main.scope == Scope.NETWORK else protocol_name(main.protocol),
        start=to_datetime(min(episode.start for episode in counted)),
        end=to_datetime(max(episode.end for episode in counted)),
        flows=totals.flows,
        packets=totals.packets,
        bytes=totals.bytes,
        peak_pps=totals.peak_pps,
        peak_bps=totals.peak_bps,
        sources=totals.sources,
        top_sources=senders,
        top_ports=_top_ports(main, flows),
        sensors=sorted(sensors[sensor] for sensor in totals.sensor_pps),
        sensor_pps={sensors[sensor]: rate for sensor, rate in totals.sensor_pps.items()},
        direction=direction,
        severity=severity(found, totals, network),
        reasons=reasons,
        filter="",
        nearest=nearest,
        open=is_open,
        matches=[],
        vectors=[_vector(episode) for episode in leading],
        bystanders=lowest(join_records([main.bystanders, main.healthy_flows])),
        rates=totals.rates,
        sender_sketch=np.max([episode.sketch for episode in counted], axis=0),
        decided_by=DECIDERS[min(found.episodes, key=lambda one: (one.confirmed_at, -one.packets)).cause],
        usual_pps=None if main.usual_pps is None else round(main.usual_pps, 1),
        network=network.name if network else None,
    )
