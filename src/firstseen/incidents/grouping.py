"""Decides which episodes are one incident: one vector at one target, with its side effects."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from firstseen.cohorts.schema import SOURCE_PORT
from firstseen.cohorts.services import service_group
from firstseen.flows.addresses import Network, to_address, to_network
from firstseen.flows.state import State
from firstseen.incidents.episode import CONNECTED, Episode
from firstseen.rows import UNKNOWN

QUIET_SECONDS = 120
"""A pause this long ends an incident. Shorter ones are the gaps between pulses."""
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
        kinds = {(episode.protocol, episode.state) for episode in self.episodes if episode.whole_prefix}
        by_address = [episode for episode in self.covered if (episode.protocol, episode.state) in kinds]
        return max(
            self.episodes, by_address, key=lambda episodes: sum(episode.packets for episode in episodes)
        )

    @property
    def main(self) -> Episode:
        return max(self.episodes, key=_rank)


def _rank(episode: Episode) -> tuple[float, int, int]:
    return episode.packets, -episode.port, -episode.state


def _overlap(one: Episode, other: Episode, slack: int = _SLACK_SECONDS) -> bool:
    return one.first_second <= other.last_second + slack and other.first_second <= one.last_second + slack


def _is_icmp_error(episode: Episode) -> bool:
    return episode.state == State.ICMP and service_group(episode.protocol, episode.port) == "error"


def _is_side_effect(episode: Episode, main: Episode) -> bool:
    """Whether an episode at the same target is what the main one is bound to bring with it."""
    # Connections that were held in silence may be reset long after they were last seen.
    if not _overlap(episode, main, QUIET_SECONDS if main.state in CONNECTED else _SLACK_SECONDS):
        return False
    if episode.state == State.FRAGMENT:
        large = main.bytes >= _LARGE_PACKET * main.packets
        return episode.protocol == main.protocol and large and main.packets >= episode.packets / 50
    if _is_icmp_error(episode):  # From reflectors that have been shut.
        return main.port >= SOURCE_PORT and episode.packets < main.packets
    # A server under a flood of connections leaves some half open, and answers others late.
    same_service = (episode.protocol, episode.port) == (main.protocol, main.port)
    same_senders = np.isin(episode.sample["src_low"], main.sample["src_low"]).mean() >= _MOSTLY
    return main.state in CONNECTED and same_service and same_senders and episode.flows <= 3 * main.flows


def _at_one_target(episodes: list[Episode]) -> list[Group]:
    groups: list[Group] = []
    latest: dict[tuple, Group] = {}
    ends: dict[tuple, int] = {}
    for episode in sorted(episodes, key=lambda episode: episode.first_second):
        # Unknown cohorts have no name to share, so only their own identity joins them.
        identity = (episode.state, max(episode.port, SOURCE_PORT - 1)) if episode.name == UNKNOWN else ()
        vector = (episode.name, episode.protocol, *identity)
        if episode.name == UNKNOWN and episode.usual_pps is not None and episode.port < SOURCE_PORT:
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
    order = 0 if main.state in CONNECTED else 2 if main.state in (State.FRAGMENT, State.ICMP) else 1
    return order + (main.state == State.FRAGMENT), -main.packets


def _same_packets(address: Episode, prefix: Episode) -> bool:
    reflectors = (max(address.port, SOURCE_PORT - 1), max(prefix.port, SOURCE_PORT - 1))
    same_kind = (address.protocol, address.state) == (prefix.protocol, prefix.state)
    return same_kind and reflectors[0] == reflectors[1] and _overlap(address, prefix)


def _is_spread(prefix: Episode, inside: list[Episode]) -> bool:
    """Whether a prefix's episode is more than an attack on one or two of its addresses."""
    targets = len({episode.target for episode in inside})
    share = sum(episode.flows for episode in inside) / prefix.flows
    return targets > 2 or share < (0.45 if targets == 1 else 0.75)


def group(episodes: list[Episode]) -> list[Group]:
    """Groups the confirmed episodes of one prefix."""
    confirmed = [episode for episode in episodes if episode.confirmed_at is not None and not episode.is_echo]
    addresses = [episode for episode in confirmed if not episode.whole_prefix]
    covered_by: dict[Episode, Episode] = {}
    for prefix in (episode for episode in confirmed if episode.whole_prefix):
        inside = [episode for episode in addresses if _same_packets(episode, prefix)]
        if _is_spread(prefix, inside):
            covered_by |= dict.fromkeys(inside, prefix)
        else:
            covered_by[prefix] = max(inside, key=_rank)
    by_target = defaultdict(list)
    for episode in confirmed:
        if episode not in covered_by:
            by_target[episode.target].append(episode)
    groups = [found for together in by_target.values() for found in _at_one_target(together)]
    group_of = {episode: found for found in groups for episode in found.members}
    for episode, cover in covered_by.items():
        if cover in group_of:
            group_of[cover].covered.append(episode)
    return groups


def mark_echoes(by_prefix: Mapping[Network, list[Episode]]) -> None:
    """A victim's SYN-ACKs, resets and ICMP errors are no attack on those who seem to have asked for them."""
    for episodes in by_prefix.values():
        for episode in episodes:
            if episode.is_echo or not (episode.state == State.STRAY_REPLY or _is_icmp_error(episode)):
                continue
            sender = episode.sample[0]
            senders = [to_address(flow["src_high"], flow["src_low"]) for flow in episode.sample]
            for attack in by_prefix.get(to_network(sender["src_high"], sender["src_low"], True), ()):
                provoked = attack.state != episode.state and attack.confirmed_at is not None
                if provoked and not attack.is_echo and _overlap(attack, episode):
                    episode.is_echo |= sum(one in attack.target for one in senders) >= _MOSTLY * len(senders)
