"""Rates, times and lists as people read them."""

from collections.abc import Sequence
from datetime import datetime


def scaled(value: float, unit: str = "") -> str:
    """Three figures and an SI prefix: 9.7k, or with a unit 4.66 Mbit/s."""
    value, prefixes = float(f"{value:.3g}"), ["", "k", "M", "G", "T"]
    while value >= 1000 and len(prefixes) > 1:
        value, prefixes = value / 1000, prefixes[1:]
    return f"{value:g}{' ' * bool(unit)}{prefixes[0]}{unit}"


def clock(time: datetime | str) -> str:
    return f"{datetime.fromisoformat(str(time)):%Y-%m-%d %H:%M:%S}"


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
