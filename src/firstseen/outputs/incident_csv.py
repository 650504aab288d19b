"""Incidents as CSV, for a spreadsheet."""

from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from firstseen.outputs.csv_files import csv_writer
from firstseen.outputs.terminal import printable

COLUMNS = (
    "id", "start", "end", "open", "benign", "severity", "attack", "target", "network", "direction",
    "protocol", "peak_pps", "peak_bps", "usual_pps", "packets", "bytes", "flows", "sources", "top_sources",
    "top_ports", "sensors", "decided_by", "reasons", "filter",
)  # fmt: skip
_ROWS_AT_ONCE = 10_000


def _cell(value: Any) -> str | None:
    if isinstance(value, list):
        value = "; ".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return None if value in (None, "") else printable(value)


def print_incident_csv(summaries: Iterable[Mapping[str, Any]]) -> None:
    rest = iter(summaries)
    with csv_writer(Path("-"), COLUMNS) as append:
        while some := list(islice(rest, _ROWS_AT_ONCE)):
            append({name: [_cell(it.get(name)) for it in some] for name in COLUMNS})
