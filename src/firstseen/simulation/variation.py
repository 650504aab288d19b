"""More rows from the counts and sample flows that the workspace keeps of an incident."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.features import MIN_REFLECTORS, TRAFFIC, to_rows
from firstseen.cohorts.schema import COUNTS, SAMPLE_FLOWS, SOURCE_PORT, WINDOW_SECONDS, window_seconds
from firstseen.detection.floors import floor_multiple
from firstseen.detection.thresholds import TAUGHT_FLOOR_PACKETS
from firstseen.flows.schema import ANSWERED, FIN, FLOW, RST, SECOND, join_records
from firstseen.rows import Rows, Schema
from firstseen.simulation.dice import Dice

VARIED_ROWS = 2000
_ROWS_PER_VARIATION = 5
_MAX_RATE_FACTOR = 300
_MAX_FALL_UNDER_FLOORS = 30
"""A kind that the model's floors do not cover is taught only so much weaker. Less is like any monitor."""
_MAX_USERS_SHARE = 0.25
"""Of a flooded service's flows, those that are its own users'."""
_OF_TARGETS_FLOWS = ("target_with_data", "target_opened", "target_served", "target_new_flows")


class Example(NamedTuple):
    """Windows of one vector, and a sample of its flows with no padding."""

    windows: np.ndarray
    sample: np.ndarray


class Varied(NamedTuple):
    windows: np.ndarray
    rows: Rows
    groups: np.ndarray
    """The variation that each row is from."""


def _refit(windows: np.ndarray, old: np.ndarray, new: np.ndarray) -> None:
    """Changes the counts as if the cohort's flows were like `new`, where they were like `old`."""
    packets = max(new["src_packets"].mean(), 0.01) / max(old["src_packets"].mean(), 0.01)
    size = max(new["src_bytes"].mean(), 0.01) / max(old["src_bytes"].mean(), 0.01)
    windows["target_packets"] += (packets - 1) * windows["packets"]
    for name, factor in ("observed", packets), ("packets", packets), ("bytes", size):
        windows[name] *= factor


def with_flows(example: Example, flows: np.ndarray) -> Example:
    """The same cohort, had all of its flows been like these."""
    windows = example.windows.copy()
    _refit(windows, example.sample, flows)
    return Example(windows, flows)


def as_if_by_people(example: Example, dice: Dice) -> Example:
    """A tool's flows are alike. These are the same flows, each made as different as a service's users are."""
    windows, flows, count = example.windows.copy(), example.sample.copy(), len(example.sample)
    spread = dice.between(1.6, 4)
    longer = dice.each_between(1, dice.pick(1.01, spread, spread**2), count)
    sizes = flows["src_bytes"] / np.maximum(flows["src_packets"], 1)
    sizes = np.clip(sizes * dice.each_between(1 / spread, spread, count), np.minimum(sizes, 52), 1500)
    flows["dst_bytes"] = flows["dst_bytes"] * dice.each_between(1 / spread, spread, count)
    flows["src_bytes"] = sizes * flows["src_packets"]
    flows["earlier_packets"] += np.rint((longer - 1) * flows["src_packets"]).astype(np.uint32)
    flows["age"] = np.maximum(flows["age"], longer - 1)
    # Users keep connections open, where a tool hurries on to the next.
    still_open = dice.some(dice.pick(0, dice.random.random()), count)
    for side in ("src_flags", "dst_flags"):
        flows[side][still_open] &= 0xFF ^ (FIN | RST)
    windows["new_flows"] /= longer.mean()
    windows["packets"] = windows["flow_seconds"] * max(flows["src_packets"].mean(), 1)
    windows["bytes"] = windows["flow_seconds"] * flows["src_bytes"].mean()
    windows["target_packets"] = np.maximum(
        windows["target_packets"] + windows["packets"] - example.windows["packets"], windows["packets"]
    )
    return Example(windows, flows)


def _bootstrap(sample: np.ndarray, windows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A sample like the given one for each window. An address or port that only one flow had stays one's."""
    drawn = random.integers(len(sample), size=(len(windows), SAMPLE_FLOWS))
    samples = sample.take(drawn)
    for name, step in (("src_low", 1 << 8), ("dst_low", 1), ("src_port", 2), ("dst_port", 2)):
        _, inverse, counts = np.unique(sample[name], return_inverse=True, return_counts=True)
        is_own = (counts[inverse] == 1) & (len(sample) > 1 or name.startswith("src"))
        samples[name] ^= (is_own[drawn] * np.arange(SAMPLE_FLOWS) * step).astype(samples[name].dtype)
    sizes = np.maximum(windows["flows"] / max(sample["sampling"].max(), 1), len(sample))
    samples[np.arange(SAMPLE_FLOWS) >= sizes.round()[:, None]] = np.zeros((), FLOW)
    return samples


def resample(examples: Sequence[Example], copies: int, seed: int, schema: Schema = TRAFFIC) -> Varied:
    """`copies` rows for each window, as other samples of the same flows would have given."""
    random = np.random.default_rng(seed)
    windows = [np.repeat(example.windows, copies) for example in examples]
    samples = [_bootstrap(it.sample, some, random) for it, some in zip(examples, windows, strict=True)]
    return _varied(windows, samples, schema)


def _varied(windows: list[np.ndarray], samples: list[np.ndarray], schema: Schema) -> Varied:
    joined = join_records(windows, windows[0].dtype)
    groups = np.repeat(np.arange(len(windows)), [len(some) for some in windows])
    return Varied(joined, to_rows(joined, join_records([it.ravel() for it in samples]), schema), groups)


def _fill_in_absent_counts(windows: np.ndarray, sample: np.ndarray, dice: Dice) -> None:
    """An earlier release kept fewer counts. Left absent, their absence would be learned as the kind."""
    for name in _OF_TARGETS_FLOWS:
        guess = dice.pick(0, 1, dice.random.random()) * windows["target_flow_seconds"]
        windows[name] = np.where(np.isnan(windows[name]), guess, windows[name])
    # Another sensor may see no replies at all, but not where these flows are answered.
    windows["sensor_answered"] = 1 if np.any(sample["marks"] & ANSWERED) else dice.pick(0, 1)


def _add_users(windows: np.ndarray, sample: np.ndarray, users: np.ndarray, dice: Dice) -> np.ndarray:
    """A flood of a service shares its cohort with more or fewer of that service's users."""
    share = dice.random.uniform(0, _MAX_USERS_SHARE)
    mixed = join_records([sample, dice.random.choice(users, round(len(sample) * share / (1 - share)))])
    _refit(windows, sample, mixed)
    return mixed


def _vary_pace(windows: np.ndarray, sample: np.ndarray, dice: Dice) -> None:
    """Flows that last can send faster or slower, and have been at it for any time."""
    old, factor = sample.copy(), dice.between(1 / 8, 8)
    packets = np.where(old["src_packets"] > 0, np.maximum(np.rint(factor * old["src_packets"]), 1), 0)
    faster = packets / np.maximum(old["src_packets"], 1)
    older = dice.between(1, 60) / max(np.median(old["age"]), 1)
    for name in ("src_packets", "src_bytes", "dst_packets", "dst_bytes"):
        sample[name] = np.rint(faster * old[name])
    sample["age"], sample["earlier_packets"] = (
        older * old["age"],
        np.minimum(factor * older * old["earlier_packets"], 1e9),
    )
    _refit(windows, old, sample)


def _vary_repetition(windows: np.ndarray, sample: np.ndarray, dice: Dice) -> None:
    """A reflector's answers are all new flows if the forged port changes, and one lasting flow if not."""
    size = sample["src_bytes"] / np.maximum(sample["src_packets"], 1)
    pps_each, age = dice.between(0.05, 50), dice.pick(0, dice.between(1, 300), dice.between(1, 300))
    sample["src_packets"] = np.maximum(dice.random.poisson(pps_each * min(age, 1), len(sample)), 1)
    sample["earlier_packets"] = dice.random.poisson(pps_each * max(age - 1, 0), len(sample))
    sample["src_bytes"] = size * sample["src_packets"]
    sample["age"] = age * (sample["earlier_packets"] + sample["src_packets"] > 1)

    seconds, reports = window_seconds(windows), windows["packets"] / sample["src_packets"].mean()
    # A flow is new in this window if it sent nothing before it, and only in the first second that it sends.
    fresh = np.exp(-pps_each * np.maximum(age - seconds, 0)) / np.maximum(
        np.minimum(seconds, age) * min(pps_each, 1), 1
    )
    for name in ("target_flow_seconds", "target_with_data"):
        windows[name] = np.maximum(
            windows[name] + reports - windows["flow_seconds"], reports * (name != "target_with_data")
        )
    windows["flow_seconds"], windows["new_flows"] = reports, fresh * reports
    windows["flows"] = np.maximum(reports / np.maximum(seconds, 1), windows["new_flows"])


def _vary_load(windows: np.ndarray, is_under_floors: bool, dice: Dice) -> None:
    """Another rate and length, but over the floor, since nothing under it is judged."""
    seconds = np.minimum(dice.each_between(0.05, 40, len(windows)), WINDOW_SECONDS)
    if is_under_floors:
        # Such a kind is told from healthy traffic by flows that run their course, which takes a second.
        seconds = np.maximum(seconds, 1)
        rate = dice.between(1 / _MAX_FALL_UNDER_FLOORS, _MAX_RATE_FACTOR)
        multiple = np.maximum(windows["packets"], windows["flow_seconds"]) / TAUGHT_FLOOR_PACKETS
    else:
        rate, multiple = dice.between(1 / _MAX_RATE_FACTOR, _MAX_RATE_FACTOR), floor_multiple(windows)
    least = dice.each_between(1, 2, len(windows)) / np.maximum(multiple, 0.1)
    longer = seconds / window_seconds(windows)
    factors = np.maximum(rate * longer, least)
    # Flows that last are as many in a short window as in a long one.
    lasting = np.clip(1 - windows["new_flows"] / windows["flows"], 0, 1)
    windows["flows"] = np.maximum(windows["flows"] * np.maximum(factors / longer**lasting, least), 1)
    for name in COUNTS:
        windows[name] *= factors
    windows["observed"] = np.maximum(windows["observed"], windows["packets"])
    windows["last"] = windows["first"] + seconds * SECOND


def _vary_target(windows: np.ndarray, samples: np.ndarray, dice: Dice) -> None:
    """Another target: busier or idle, or a whole prefix."""
    if dice.chance(0.6):
        others = dice.pick(0, dice.between(0.01, 12))
        other_flows = windows["flow_seconds"] * others / dice.between(1, 20)
        own_replies = samples["dst_packets"].sum() / max(samples["src_packets"].sum(), 1)
        windows["target_packets"] = windows["packets"] * (1 + others)
        windows["target_sent"] = windows["packets"] * (
            own_replies + dice.pick(0, others, dice.random.random())
        )
        for name in _OF_TARGETS_FLOWS:
            share = windows[name] / np.maximum(windows["target_flow_seconds"], 1)
            others_share = 1 if name == "target_with_data" else dice.random.random()
            windows[name] = share * windows["flow_seconds"] + others_share * other_flows
        windows["target_flow_seconds"] = windows["flow_seconds"] + other_flows
    if dice.chance(0.25):
        samples["dst_low"] = dice.random.integers(dice.pick(1, 1, dice.whole(3, 254)), size=samples.shape)


def _vary_flows(windows: np.ndarray, samples: np.ndarray, dice: Dice) -> None:
    present = samples["sampling"] > 0
    percent = round(100 * dice.pick(1, 1, dice.between(0.8, 1.25)))
    samples["src_bytes"] = samples["src_bytes"] * percent // 100
    windows["bytes"] *= percent / 100
    if dice.chance(0.2):
        samples["sampling"] = present * dice.pick(1, dice.whole(5, 4096))


def _vary_reflectors(samples: np.ndarray, dice: Dice) -> None:
    """The attacker picks them, and the target's ports, freely."""
    pool, size = dice.between(4 * MIN_REFLECTORS, 1e5), samples.size
    samples["src_high"] = 0
    samples["src_low"] = dice.senders(size, pool, networks=dice.pick(None, None, 8)).reshape(samples.shape)
    ports = dice.pick(dice.forged_ports(size), dice.forged_ports(size), np.full(size, dice.service_port()))
    samples["dst_port"] = ports.reshape(samples.shape)


def is_under_floors(windows: np.ndarray) -> bool:
    """Whether a lesson on these windows needs the lower floor that taught kinds have."""
    return bool(np.mean(floor_multiple(windows) < 1) > 0.5)


def _variation(example: Example, users: Sequence[Example], dice: Dice) -> tuple[np.ndarray, np.ndarray]:
    windows = example.windows.take(dice.random.integers(len(example.windows), size=_ROWS_PER_VARIATION))
    sample, is_reflection = example.sample.copy(), windows["port"][0] >= SOURCE_PORT
    _fill_in_absent_counts(windows, sample, dice)
    if dice.chance(0.1):
        return windows, _bootstrap(sample, windows, dice.random)
    if is_reflection and dice.chance(0.4):
        _vary_repetition(windows, sample, dice)
    elif np.median(sample["earlier_packets"]) > np.median(sample["src_packets"]) and dice.chance(0.6):
        _vary_pace(windows, sample, dice)
    if users and len(sample) >= SAMPLE_FLOWS // 2 and dice.chance(0.6):
        sample = _add_users(windows, sample, dice.pick(*users).sample, dice)
    _vary_load(windows, is_under_floors(example.windows), dice)
    samples = _bootstrap(sample, windows, dice.random)
    _vary_target(windows, samples, dice)
    _vary_flows(windows, samples, dice)
    if is_reflection and dice.chance(0.5):
        _vary_reflectors(samples, dice)
    return windows, samples


def vary(
    examples: Sequence[Example], seed: int, schema: Schema = TRAFFIC, users: Sequence[Example] = ()
) -> Varied:
    """Rows that teach the kind and not its target or rate. `users` is the service's ordinary traffic."""
    dice, count = Dice(seed), VARIED_ROWS // _ROWS_PER_VARIATION
    variations = [_variation(examples[number % len(examples)], users, dice) for number in range(count)]
    return _varied([windows for windows, _ in variations], [samples for _, samples in variations], schema)
