"""What is remembered of exporters, within bounds."""

from collections import OrderedDict
from typing import TypeVar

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


class Sequence:
    def __init__(self) -> None:
        self._number = 0
        self._count: int | None = None

    def jumps(self, number: int, count: int | None) -> bool:
        """Whether something was lost before this message, which counts for `count`, if that is known."""
        step = (number - self._number) & 0xFFFFFFFF
        earlier, self._number, self._count = self._count, number, count
        # Some exporters count a message into its own number, and some leave their options out.
        return earlier is not None and count is not None and max(earlier, count) < step < 1 << 31
