"""What is remembered of exporters, within bounds."""

from collections import Counter, OrderedDict
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from firstseen.compiled import kernel

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(OrderedDict[Key, Value]):
    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def renew(self, key: Key, value: Value) -> Value | None:
        """Past the limit, the value that was renewed longest ago makes room and is returned."""
        self[key] = value
        self.move_to_end(key)
        return self.popitem(last=False)[1] if len(self) > self._limit else None


@dataclass
class Sequence:
    """The numbering of one stream of datagrams."""

    exporter: str
    number: int = 0
    count: int = -1
    """What the latest message counted for, or -1 if that is not known."""


@kernel
def _follow(states: np.ndarray, streams: np.ndarray, numbers: np.ndarray, counts: np.ndarray) -> None:
    for index in range(len(streams)):
        state = states[streams[index]]
        step, earlier, count = (numbers[index] - state[0]) & 0xFFFFFFFF, state[1], counts[index]
        # Some exporters count a message into its own number, and some leave their options out.
        state[2] += min(earlier, count) >= 0 and max(earlier, count) < step < 1 << 31
        state[0], state[1] = numbers[index], count


def count_gaps(
    sequences: list[Sequence], streams: np.ndarray, numbers: np.ndarray, counts: np.ndarray
) -> Counter[str]:
    """Takes each message's stream, its number and what it counts for. Gives the jumps by exporter."""
    states = np.array([(sequence.number, sequence.count, 0) for sequence in sequences], np.int64).reshape(
        -1, 3
    )
    _follow(states, streams, np.ascontiguousarray(numbers), counts)
    gaps: Counter[str] = Counter()
    for sequence, (number, count, jumps) in zip(sequences, states.tolist(), strict=True):
        sequence.number, sequence.count = number, count
        gaps[sequence.exporter] += jumps
    return +gaps
