"""Scenarios to labelled rows, through the same cohort code that real traffic takes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.floors import floor_multiple
from firstseen.cohorts.schema import SAMPLE_FLOWS
from firstseen.cohorts.windows import Cohorts, Windows
from firstseen.flows.state import State
from firstseen.rows import BENIGN
from firstseen.simulation.dice import is_hostile
from firstseen.simulation.scenarios import ATTACKS, HEALTHY, Scenario, simulate
from firstseen.simulation.views import VIEWS

WINDOWS_PER_COHORT = 4
COHORTS_PER_SCENARIO = 6
_MOSTLY_HOSTILE = 0.7


class Examples(NamedTuple):
    windows: np.ndarray
    samples: np.ndarray
    labels: np.ndarray
    kinds: tuple[str, str]


def windows_of(scenario: Scenario) -> Iterator[Windows]:
    """The windows over a floor, as a sensor would have them: a crowd's weight is traffic, not sampling.

    Where a weight has blown a handful of flows up into a cohort, its sample is not what a sensor would hold.
    Such windows are left out.
    """
    cohorts = Cohorts()
    for steps in (cohorts.add(scenario.flows), cohorts.close()):
        for windows in steps:
            windows.windows["observed"] = windows.windows["packets"] / scenario.view.stated_sampling
            windows.history.samples["sampling"][:-1] = scenario.view.stated_sampling
            windows = windows[floor_multiple(windows.windows) >= 1]
            due = np.minimum(windows.windows["flows"] / scenario.view.stated_sampling, SAMPLE_FLOWS)
            held = np.cumsum(np.append(0, windows.history.cells["sample_size"]))
            yield windows[held[windows.ends] - held[windows.begins] >= 0.75 * due]


def _a_few(windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Some windows of some cohorts. The first is always there, since it can open an incident."""
    eligible = np.flatnonzero(~is_hostile(windows["target_low"]))
    cohorts = np.split(eligible, np.flatnonzero(np.diff(windows["key"][eligible])) + 1)
    cohorts = [cohorts[index] for index in random.permutation(len(cohorts)) if len(cohorts[index])]
    cohorts.sort(key=lambda rows: not windows["whole_prefix"][rows[0]])
    chosen = [[rows[0], *random.permutation(rows[1:])[: WINDOWS_PER_COHORT - 1]] for rows in cohorts]
    return np.array([row for rows in chosen[:COHORTS_PER_SCENARIO] for row in rows], int)


def _labels(scenario: Scenario, windows: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """An empty label marks a window that teaches nothing, such as an even mixture."""
    hostile = is_hostile(samples["src_low"]).sum(axis=1) / (samples["sampling"] > 0).sum(axis=1)
    labels = np.where(hostile == 0, BENIGN, "").astype(object)
    if attack := ATTACKS.get(scenario.kind):
        mostly = hostile >= _MOSTLY_HOSTILE
        labels[mostly & np.isin(windows["state"], attack.states_in(scenario.view))] = scenario.kind
        labels[mostly & (windows["state"] == State.FRAGMENT)] = "fragment-flood"
    return labels


def examples(kind: str, view: str, seed: tuple[int, ...]) -> Iterator[Examples]:
    scenario = simulate(kind, view, seed)
    for windows in windows_of(scenario):
        chosen = windows[_a_few(windows.windows, np.random.default_rng(seed))]
        samples = chosen.samples()
        labels = _labels(scenario, chosen.windows, samples)
        if np.any(kept := labels != ""):
            yield Examples(chosen.windows[kept], samples[kept], labels[kept], (kind, scenario.also))


def plan(kinds: Sequence[str], each: int, seed: int) -> list[tuple[str, str, tuple[int, ...]]]:
    """The kind, view and seed of so many scenarios of each kind."""
    order = [*HEALTHY, *ATTACKS]
    planned: list[tuple[str, str, tuple[int, ...]]] = []
    for kind in kinds:
        views = [
            view
            for view in VIEWS
            if view != "sampled" or kind in HEALTHY or ATTACKS[kind].sampled_states != ()
        ]
        planned += [
            (kind, views[index % len(views)], (seed, order.index(kind), index)) for index in range(each)
        ]
    return planned
