"""Rates, times and lists as people read them."""

from collections.abc import Sequence
from datetime import datetime

_PREFIXES = ("", "k", "M", "G", "T")

DECIDERS = {
    "model": "the model",
    "history": "the target's history",
    "ceiling": "a ceiling",
    "packet": "malformed packets",
}
"""What raised an incident, by its `decided_by`."""


def scaled(value: float, unit: str = "") -> str:
    """Three figures and an SI prefix: 9.7k, or with a unit 4.66 Mbit/s."""
    value, power = float(f"{value:.3g}"), 0
    while value >= 1000 and power < len(_PREFIXES) - 1:
        value, power = value / 1000, power + 1
    return f"{value:g} {_PREFIXES[power]}{unit}" if unit else f"{value:g}{_PREFIXES[power]}"


def clock(time: datetime | str) -> str:
    """A text is in ISO 8601, whose first 19 letters reach to the second."""
    return str(time)[:19].replace("T", " ")


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"


def period(start: datetime | str, end: datetime | str) -> str:
    length = datetime.fromisoformat(str(end)) - datetime.fromisoformat(str(start))
    return f"{clock(start)} UTC for {duration(length.total_seconds())}"


def some_of(items: Sequence[object], shown: int = 3) -> str:
    return ", ".join(map(str, items[:shown])) + (
        f" and {len(items) - shown:,} more" if len(items) > shown else ""
    )


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:].rstrip(".") + "."
