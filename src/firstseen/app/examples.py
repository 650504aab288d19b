"""A traffic lesson's examples: of the attack, and of the ordinary traffic that it must be told from."""

from collections.abc import Sequence

import numpy as np

from firstseen.history.signature import Signature, matching
from firstseen.simulation.variation import Example, with_flows
from firstseen.workspace.packing import Arrays

__all__ = ["Example", "from_arrays", "separate", "to_arrays", "with_users"]

MAX_EXAMPLES = 40
"""Of each of the two. Each is varied many times over."""

_LEAST_ORDINARY_FLOWS = 4


def separate(example: Example, signature: Signature) -> tuple[Example, Example | None]:
    """A flood of a service shares its cohort with that service's users. Its signature tells them apart."""
    is_attack = matching(signature, example.sample)
    # A few heavy flows can be most of the packets and none of the sample.
    if is_attack.all() or is_attack.mean() < 0.5:
        return example, None
    return with_users(*with_flows(example, example.sample[is_attack]), example.sample[~is_attack])


def with_users(windows: np.ndarray, sample: np.ndarray, users: np.ndarray) -> tuple[Example, Example | None]:
    """One vector of an incident, and its cohort's healthy flows if enough are known."""
    example = Example(windows, sample)
    return example, with_flows(example, users) if len(users) >= _LEAST_ORDINARY_FLOWS else None


def to_arrays(attack: Sequence[Example], ordinary: Sequence[Example]) -> Arrays:
    return {
        f"{name}{role}{number}": array
        for role, examples in (("", attack), ("_ordinary", ordinary))
        for number, example in enumerate(examples[:MAX_EXAMPLES])
        for name, array in example._asdict().items()
    }


def from_arrays(arrays: Arrays) -> tuple[list[Example], list[Example]]:
    """Those of the attack, and the ordinary ones."""
    attack, ordinary = (
        [
            Example(arrays[f"windows{role}{number}"], arrays[f"sample{role}{number}"])
            for number in range(MAX_EXAMPLES)
            if f"sample{role}{number}" in arrays
        ]
        for role in ("", "_ordinary")
    )
    return attack, ordinary
