"""Decides which episodes are one incident: one vector at one target, with its side effects."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from firstseen.cohorts.schema import SOURCE_PORT
from firstseen.cohorts.scopes import Scope, prefix_around
from firstseen.cohorts.services import is_icmp_error
from firstseen.detection.findings import DECIDERS
from firstseen.detection.thresholds import FEW_TARGETS, QUIET_SECONDS
from firstseen.detection.tracks import CONNECTED
from firstseen.flows.addresses import Network, to_address
from firstseen.flows.state import State
from firstseen.incidents.episode import SCAN, Episode, add_rates
from firstseen.incidents.samples import common_prefix
from firstseen.rows import UNKNOWN

_SLACK_SECONDS = 10
_MOSTLY = 0.8
_LARGE_PACKET = 400


@dataclass
class Group:
    episodes: list[Episode]
    """Those that carry the attack, and give it its name."""
    side_effects: list[Episode] = field(default_factory=list)
    """Counted in the incident."""
    covered: list[Episode] = field(default_factory=list)
    """The same packets again, seen by address instead of by prefix or the reverse."""

    @property
    def members(self) -> list[Episode]:
        return self.episodes + self.side_effects + self.covered

    @property
    def carriers(self) -> list[Episode]:
        """A prefix misses the seconds in which under three addresses were hit, so theirs may be fuller."""
        scopes = {(episode.protocol, episode.state): episode.scope for episode in self.episodes}
        narrower = [it for it in self.covered if it.scope < scopes.get((it.protocol, it.state), 0)]
        choices = [self.episodes, *([it for it in narrower if it.scope == scope] for scope in Scope)]
        return max(choices, key=lambda episodes: sum(episode.packets for episode in episodes))

    @property
    def main(self) -> Episode:
        return max(self.episodes, key=_rank)


def _rank(episode: Episode) -> tuple[float, int, int]:
    return episode.packets, -episode.port, -episode.state


def _overlap(one: Episode, other: Episode, slack: int = _SLACK_SECONDS) -> bool:
    return one.first_second <= other.last_second + slack and other.first_second <= one.last_second + slack


def _is_icmp_error(episode: Episode) -> bool:
    return is_icmp_error(episode.protocol, episode.state, episode.port)


def _senders(episode: Episode) -> np.ndarray:
    return episode.sample[["src_high", "src_low"]]


def _may_be_fragments(episode: Episode) -> bool:
    """softflowd reports the later fragments of an IPv6 datagram under protocol 0."""
    return episode.state == State.FRAGMENT or episode.protocol == 0


def _is_side_effect(episode: Episode, main: Episode) -> bool:
    """Whether an episode at the same target is what the main one is bound to bring with it."""
    # Connections that were held in silence may be reset long after they were last seen.
    if not _overlap(episode, main, QUIET_SECONDS if main.state in CONNECTED else _SLACK_SECONDS):
        return False
    if _may_be_fragments(episode):
        large = main.bytes >= _LARGE_PACKET * main.packets
        return episode.protocol in (main.protocol, 0) and large and main.packets >= episode.packets / 50
    if _is_icmp_error(episode):  # From reflectors that have been shut.
        return main.port >= SOURCE_PORT and episode.packets < main.packets
    # A server under a flood of connections leaves some half open, and answers others late.
    same_service = (episode.protocol, episode.port) == (main.protocol, main.port)
    same_senders = np.isin(_senders(episode), _senders(main)).mean() >= _MOSTLY
    return main.state in CONNECTED and same_service and same_senders and episode.flows <= 3 * main.flows


def _at_one_target(episodes: list[Episode]) -> list[Group]:
    groups: list[Group] = []
    latest: dict[tuple, Group] = {}
    ends: dict[tuple, int] = {}
    for episode in sorted(episodes, key=lambda episode: episode.first_second):
        # Unknown cohorts have no name to share, so only their own identity joins them.
        identity = (episode.state, max(episode.port, SOURCE_PORT - 1)) if episode.name == UNKNOWN else ()
        vector = (episode.name, episode.protocol, *identity)
        if episode.name == UNKNOWN and DECIDERS[episode.cause] == "history" and episode.port < SOURCE_PORT:
            vector = ("surge", episode.protocol)  # A surge brings more of every state.
        if vector not in latest or episode.first_second > ends[vector] + QUIET_SECONDS:
            groups.append(Group([]))
            latest[vector], ends[vector] = groups[-1], episode.last_second
        latest[vector].episodes.append(episode)
        ends[vector] = max(ends[vector], episode.last_second)
    kept: list[tuple[Group, Episode]] = []
    for found in sorted(groups, key=_precedence):
        main = found.main
        cause = next((other for other, leader in kept if _is_side_effect(main, leader)), None)
        if cause:
            cause.side_effects += found.episodes
        else:
            kept.append((found, main))
    return [found for found, _ in kept]


def _precedence(found: Group) -> tuple[int, float]:
    """Causes come before their possible side effects."""
    main = found.main
    if _may_be_fragments(main):
        return 3, -main.packets
    return 0 if main.state in CONNECTED else 2 if main.state == State.ICMP else 1, -main.packets


def _same_packets(address: Episode, prefix: Episode) -> bool:
    reflectors = (max(address.port, SOURCE_PORT - 1), max(prefix.port, SOURCE_PORT - 1))
    same_kind = (address.protocol, address.state) == (prefix.protocol, prefix.state)
    return same_kind and reflectors[0] == reflectors[1] and _overlap(address, prefix)


def _is_spread(wide: Episode, inside: list[Episode]) -> bool:
    """Whether a prefix's episode says more than those of the few addresses or subnets inside it.

    Where it does not, they get an incident each, and their healthy neighbours stay out of counts and rules.
    """
    targets = {episode.target for episode in inside}
    if len(targets) > FEW_TARGETS or (len(targets) > 2 and wide.name == SCAN):
        return True
    filled = sum(target.num_addresses for target in targets)
    if len(targets) > 1 and filled > 2 and filled >= _MOSTLY * common_prefix(targets).num_addresses:
        return True
    usual = (wide.usual_pps or 0) * (wide.last_second + 1 - wide.first_second)
    by_packets = sum(episode.packets for episode in inside) / max(wide.packets - usual, 1)
    share = max(by_packets, sum(episode.flows for episode in inside) / wide.flows)
    return share < (0.45 if len(targets) == 1 else 0.75)


def _covers(confirmed: list[Episode]) -> dict[Episode, Episode]:
    """For each episode whose packets are also those of another scope, the episode that speaks for them."""
    covered_by: dict[Episode, Episode] = {}
    for scope in (Scope.SUBNET, Scope.BLOCK):
        narrower = defaultdict(list)
        wide_ones = [episode for episode in confirmed if episode.scope == scope]
        for episode in confirmed if wide_ones else ():
            if episode.scope < scope and episode not in covered_by:
                narrower[episode.prefix.supernet(new_prefix=wide_ones[0].prefix.prefixlen)].append(episode)
        for wide in wide_ones:
            inside = [episode for episode in narrower[wide.prefix] if _same_packets(episode, wide)]
            if _is_spread(wide, inside):
                covered_by |= dict.fromkeys(inside, wide)
            else:
                covered_by[wide] = max(inside, key=_rank)
    return {episode: covered_by.get(cover, cover) for episode, cover in covered_by.items()}


def _note_joint_peaks(groups: list[Group]) -> None:
    """Vectors at one target fill the same link, so each learns the peak of their sum in its own time."""
    by_sensor = defaultdict(list)
    for found in groups:
        for episode in found.carriers + found.side_effects if found.main.name != SCAN else ():
            by_sensor[episode.sensor].append(episode)
    for episodes in by_sensor.values():
        rates = add_rates([episode.rates for episode in episodes])
        for episode in episodes:
            own = rates[
                (rates["second"] >= episode.rates["second"][0]) & (rates["second"] <= episode.last_second)
            ]
            peaks = own["packets"].max(initial=0), 8 * own["bytes"].max(initial=0)
            episode.joint_peaks = tuple(np.maximum(episode.joint_peaks, peaks).tolist())


def group(episodes: list[Episode]) -> list[Group]:
    """Groups the confirmed episodes of one block."""
    confirmed = [episode for episode in episodes if episode.confirmed_at is not None and not episode.is_echo]
    covered_by = _covers(confirmed)
    by_target = defaultdict(list)
    for episode in confirmed:
        if episode not in covered_by:
            by_target[episode.prefix, episode.scope].append(episode)
    at_targets = [_at_one_target(together) for together in by_target.values()]
    group_of = {episode: found for groups in at_targets for found in groups for episode in found.members}
    for episode, cover in covered_by.items():
        if cover in group_of:
            group_of[cover].covered.append(episode)
    for groups in at_targets:
        if len(groups) > 1:
            _note_joint_peaks(groups)
    return [found for groups in at_targets for found in groups]


def mark_echoes(by_block: Mapping[Network, list[Episode]]) -> None:
    """A victim's SYN-ACKs, resets and ICMP errors are no attack on those who seem to have asked for them."""
    for episodes in by_block.values():
        for episode in episodes:
            if episode.is_echo or not (episode.state == State.STRAY_REPLY or _is_icmp_error(episode)):
                continue
            sender = episode.sample[0]
            senders = [to_address(flow["src_high"], flow["src_low"]) for flow in episode.sample]
            for attack in by_block.get(prefix_around(sender["src_high"], sender["src_low"], Scope.BLOCK), ()):
                provoked = attack.state != episode.state and attack.confirmed_at is not None
                if provoked and not attack.is_echo and _overlap(attack, episode):
                    episode.is_echo |= sum(one in attack.target for one in senders) >= _MOSTLY * len(senders)
