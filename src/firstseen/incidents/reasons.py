"""Why an incident was raised, in sentences that an operator can check."""

from collections.abc import Iterator

import numpy as np

from firstseen.cohorts.features import MIN_REFLECTORS
from firstseen.cohorts.networks import NamedNetwork
from firstseen.cohorts.schema import SOURCE_PORT, split_port
from firstseen.cohorts.scopes import Scope
from firstseen.cohorts.services import REFLECTOR_NAMES, service_group
from firstseen.detection.findings import Reason
from firstseen.flows.addresses import protocol_name
from firstseen.flows.schema import ANSWERED, FRAGMENTED, NO_SIZES
from firstseen.flows.state import STATE_NAMES, State
from firstseen.history.signature import Signature
from firstseen.incidents.episode import Episode
from firstseen.incidents.grouping import Group
from firstseen.incidents.totals import Totals, total, usual_and_peak_pps
from firstseen.rows import BENIGN, UNKNOWN

_NOTABLE_SHARE = 0.05
"""A port is named if it gets this share of what the main one does."""

_HEADLINES = {
    State.ESTABLISHED: "{pps} packets/s from {sources}, in {flows} answered flows",
    State.HALF_OPEN: "{pps} SYNs/s from {sources}, none completed",
    State.STRAY_REPLY: "{pps} SYN-ACKs or resets/s from {sources}, for connections never opened",
    State.STRAY_ACK: "{pps} ACKs/s from {sources}, outside any connection",
    State.ODD_FLAGS: "{pps} TCP packets/s from {sources}, with none of SYN, ACK or RST",
    State.BARE: "{pps} TCP packets/s from {sources}, in {flows} flows that carry no data",
    State.EMPTY: "{flows} connections from {sources} completed the handshake and sent no data",
    State.HELD: "{flows} connections from {sources} held open by a trickle of data, with no reply seen",
    State.CHATTY: "{pps} request-sized packets/s from {sources}, over {flows} connections",
    State.UNANSWERED: "{pps} {protocol} packets/s{size} from {sources}, with no reply seen",
    State.ICMP: "{pps} ICMP packets/s{size} from {sources}",
    State.FRAGMENT: "{pps} fragments/s from {sources}, with no first piece",
    State.TUNNEL: "{pps} tunnel packets/s from {sources}, with none sent back",
    State.SELF_ADDRESSED: "SYNs whose source address and port are the target's own",
    State.OVERLAPPING: "fragments from {sources} that overlap their datagram's first piece",
    State.OVERSIZED: "ICMP fragments from {sources} that reach past the 65,535 bytes that a packet may have",
}


def _rounded(value: float) -> str:
    """To three significant digits."""
    return f"{float(f'{value:.3g}'):,.0f}"


def _headline(episode: Episode, totals: Totals) -> str:
    has_sizes = not np.any(episode.sample["marks"] & NO_SIZES)
    return _HEADLINES[episode.state].format(
        pps=_rounded(totals.peak_pps),
        sources=f"{totals.sources:,} source{'s' if totals.sources != 1 else ''}",
        flows=f"{totals.flows:,}",
        protocol=protocol_name(episode.protocol).upper(),
        size=f" of about {_rounded(totals.bytes / max(totals.packets, 1))} bytes" if has_sizes else "",
    )


def _ports(episode: Episode, alike: list[Episode], totals: Totals) -> Iterator[str]:
    port, from_senders = split_port(episode.port)
    flows = episode.sample
    if episode.state == State.ICMP and port is not None:
        kind = service_group(episode.protocol, port).replace("-", " ")
        yield f"ICMP type {port}" + (f" ({kind})" if kind != "other" else "")
    elif from_senders and port is not None:
        service = f" ({REFLECTOR_NAMES[port]})" if port in REFLECTOR_NAMES else ""
        reason = f"all from source port {port}{service}"
        if totals.sources >= MIN_REFLECTORS:
            reason += ": the senders look like reflectors, and are victims too"
        yield reason
    elif port and flows["dst_port"].any():
        notable = (it for it in alike if it.packets >= _NOTABLE_SHARE * episode.packets)
        aimed_at = sorted({it.port for it in notable if 0 < it.port < SOURCE_PORT})
        yield f"aimed at port{'s' if len(aimed_at) > 1 else ''} {', '.join(map(str, aimed_at))}"
    elif (ports := len(np.unique(flows["dst_port"]))) > 1:
        yield f"spread over many ports: {ports} in a sample of {len(flows)} flows"


def _circumstances(episode: Episode, alike: list[Episode]) -> Iterator[str]:
    flows, windows = episode.sample, episode.windows
    if episode.scope != Scope.ADDRESS:
        addresses = len(set(zip(flows["dst_high"].tolist(), flows["dst_low"].tolist(), strict=True)))
        yield f"spread over the prefix: {addresses} addresses in a sample of {len(flows)} flows"
    if episode.state == State.HALF_OPEN and (answered := np.mean(flows["marks"] & ANSWERED != 0)) >= 0.1:
        yield f"the target answered {answered:.0%} of them"
    if episode.state in (State.UNANSWERED, State.ICMP) and np.any(flows["marks"] & FRAGMENTED):
        yield f"{np.mean(flows['marks'] & FRAGMENTED != 0):.0%} of the flows are fragmented"
    packets = windows["packets"].sum()
    for other in alike:
        if other is not episode and other.prefix == episode.prefix:
            packets += other.windows["packets"][np.isin(other.windows["second"], windows["second"])].sum()
    if 0.01 <= (share := packets / max(windows["target_packets"].sum(), 1)) < 0.99:
        yield f"{share:.0%} of the packets that the target received"
    if (sampling := flows["sampling"].max()) > 1:
        yield f"counts are scaled up from 1 in {sampling:,} sampling; sources are those seen"


def _term(name: str, values: list[float]) -> str:
    least, greatest = int(min(values)), int(max(values))
    span = f"{least:,}" if least == greatest else f"{least:,} to {greatest:,}"
    return {
        "state": f"{STATE_NAMES[least % len(STATE_NAMES)]} flows",
        "sender": "one new sender" if len(values) == 1 else f"{len(values)} new senders",
        "src_port": f"source port {least}",
        "dst_port": f"port {least}",
        "flags": f"TCP flags {least:#04x}",
        "packet_size": f"packets of {span} bytes",
        "packet_rate": f"{span} packets/s in a flow",
        "reply_percent": f"{span} bytes answered for 100 sent",
    }[name]


def signature_text(signature: Signature) -> str:
    return ", ".join(_term(name, values) for name, values in signature.items())


def _decision(found: Group, network: NamedNetwork | None) -> Iterator[str]:
    """What raised it, where that was not the model, and how it compares with the past."""
    episode, (usual, peak) = found.main, usual_and_peak_pps(found)
    if episode.cause == Reason.OVER_BASELINE:
        yield "a surge: at least five times the load in the baseline"
    if usual is not None and usual < 0.05:
        yield "the target usually receives next to none of this"
    elif usual is not None:
        rate = f"{usual:,.1f}" if usual < 100 else f"{usual:,.0f}"
        yield f"{peak / usual:,.1f} times the usual peak of {rate} such packets/s"
    if episode.signature:
        yield f"its signature, rare at this target before, is {signature_text(episode.signature)}"
    if episode.cause == Reason.FEWER_ANSWERS:
        yield "it looks like the usual users, but the share of flows that are answered has halved"
    if episode.cause == Reason.SAME_REQUEST:
        yield "most of its requests have one size, which was rare at this target before"
    if episode.cause == Reason.NO_REQUESTS:
        yield "most of its connections send no request, which was rare at this target before"
    if episode.cause == Reason.CEILING:
        yield "over the ceiling of 1 Gbit/s or 100,000 packets/s for traffic that the target did not ask for"
    if episode.cause == Reason.NETWORK_CEILING and network:
        by_unit = {"Mbit/s": network.ceiling_mbps, "packets/s": network.ceiling_pps}
        if ceilings := [f"{ceiling:,g} {unit}" for unit, ceiling in by_unit.items() if ceiling]:
            yield f"over the network's ceiling of {' or '.join(ceilings)}"
        else:
            yield "unanswered traffic from trusted addresses, perhaps forged, is over the default ceiling"


def explain(found: Group, totals: Totals, nearest: str, network: NamedNetwork | None) -> list[str]:
    """The incident's reasons. `totals` must leave out the side effects, which get sentences of their own."""
    main = found.main
    if main.scope == Scope.NETWORK:
        return [
            f"{_rounded(totals.peak_pps)} packets/s of all kinds from {totals.sources:,} sources",
            *_decision(found, network),
        ]
    alike = [episode for episode in found.episodes if episode.sensor == main.sensor]
    reasons = [_headline(main, totals), *_ports(main, alike, totals), *_decision(found, network)]
    reasons += _circumstances(main, alike)
    for state in dict.fromkeys(episode.state for episode in found.side_effects):
        effects = [episode for episode in found.side_effects if episode.state == state]
        reasons.append("with it came " + _headline(effects[0], total(effects)))
    if main.name == UNKNOWN:
        known = nearest not in (BENIGN, UNKNOWN)
        reasons.append("it fits no known kind" + (f"; the nearest is {nearest}" if known else ""))
    return reasons
