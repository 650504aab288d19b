"""Paths, times, prefixes and rates, as people give them."""

import os
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network
from pathlib import Path
from typing import TYPE_CHECKING

from firstseen.errors import InputError

if TYPE_CHECKING:
    from firstseen.flows.addresses import Network

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
MAX_SAMPLING = 1 << 24

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def as_paths(given: Paths) -> list[Path]:
    names = [given] if isinstance(given, str | os.PathLike) else list(given)
    if not names or "" in names:
        raise InputError("name an input: a file, a folder, or - for standard input")
    return [Path(os.path.expanduser(name)) for name in names]  # noqa: PTH111 (pathlib's raises on "~file")


def as_time(given: str | datetime | None) -> datetime | None:
    """ISO 8601, seconds since 1970, or an age such as 90m. A time with no zone is in UTC."""
    if not isinstance(given, str):
        return given and (given if given.tzinfo else given.replace(tzinfo=UTC))
    text = given.strip().upper().removesuffix("UTC").strip()
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
        if re.fullmatch(r"(\d{1,3}|\d{5,7}|\d{9,})(\.\d+)?", text):  # 2024 and 20240131 look like dates.
            return datetime.fromtimestamp(float(text), UTC)
        return as_time(datetime.fromisoformat(text))
    except (ValueError, OverflowError, OSError):
        forms = "2024-01-31, 2024-01-31T12:00:00Z, seconds since 1970, or an age such as 2h"
        raise InputError(f"{given!r} is not a time: write {forms}") from None


def as_prefix(given: "str | Network") -> "Network":
    try:
        return ip_network(str(given).strip(), strict=False)
    except ValueError:
        raise InputError(f"{given!r} is not an address or a prefix such as 192.0.2.0/24") from None


def as_networks(given: "str | Iterable[str | Network]") -> "list[Network]":
    texts = [given] if isinstance(given, str) else map(str, given)
    return [as_prefix(text) for text in " ".join(texts).replace(",", " ").split()]


def parse_sampling(given: int | str | Iterable[str] | None) -> dict[str, int]:
    """`N` is for every sensor, and has the key "". `EXPORTER=N` is for one."""
    rates = {}
    for text in [str(given)] if isinstance(given, int | str) else given or ():
        exporter, _, rate = (part.strip() for part in text.rpartition("="))
        if not (rate.isdecimal() and len(rate) < 10 and 1 <= int(rate) <= MAX_SAMPLING):
            raise InputError(
                f"{text!r} is not a sampling rate: write N or EXPORTER=N, from 1 to {MAX_SAMPLING:,}"
            )
        rates[exporter] = int(rate)
    return rates
