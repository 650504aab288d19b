"""Follows findings on cohorts through time, and says when an incident is over."""

from collections import defaultdict

import numpy as np

from firstseen.cohorts.schema import PACKETS, WINDOW_SECONDS
from firstseen.cohorts.windows import Windows
from firstseen.detection.findings import Findings, Standing
from firstseen.detection.thresholds import HEADROOM, QUIET_SECONDS
from firstseen.flows.addresses import Network
from firstseen.incidents.bystanders import add_bystanders
from firstseen.incidents.episode import Episode
from firstseen.incidents.grouping import Group, group, mark_echoes

MAX_EPISODES = 16_384
_BACKGROUND_SHARE = 0.02
_CHANCE_PACKETS = 4


def _attack_cells(windows: Windows, usual_pps: float, counted_until: float) -> np.ndarray:
    """Indexes of the cells of one cohort's windows, less the usual trickle before and after the attack."""
    first = windows.begins[0]
    cells = windows.cells.cells[first : windows.ends[-1]]
    offsets = np.arange(np.max(windows.ends - windows.begins))
    spans = np.minimum(windows.begins[:, None] + offsets, windows.ends[:, None] - 1) - first
    sizes = (cells["packets"] + cells["flow_seconds"])[spans]
    peaks = sizes.max(axis=1, keepdims=True)
    # One second of a quiet cohort is often a few packets above its usual peak, which is a mean.
    least = HEADROOM * usual_pps + (_CHANCE_PACKETS * cells["sampling"][spans] if usual_pps else 0)
    above_usual = (cells["packets"][spans] >= least) | (2 * sizes >= peaks)
    large = cells["second"][spans[(sizes >= _BACKGROUND_SHARE * peaks) & above_usual]]
    indexes = np.unique(spans)
    beside_large = np.isin(cells["second"][indexes], np.concatenate([large - 1, large, large + 1]))
    uncounted = cells["fresh"][indexes] | (cells["second"][indexes] > counted_until)
    return first + indexes[beside_large & uncounted]


class Tracker:
    def __init__(self) -> None:
        self.held_sensors: set[int] = set()
        self._latest: dict[int, Episode] = {}
        self._by_block: defaultdict[Network, list[Episode]] = defaultdict(list)
        """Episodes by their block, which is the widest prefix that one incident can have."""

    def __len__(self) -> int:
        return sum(map(len, self._by_block.values()))

    def add(self, findings: Findings) -> None:
        windows = findings.windows.windows
        rows = np.flatnonzero((findings.standings != Standing.QUIET) & ~findings.in_carpet)
        if not len(rows):
            return
        alerting = findings.alerting
        breaks = (np.diff(windows["key"][rows]) != 0) | (np.diff(windows["second"][rows]) > QUIET_SECONDS)
        runs = np.split(rows, np.flatnonzero(breaks) + 1)
        touched = [episode for run in runs for episode in self._follow(findings, run, run[alerting[run]])]
        add_bystanders(touched, findings.windows.cells, windows["key"][alerting])

    def _follow(self, findings: Findings, rows: np.ndarray, alerts: np.ndarray) -> list[Episode]:
        """Takes a run of one cohort's windows, which may hold several episodes between calm stretches."""
        windows = findings.windows.windows
        seconds, key = windows["second"][rows], int(windows["key"][rows[0]])
        if (episode := self._latest.get(key)) is not None:
            waiting = rows < (alerts[0] if len(alerts) else rows[-1] + 1)
            after = rows[waiting & (abs(seconds - episode.last_second) < WINDOW_SECONDS)]
            if len(after):
                episode.follow(findings, after)
        touched = []
        for burst in np.split(alerts, np.flatnonzero(np.diff(windows["second"][alerts]) > QUIET_SECONDS) + 1):
            if len(burst):
                episode = self._episode(key, windows[burst[0]])
                until = windows["second"][burst[-1]] + WINDOW_SECONDS
                episode.follow(findings, rows[(rows >= burst[0]) & (seconds < until)])
                self._extend(episode, findings, burst)
                touched.append(episode)
        return touched

    def _episode(self, key: int, opening: np.void) -> Episode:
        second, episode = opening["second"], self._latest.get(key)
        if (
            not episode
            or not episode.first_second - QUIET_SECONDS <= second <= episode.last_second + QUIET_SECONDS
        ):
            episode = self._latest[key] = Episode(opening)
            self._by_block[episode.block].append(episode)
        return episode

    @staticmethod
    def _extend(episode: Episode, findings: Findings, rows: np.ndarray) -> None:
        windows = findings.windows[rows]
        episode.add_windows(findings, rows)
        counted_until = episode.rates["second"][-1] if len(episode.rates) else -np.inf
        indexes = _attack_cells(windows, np.nan_to_num(findings.usual[rows[0], PACKETS]), counted_until)
        if not len(indexes) and not len(episode.rates):
            indexes = windows.ends[:1] - 1
        if len(indexes):
            episode.add_cells(windows.cells.cells.take(indexes), windows.cells)

    def open_groups(self) -> list[Group]:
        mark_echoes(self._by_block)
        return [found for episodes in self._by_block.values() for found in group(episodes)]

    def close(self, now_second: int | None) -> list[Group]:
        """The groups that have been quiet for long enough. None is the end of time, and closes all."""
        episodes = [episode for episodes in self._by_block.values() for episode in episodes]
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
            self._by_block.values(),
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
        mark_echoes(self._by_block)
        closed = []
        for prefix in dict.fromkeys(episode.block for episode in over):
            groups = group(self._by_block[prefix])
            closed += [found for found in groups if over.issuperset(found.members)]
            over -= {
                episode for found in groups if not over.issuperset(found.members) for episode in found.members
            }
            self._by_block[prefix] = [episode for episode in self._by_block[prefix] if episode not in over]
            if not self._by_block[prefix]:
                del self._by_block[prefix]
        self._latest = {key: episode for key, episode in self._latest.items() if episode not in over}
        return closed
