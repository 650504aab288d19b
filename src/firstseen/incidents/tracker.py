"""Follows verdicts on cohorts through time, and says when an incident is over."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.schema import WINDOW_SECONDS, prefix_lows
from firstseen.cohorts.windows import Windows
from firstseen.flows.addresses import Network
from firstseen.incidents.bystanders import add_bystanders
from firstseen.incidents.episode import Episode
from firstseen.incidents.grouping import QUIET_SECONDS, Group, group, mark_echoes
from firstseen.rows import BENIGN

MAX_EPISODES = 4096
_BACKGROUND_SHARE = 0.02
_SLIVER = 0.05


class Judged(NamedTuple):
    """Verdicts on windows, after the local exceptions and baseline."""

    windows: Windows
    names: np.ndarray
    nearest: np.ndarray
    novelty: np.ndarray
    decisive: np.ndarray
    usual_pps: np.ndarray
    """NaN but for a surge over the baseline."""


def _attack_cells(windows: Windows) -> np.ndarray:
    """Indexes of the cells of one cohort's windows, less the trickle before and after the attack."""
    first = windows.begins[0]
    cells = windows.history.cells[first : windows.ends[-1]]
    offsets = np.arange(np.max(windows.ends - windows.begins))
    spans = np.minimum(windows.begins[:, None] + offsets, windows.ends[:, None] - 1) - first
    sizes = (cells["packets"] + cells["flow_seconds"])[spans]
    large = cells["second"][spans[sizes >= _BACKGROUND_SHARE * sizes.max(axis=1, keepdims=True)]]
    indexes = np.unique(spans)
    beside_large = np.isin(cells["second"][indexes], np.concatenate([large - 1, large, large + 1]))
    return first + indexes[beside_large & ~cells["counted"][indexes]]


def in_carpet(windows: np.ndarray, alerting: np.ndarray) -> np.ndarray:
    """The many addresses that each take a sliver of an alerting prefix. Its episode speaks for them all."""
    prefixes = alerting & (windows["whole_prefix"] == 1)
    if not prefixes.any():
        return prefixes
    identity = windows[["second", "sensor", "protocol", "state", "port", "target_high", "target_low"]].copy()
    identity["target_low"] = prefix_lows(identity)
    which = np.unique(identity, return_inverse=True)[1]
    whole = np.bincount(which, windows["packets"] * prefixes)[which]
    return (windows["whole_prefix"] == 0) & (windows["packets"] < _SLIVER * whole)


class Tracker:
    def __init__(self) -> None:
        self.held_sensors: set[int] = set()
        self._latest: dict[int, Episode] = {}
        self._by_prefix: defaultdict[Network, list[Episode]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(map(len, self._by_prefix.values()))

    def add(self, judged: Judged) -> None:
        windows, history = judged.windows.windows, judged.windows.history
        alerting = judged.names != BENIGN
        history.cells["calm"][judged.windows.ends - 1] = ~alerting
        followed = np.concatenate([windows["key"][alerting], np.fromiter(self._latest, np.int64)])
        rows = np.flatnonzero(np.isin(windows["key"], followed) & ~in_carpet(windows, alerting))
        breaks = (np.diff(windows["key"][rows]) != 0) | (np.diff(windows["second"][rows]) > QUIET_SECONDS)
        runs = np.split(rows, np.flatnonzero(breaks) + 1)
        add_bystanders([episode for run in runs for episode in self._follow(judged, run)], history)

    def _follow(self, judged: Judged, rows: np.ndarray) -> list[Episode]:
        """Takes a run of one cohort's windows, which may hold several episodes between calm stretches."""
        if not len(rows):
            return []
        windows = judged.windows.windows
        seconds, alerts = windows["second"][rows], rows[judged.names[rows] != BENIGN]
        key = int(windows["key"][rows[0]])
        if (episode := self._latest.get(key)) is not None:
            waiting = rows < (alerts[0] if len(alerts) else rows[-1] + 1)
            after = seconds[waiting & (abs(seconds - episode.last_second) < WINDOW_SECONDS)]
            if len(after):
                episode.weigh(after, *np.zeros((2, len(after)), bool))
        touched = []
        for burst in np.split(alerts, np.flatnonzero(np.diff(windows["second"][alerts]) > QUIET_SECONDS) + 1):
            if len(burst):
                episode = self._episode(key, judged.windows[burst[:1]])
                span = rows[(rows >= burst[0]) & (seconds < windows["second"][burst[-1]] + WINDOW_SECONDS)]
                episode.weigh(windows["second"][span], judged.names[span] != BENIGN, judged.decisive[span])
                self._extend(episode, judged, burst)
                touched.append(episode)
        return touched

    def _episode(self, key: int, opening: Windows) -> Episode:
        second, episode = opening.windows["second"][0], self._latest.get(key)
        if (
            not episode
            or not episode.first_second - QUIET_SECONDS <= second <= episode.last_second + QUIET_SECONDS
        ):
            episode = self._latest[key] = Episode(opening.windows[0])
            episode.calm = int(opening.history.cells["calm"][opening.begins[0] : opening.ends[0]].sum())
            self._by_prefix[episode.prefix].append(episode)
        return episode

    @staticmethod
    def _extend(episode: Episode, judged: Judged, rows: np.ndarray) -> None:
        windows = judged.windows[rows]
        episode.add_windows(windows.windows, judged.names[rows], judged.nearest[rows])
        if np.isfinite(usual := np.fmax.reduce(judged.usual_pps[rows])):
            episode.usual_pps = float(usual)
        indexes = _attack_cells(windows)
        if not len(indexes) and not len(episode.rates):
            indexes = windows.ends[:1] - 1
        if len(indexes):
            windows.history.cells["counted"][indexes] = True
            episode.add_cells(windows.history.cells.take(indexes), windows.history)

    def open_groups(self) -> list[Group]:
        mark_echoes(self._by_prefix)
        return [found for episodes in self._by_prefix.values() for found in group(episodes)]

    def close(self, now_second: int | None) -> list[Group]:
        """The groups that have been quiet for long enough. None is the end of time, and closes all."""
        episodes = [episode for episodes in self._by_prefix.values() for episode in episodes]
        if now_second is None:
            return self._remove(set(episodes))
        for episode in episodes:
            episode.conclude(now_second)
        quiet = (episode for episode in episodes if episode.last_second + QUIET_SECONDS < now_second)
        return self._remove({episode for episode in quiet if episode.sensor not in self.held_sensors})

    def make_room(self) -> list[Group]:
        """Past the limit, closes the prefixes that have been quiet for longest, and then the smallest."""
        if len(self) <= MAX_EPISODES:
            return []
        ranked = sorted(
            self._by_prefix.values(),
            key=lambda episodes: max((episode.last_second // 60, episode.packets) for episode in episodes),
        )
        count = np.searchsorted(
            np.cumsum([len(episodes) for episodes in ranked]), len(self) - MAX_EPISODES // 2
        )
        return self._remove({episode for episodes in ranked[: count + 1] for episode in episodes})

    def _remove(self, over: set[Episode]) -> list[Group]:
        if not over:
            return []
        for episode in over:
            episode.conclude(np.inf)
        mark_echoes(self._by_prefix)
        closed = []
        for prefix in dict.fromkeys(episode.prefix for episode in over):
            groups = group(self._by_prefix[prefix])
            closed += [found for found in groups if over.issuperset(found.members)]
            over -= {
                episode for found in groups if not over.issuperset(found.members) for episode in found.members
            }
            self._by_prefix[prefix] = [episode for episode in self._by_prefix[prefix] if episode not in over]
            if not self._by_prefix[prefix]:
                del self._by_prefix[prefix]
        self._latest = {key: episode for key, episode in self._latest.items() if episode not in over}
        return closed
