"""Why an incident was raised, in sentences that an operator can check."""

from collections.abc import Iterator

import numpy as np

from firstseen.cohorts.features import MIN_REFLECTORS
from firstseen.cohorts.schema import split_port
from firstseen.cohorts.services import REFLECTOR_NAMES, service_group
from firstseen.flows.addresses import protocol_name
from firstseen.flows.schema import ANSWERED, FRAGMENTED
from firstseen.flows.state import State
from firstseen.incidents.episode import Episode
from firstseen.incidents.grouping import Group
from firstseen.incidents.totals import Totals, total
from firstseen.rows import BENIGN, UNKNOWN

_WHAT = {
    State.ESTABLISHED: "{pps} packets/s from {sources}, in {flows} answered flows",
    State.HALF_OPEN: "{pps} SYNs/s from {sources}, none completed",
    State.STRAY_REPLY: "{pps} SYN-ACKs or resets/s from {sources}, for connections never opened",
    State.STRAY_ACK: "{pps} ACKs/s from {sources}, outside any connection",
    State.ODD_FLAGS: "{pps} TCP packets/s from {sources}, with none of SYN, ACK or RST",
    State.BARE: "{pps} TCP packets/s from {sources}, in {flows} flows that carry no data",
    State.EMPTY: "{flows} connections from {sources} completed the handshake and sent no data",
    State.HELD: "{flows} connections from {sources} held open by a trickle of data, with no reply seen",
    State.CHATTY: "{pps} request-sized packets/s from {sources}, over {flows} connections",
    State.UNANSWERED: "{pps} {protocol} packets/s of about {size} bytes from {sources}, with no reply seen",
    State.ICMP: "{pps} ICMP packets/s of about {size} bytes from {sources}",
    State.FRAGMENT: "{pps} fragments/s from {sources}, with no first piece",
    State.TUNNEL: "{pps} tunnel packets/s from {sources}, with none sent back",
    State.SELF_ADDRESSED: "SYNs whose source address and port are the target's own",
    State.OVERLAPPING: "fragments from {sources} that overlap their datagram's first piece",
    State.OVERSIZED: "ICMP fragments from {sources} that reach past the 65,535 bytes that a packet may have",
}


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.0f}"


def _headline(episode: Episode, totals: Totals) -> str:
    return _WHAT[episode.state].format(
        pps=_rounded(totals.peak_pps),
        sources=f"{totals.sources:,} source{'s' if totals.sources != 1 else ''}",
        flows=f"{totals.flows:,}",
        protocol=protocol_name(episode.protocol).upper(),
        size=_rounded(totals.bytes / max(totals.packets, 1)),
    )


def _ports(episode: Episode, totals: Totals) -> Iterator[str]:
    port, from_senders = split_port(episode.port)
    flows = episode.sample
    if episode.state == State.ICMP and port is not None:
        kind = service_group(episode.protocol, port).replace("-", " ")
        yield f"ICMP type {port}" + (f" ({kind})" if kind != "other" else "")
    elif from_senders and port is not None:
        service = f" ({REFLECTOR_NAMES[port]})" if port in REFLECTOR_NAMES else ""
        reflected = ": the senders look like reflectors, and are victims too" * (
            totals.sources >= MIN_REFLECTORS
        )
        yield f"all from source port {port}{service}{reflected}"
    elif port and flows["dst_port"].any():
        yield f"aimed at port {port}"
    elif (ports := len(np.unique(flows["dst_port"]))) > 1:
        yield f"spread over many ports: {ports} in a sample of {len(flows)} flows"


def _circumstances(episode: Episode) -> Iterator[str]:
    flows, windows = episode.sample, episode.windows
    if episode.whole_prefix:
        addresses = len(np.unique(flows["dst_low"]))
        yield f"spread over the prefix: {addresses} addresses in a sample of {len(flows)} flows"
    if episode.state == State.HALF_OPEN and (answered := np.mean(flows["marks"] & ANSWERED != 0)) >= 0.1:
        yield f"the target answered {answered:.0%} of them"
    if episode.state in (State.UNANSWERED, State.ICMP) and np.any(flows["marks"] & FRAGMENTED):
        yield f"{np.mean(flows['marks'] & FRAGMENTED != 0):.0%} of the flows are fragmented"
    if episode.usual_pps is not None:
        yield f"a surge: the baseline has at most {episode.usual_pps:,.1f} such packets/s at this target"
    if 0.01 <= (share := windows["packets"].sum() / max(windows["target_packets"].sum(), 1)) < 0.99:
        yield f"{share:.0%} of the packets that the target received"
    if (sampling := flows["sampling"].max()) > 1:
        yield f"counts are scaled up from 1 in {sampling:,} sampling; sources are those seen"


def explain(found: Group, totals: Totals, nearest: str) -> list[str]:
    """`totals` are those without the side effects."""
    main = found.main
    reasons = [_headline(main, totals), *_ports(main, totals), *_circumstances(main)]
    for state in dict.fromkeys(episode.state for episode in found.side_effects):
        alike = [episode for episode in found.side_effects if episode.state == state]
        reasons.append("with it came " + _headline(alike[0], total(alike)))
    if main.name == UNKNOWN:
        reasons.append("it fits no known kind" + (f"; the nearest is {nearest}" if nearest != BENIGN else ""))
    return reasons
