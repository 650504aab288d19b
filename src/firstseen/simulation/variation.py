"""More rows from the counts and sample flows that the workspace keeps of an incident."""

import numpy as np

from firstseen.cohorts.features import MIN_REFLECTORS, TRAFFIC, to_rows
from firstseen.cohorts.floors import floor_multiple
from firstseen.cohorts.schema import COUNTS, SAMPLE_FLOWS, SOURCE_PORT, WINDOW_SECONDS, window_seconds
from firstseen.flows.schema import FLOW, SECOND
from firstseen.rows import Rows, Schema
from firstseen.simulation.dice import Dice

VARIED_ROWS = 2000
_ROWS_PER_VARIATION = 5
_MAX_RATE_FACTOR = 300


def _bootstrap(sample: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Samples like the given one. An address or port that only one flow had stays one flow's."""
    drawn = random.integers(len(sample), size=(count, len(sample)))
    samples = np.zeros((count, SAMPLE_FLOWS), FLOW)
    flows = samples[:, : len(sample)]
    flows[...] = sample.take(drawn)
    for name, step in (("src_low", 1 << 8), ("dst_low", 1), ("src_port", 1), ("dst_port", 1)):
        _, inverse, counts = np.unique(sample[name], return_inverse=True, return_counts=True)
        shifts = (counts[inverse] == 1)[drawn] * np.arange(len(sample)) * step
        flows[name] ^= shifts.astype(flows[name].dtype)
    return samples


def resample(
    windows: np.ndarray, sample: np.ndarray, copies: int, seed: int, schema: Schema = TRAFFIC
) -> Rows:
    """`copies` rows for each window, as other samples of the same flows would have given."""
    repeated = np.repeat(windows, copies)
    return to_rows(repeated, _bootstrap(sample, len(repeated), np.random.default_rng(seed)), schema)


def _vary_load(windows: np.ndarray, dice: Dice) -> None:
    """Another rate and length, but over the floor, since nothing under it is judged."""
    seconds = np.minimum(dice.each_between(0.05, 40, len(windows)), WINDOW_SECONDS)
    factors = dice.between(1 / _MAX_RATE_FACTOR, _MAX_RATE_FACTOR) * seconds / window_seconds(windows)
    least = dice.each_between(1, 2, len(windows)) / np.maximum(floor_multiple(windows), 1)
    for name in (*COUNTS, "flows"):
        windows[name] *= np.maximum(factors, least)
    windows["last"] = windows["first"] + seconds * SECOND


def _vary_target(windows: np.ndarray, samples: np.ndarray, dice: Dice) -> None:
    """Another target: busier or idle, or a whole prefix."""
    if dice.chance(0.6):
        own = windows["target_flow_seconds"] > 0
        others = dice.pick(0, dice.between(0.01, 12))
        other_flows = windows["flow_seconds"] * others / dice.between(1, 20)
        windows["target_packets"] = windows["packets"] * (1 + others)
        windows["target_sent"] = windows["packets"] * dice.pick(0, others, dice.random.random())
        for name, mark_share in (("target_with_data", 1), ("target_opened", dice.random.random())):
            share = np.where(own, windows[name] / np.maximum(windows["target_flow_seconds"], 1), 0)
            windows[name] = share * windows["flow_seconds"] + mark_share * other_flows
        windows["target_flow_seconds"] = windows["flow_seconds"] + other_flows
    if dice.chance(0.25):
        samples["dst_low"] = dice.random.integers(dice.pick(1, 1, dice.whole(3, 254)), size=samples.shape)


def _vary_flows(windows: np.ndarray, samples: np.ndarray, dice: Dice) -> None:
    present, size = samples["sampling"] > 0, samples.size
    samples["src_bytes"] *= (scale := round(100 * dice.pick(1, 1, dice.between(0.8, 1.25))))
    samples["src_bytes"] //= 100
    windows["bytes"] *= scale / 100
    if dice.chance(0.2):
        samples["sampling"] = present * dice.pick(1, dice.whole(5, 4096))
    if windows["port"][0] >= SOURCE_PORT and dice.chance(
        0.5
    ):  # The attacker picks reflectors and ports freely.
        pool = dice.between(4 * MIN_REFLECTORS, 1e5)
        samples["src_high"] = 0
        samples["src_low"] = dice.senders(size, pool, networks=dice.pick(None, None, 8)).reshape(
            samples.shape
        )
        ports = dice.pick(
            dice.forged_ports(size), dice.forged_ports(size), np.full(size, dice.service_port())
        )
        samples["dst_port"] = ports.reshape(samples.shape)


def vary(
    examples: list[tuple[np.ndarray, np.ndarray]], seed: int, schema: Schema = TRAFFIC
) -> tuple[Rows, np.ndarray]:
    """Rows that teach the kind and not its target or rate, and the variation that each is from."""
    dice, all_windows, all_samples = Dice(seed), [], []
    for index in range(VARIED_ROWS // _ROWS_PER_VARIATION):
        windows, sample = examples[index % len(examples)]
        windows = windows.take(dice.random.integers(len(windows), size=_ROWS_PER_VARIATION))
        samples = _bootstrap(sample, len(windows), dice.random)
        if dice.chance(0.9):
            _vary_load(windows, dice)
            _vary_target(windows, samples, dice)
            _vary_flows(windows, samples, dice)
        all_windows.append(windows)
        all_samples.append(samples)
    rows = to_rows(np.concatenate(all_windows), np.concatenate(all_samples), schema)
    return rows, np.arange(len(rows)) // _ROWS_PER_VARIATION
