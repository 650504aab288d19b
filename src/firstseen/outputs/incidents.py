"""Incidents in the terminal: as a list, and one in full."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from firstseen.flows.addresses import to_address
from firstseen.flows.community_id import community_id
from firstseen.flows.schema import ICMP, ICMP6
from firstseen.incidents.incident import Incident
from firstseen.outputs.terminal import (
    counted,
    make_table,
    out,
    paragraph,
    print_facts,
    printable,
    say,
    say_pieces,
)
from firstseen.outputs.wording import period, scaled, sentence, some_of
from firstseen.rows import UNKNOWN

Summary = Mapping[str, Any]

SHOWN_FLOWS = 5

_HEADERS = ("ID", "Severity", "Attack", "Target", "Packets/s", "Bits/s")
_FIGURES = 4
_SEVERITY_STYLES = {"low": "cyan", "medium": "yellow", "high": "bold red"}
_BARS = "▁▂▃▄▅▆▇█"


def _attack_style(summary: Summary) -> str:
    return "bold magenta" if summary["attack"] == UNKNOWN else "bold"


def _cells(it: Summary) -> list[str]:
    cells = (
        it["id"],
        it["severity"],
        it["attack"],
        it["target"],
        scaled(it["peak_pps"]),
        scaled(it["peak_bps"]),
    )
    return [printable(cell) for cell in cells]


def _print_row(cells: Iterable[str], widths: list[int], styles: Iterable[str]) -> None:
    pieces = []
    for number, (cell, width, style) in enumerate(zip(cells, widths, styles, strict=True)):
        gap = " " * (width - cell_len(cell))
        pieces.append(("  " * bool(number) + (cell + gap if number < _FIGURES else gap + cell), style))
    say_pieces(pieces)


def _circumstances(it: Summary) -> str:
    states = [it["direction"], it["open"] and "still open", it.get("benign") and "called benign"]
    return ", ".join(
        filter(None, [period(it["start"], it["end"]), counted(it["packets"], "packet"), *states])
    )


def print_incidents(summaries: Iterable[Summary]) -> int:
    """A row for each, with its time and reasons beneath. Nothing is ever cut. Returns their number."""
    rest, widths, printed = iter(summaries), list(map(len, _HEADERS)), 0
    while some := list(islice(rest, 200)):
        rows = list(map(_cells, some))
        widths = [max(width, *map(cell_len, column)) for width, *column in zip(widths, *rows, strict=True)]
        with out:
            if not printed:
                _print_row(_HEADERS, widths, ["bold"] * len(_HEADERS))
            for it, cells in zip(some, rows, strict=True):
                say()
                _print_row(
                    cells, widths, ["", _SEVERITY_STYLES[it["severity"]], _attack_style(it), "bold", "", ""]
                )
                paragraph(_circumstances(it), widths[0] + 2, "dim")
                paragraph(sentence("; ".join(reason.rstrip(".") for reason in it["reasons"])), widths[0] + 2)
        printed += len(some)
    return printed


def incident_line(it: Summary) -> Text:
    return Text.assemble(
        f"{it['id']}  ",
        (f"{it['severity']:6}  ", _SEVERITY_STYLES[it["severity"]]),
        (printable(it["attack"]), _attack_style(it)),
        " at ",
        (it["target"], "bold"),
    )


def _sparkline(rates: np.ndarray) -> str:
    if len(rates) < 3 or out.options.ascii_only:
        return ""
    peaks = np.array([part.max() for part in np.array_split(rates[:, 1], min(len(rates), 60))])
    return "".join(_BARS[round(peak / max(peaks.max(), 1e-9) * (len(_BARS) - 1))] for peak in peaks)


def _end(flow: np.void, side: str) -> str:
    address = to_address(flow[f"{side}_high"], flow[f"{side}_low"])
    if flow["protocol"] in (ICMP, ICMP6):
        return str(address)
    return (f"[{address}]" if address.version == 6 else str(address)) + f":{flow[f'{side}_port']}"


def _print_flows(flows: np.ndarray) -> None:
    table = make_table("From", "To", "Community ID")
    for flow in flows:
        table.add_row(_end(flow, "src"), _end(flow, "dst"), community_id(flow))
    out.print(table)


def print_incident(incident: Incident, summary: Summary) -> None:
    out.print(incident_line(summary), soft_wrap=True)
    say()
    for reason in incident.reasons:
        paragraph(sentence(reason), 2)
    say()
    sensors = [f"{name} ({scaled(rate)} packets/s)" for name, rate in incident.sensor_pps.items()]
    print_facts(
        [
            ("When", _circumstances(summary)),
            ("Peak", f"{scaled(incident.peak_pps)} packets/s, {scaled(incident.peak_bps, 'bit/s')}"),
            ("Rate", _sparkline(incident.rates)),
            (
                "In all",
                f"{counted(incident.flows, incident.protocol + ' flow')}, {scaled(incident.bytes, 'B')}",
            ),
            ("Sources", f"{incident.sources:,}, led by {', '.join(incident.top_sources[:3])}"),
            ("Ports", ", ".join(map(str, incident.top_ports))),
            ("Sensors", some_of(sensors, 10)),
        ]
    )
    say()
    say("Filter", "bold")
    say(incident.filter)
    for vector in incident.vectors[:1]:
        say()
        _print_flows(vector.sample[:SHOWN_FLOWS])
