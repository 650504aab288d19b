"""Decides which episodes are one incident: one vector at one target, with its side effects."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from firstseen.cohorts.schema import SOURCE_PORT
from firstseen.cohorts.scopes import Scope
from firstseen.cohorts.services import is_icmp_error
from firstseen.cohorts.sketches import describe
from firstseen.detection.findings import DECIDERS
from firstseen.detection.states import CONNECTION_ATTACKS, CONVERSING, HANDSHAKES
from firstseen.detection.thresholds import QUIET_SECONDS
from firstseen.flows.state import State
from firstseen.incidents.episode import SCAN, Episode, Stage
from firstseen.incidents.overlaps import (
    by_size,
    find_duplicates,
    reflector_port,
    split_at_pauses,
    spread_over_block,
)
from firstseen.incidents.rates import add_rates
from firstseen.rows import UNKNOWN

_IPV6_FRAGMENT = 44
"""nfpcapd reports IPv6 fragments under the number of their header, and not under their protocol."""
_MIN_FRAGMENTED_SIZE, _MAX_FRAGMENTS_PER_PACKET = 400, 50
_SAME_SENDERS = 0.8
_MAX_SKETCH_FILL = 0.75
"""With more of its registers in use, from about 6,000 senders, a sketch seems to hold strangers too."""
_MAX_FLOWS_PER_CONNECTION = 3


@dataclass
class Group:
    episodes: list[Episode]
    """Those that are the attack, and give it its name."""
    side_effects: list[Episode] = field(default_factory=list)
    """What the attack brought with it. They are counted in the incident."""
    duplicates: list[Episode] = field(default_factory=list)
    """The same packets again, seen by address instead of by prefix or the reverse."""

    @property
    def members(self) -> list[Episode]:
        return self.episodes + self.side_effects + self.duplicates

    @property
    def main(self) -> Episode:
        return max(self.episodes, key=by_size)

    @property
    def fullest(self) -> list[Episode]:
        """The episodes to count the attack by.

        A prefix has no cells for seconds in which under three addresses were hit, so theirs may hold more.
        """
        if not self.duplicates:
            return self.episodes
        scopes = {(episode.protocol, episode.state): episode.scope for episode in self.episodes}
        narrower = [it for it in self.duplicates if it.scope < scopes.get((it.protocol, it.state), 0)]
        choices = [self.episodes, *([it for it in narrower if it.scope == scope] for scope in Scope)]
        return max(choices, key=lambda episodes: sum(episode.packets for episode in episodes))


def group(episodes: list[Episode]) -> list[Group]:
    """Groups the confirmed episodes of one block."""
    confirmed = [episode for episode in episodes if episode.stage is Stage.CONFIRMED]
    counted_in = find_duplicates(confirmed)
    distinct = [episode for episode in confirmed if episode not in counted_in]
    spread = spread_over_block(distinct)
    by_target = defaultdict(list)
    for episode in distinct:
        target = (episode.block, Scope.BLOCK) if episode in spread else (episode.prefix, episode.scope)
        by_target[target].append(episode)
    at_targets = [_group_at_one_target(together) for together in by_target.values()]

    group_of = {episode: found for groups in at_targets for found in groups for episode in found.members}
    for duplicate, episode in counted_in.items():
        if episode in group_of:
            group_of[episode].duplicates.append(duplicate)
    for groups in at_targets:
        if len(groups) > 1:
            _note_joint_peaks(groups)
    return [found for groups in at_targets for found in groups]


def _kind(episode: Episode) -> tuple:
    """Episodes of one kind at one target are one attack."""
    if episode.name != UNKNOWN:
        return episode.name, episode.protocol
    if DECIDERS[episode.cause] == "history" and episode.port < SOURCE_PORT:
        return "surge", episode.protocol  # A surge brings more flows in every state.
    return UNKNOWN, episode.protocol, episode.state, reflector_port(episode)


def _group_at_one_target(episodes: list[Episode]) -> list[Group]:
    by_kind = defaultdict(list)
    for episode in sorted(episodes, key=lambda episode: episode.first_second):
        by_kind[_kind(episode)].append(episode)
    candidates = [Group(run) for alike in by_kind.values() for run in split_at_pauses(alike, QUIET_SECONDS)]
    if len(candidates) == 1:
        return candidates
    candidates.sort(key=_causes_first)
    mains = [candidate.main for candidate in candidates]
    firsts, lasts = np.array([(main.first_second, main.last_second) for main in mains]).T
    is_incident = np.zeros(len(candidates), bool)
    for index, main in enumerate(mains):
        # A long recording may hold thousands of attacks on one target, so only those close in time are tried.
        is_near = (firsts <= main.last_second + QUIET_SECONDS) & (lasts >= main.first_second - QUIET_SECONDS)
        near = np.flatnonzero(is_incident & is_near)
        causes = (other for other in near if _is_side_effect(main, mains[other]))
        if (cause := next(causes, None)) is None:
            is_incident[index] = True
        else:
            candidates[cause].side_effects += candidates[index].episodes
    return list(compress(candidates, is_incident))


def _may_be_fragments(episode: Episode) -> bool:
    return episode.state == State.FRAGMENT or episode.protocol == _IPV6_FRAGMENT


def _causes_first(found: Group) -> tuple[bool, bool, bool, float]:
    """Floods of connections come first, and ICMP and then fragments last. Within those, the largest leads."""
    main = found.main
    return (
        _may_be_fragments(main),
        main.state == State.ICMP,
        main.state not in CONNECTION_ATTACKS,
        -main.packets,
    )


def _is_side_effect(episode: Episode, main: Episode) -> bool:
    """Whether an episode at the same target is what the main one is bound to bring with it."""
    is_of_connections = main.state in CONNECTION_ATTACKS
    # Connections that were held in silence may be reset long after they were last seen.
    if not (episode.overlaps(main, QUIET_SECONDS) if is_of_connections else episode.overlaps(main)):
        return False
    if _may_be_fragments(episode):
        return (
            episode.protocol in (main.protocol, _IPV6_FRAGMENT)
            and main.bytes >= _MIN_FRAGMENTED_SIZE * main.packets
            and episode.packets <= _MAX_FRAGMENTS_PER_PACKET * main.packets
        )
    if is_icmp_error(episode.protocol, episode.state, episode.port):  # From reflectors that have been shut.
        return main.port >= SOURCE_PORT and episode.packets < main.packets
    if (episode.protocol, episode.port) != (main.protocol, main.port):
        return False
    if _is_another_view_of_connections(episode, main) and _is_sampled(episode):
        return True
    # A server under a flood of connections leaves some half open, and answers others late.
    if not is_of_connections:
        return False
    return _has_senders_of(episode, main) and episode.flows <= _MAX_FLOWS_PER_CONNECTION * main.flows


def _is_another_view_of_connections(episode: Episode, main: Episode) -> bool:
    """A sample shows whole connections as stray ACKs, as conversations if it sees answers, and as handshakes.

    The model finds the lesser parts healthy, so a part that it raised is an attack of its own.
    """
    if DECIDERS[episode.cause] != "history":
        return False
    if main.state == State.STRAY_ACK:
        return episode.state in (*HANDSHAKES, *CONVERSING)
    return main.state in CONVERSING and episode.state in (State.STRAY_ACK, *CONVERSING)


def _is_sampled(episode: Episode) -> bool:
    return bool(np.any(episode.sample["sampling"] > 1))


def _has_senders_of(episode: Episode, main: Episode) -> bool:
    """Whether its sample of senders would add next to nothing to the sketch of the main episode's."""
    if np.mean(main.sketch > 0) > _MAX_SKETCH_FILL:
        return False
    _, sketch = describe(episode.sample)
    in_use = sketch > 0
    return bool(np.mean(sketch[in_use] <= main.sketch[in_use]) >= _SAME_SENDERS)


def _note_joint_peaks(groups: list[Group]) -> None:
    """Vectors at one target fill the same link, so each learns the peak of their sum while it lasted."""
    by_sensor = defaultdict(list)
    for found in groups:
        if found.main.name != SCAN:
            for episode in found.fullest + found.side_effects:
                by_sensor[episode.sensor].append(episode)
    for episodes in by_sensor.values():
        rates = add_rates([episode.rates for episode in episodes])
        for episode in episodes:
            first_second = episode.rates["second"][0]
            meanwhile = rates[(rates["second"] >= first_second) & (rates["second"] <= episode.last_second)]
            episode.joint_peak_pps = float(meanwhile["packets"].max(initial=episode.joint_peak_pps))
            episode.joint_peak_bps = float((8 * meanwhile["bytes"]).max(initial=episode.joint_peak_bps))
