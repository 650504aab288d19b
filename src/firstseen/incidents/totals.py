"""An incident's totals, from sensors that may each have seen all of it or a part."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.schema import SAMPLE_FLOWS
from firstseen.cohorts.sketches import describe, distinct_count, lowest
from firstseen.flows.schema import SECOND, join_records
from firstseen.incidents.episode import Episode, add_rates

MAX_CHART_POINTS = 600


class Totals(NamedTuple):
    flows: int
    packets: int
    bytes: int
    peak_pps: float
    peak_bps: float
    sources: int
    sensor_pps: dict[int, float]
    rates: np.ndarray


def _sums(episodes: list[Episode]) -> tuple[np.ndarray, np.ndarray]:
    """Flows, packets, bytes, and the two peak rates; then the rates by second."""
    rates = add_rates([episode.rates for episode in episodes], MAX_CHART_POINTS)
    flows, packets, size = np.sum([(one.flows, one.packets, one.bytes) for one in episodes], axis=0)
    # A burst of under a second may straddle two, which would halve its peak.
    seconds = max((max(one.end for one in episodes) - min(one.start for one in episodes)) / SECOND, 1)
    burst = np.array([packets, size]) / seconds * (seconds < 2)
    peaks = max(rates["packets"].max(), burst[0]), 8 * max(rates["bytes"].max(), burst[1])
    return np.array([flows, packets, size, *peaks]), rates


def times_seen(samples: list[np.ndarray]) -> float:
    """By how many sensors a flow was seen, on average. Their samples use one hash, so they compare."""
    if any(sample["sampling"].max() > 1 for sample in samples):
        return len(samples)  # Sampling sensors pick different packets of the same traffic.
    hashes = [describe(lowest(sample))[0] for sample in samples]
    return float(np.mean(np.unique(np.concatenate(hashes), return_counts=True)[1][:SAMPLE_FLOWS]))


def count_sources(episodes: list[Episode]) -> int:
    flows = join_records([episode.sample for episode in episodes])
    seen = len(set(flows[["src_high", "src_low"]].tolist()))
    if all(episode.sample_has_every_sender for episode in episodes):
        return seen
    estimate = distinct_count(np.max([episode.sketch for episode in episodes], axis=0))
    return max(seen, round(min(estimate, sum(episode.flows for episode in episodes))))


def total(episodes: list[Episode]) -> Totals:
    by_sensor = defaultdict(list)
    for episode in episodes:
        by_sensor[episode.sensor].append(episode)
    sums = {sensor: _sums(seen) for sensor, seen in by_sensor.items()}
    figures, rates = max(sums.values(), key=lambda pair: pair[0][1])
    if len(sums) > 1:
        shared = times_seen([join_records([one.sample for one in seen]) for seen in by_sensor.values()])
        together, all_rates = _sums(episodes)
        if together[1] / shared > figures[1]:
            figures, rates = np.maximum(figures, together / shared), all_rates
            rates["packets"] /= shared
            rates["bytes"] /= shared
    flows, packets, size = (round(figure) for figure in figures[:3])
    return Totals(
        flows, packets, size, round(float(figures[3]), 1), round(float(figures[4]), 1),
        count_sources(episodes),
        {sensor: round(float(own[3]), 1) for sensor, (own, _) in sums.items()},
        np.column_stack([rates["second"], rates["packets"], 8 * rates["bytes"]]),
    )  # fmt: skip
