"""Incidents in the terminal: as a list, and one in full."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size
from rich.text import Text

from firstseen.flows.addresses import to_address
from firstseen.flows.community_id import community_id
from firstseen.flows.schema import ICMP, ICMP6
from firstseen.incidents.incident import Incident
from firstseen.incidents.reasons import signature_text
from firstseen.outputs.rates import peaks_by_step, with_silences
from firstseen.outputs.terminal import (
    counted,
    make_table,
    out,
    painter,
    paragraph,
    print_facts,
    printable,
    say,
    say_lines,
    wrapper,
)
from firstseen.outputs.wording import DECIDERS, period, scaled, sentence, some_of
from firstseen.rows import UNKNOWN

Summary = Mapping[str, Any]

SHOWN_FLOWS = 5

_HEADERS = ("ID", "Severity", "Attack", "Target", "Packets/s", "Bits/s")
_FIGURES = 4
_SEVERITY_STYLES = {"low": "cyan", "medium": "yellow", "high": "bold red"}
_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 60


def _attack_style(summary: Summary) -> str:
    return "bold magenta" if summary["attack"] == UNKNOWN else "bold"


def _columns(summaries: list[Summary]) -> list[list[str]]:
    names = [[printable(it[field]) for it in summaries] for field in ("id", "severity", "attack", "target")]
    return names + [[scaled(it[field]) for it in summaries] for field in ("peak_pps", "peak_bps")]


def _padded(columns: list[list[str]], widths: list[int]) -> Iterator[tuple[str, ...]]:
    """The rows. Figures stand to the right, and only names may hold wide letters."""
    names = [
        [cell.ljust(width) if cell.isascii() else set_cell_size(cell, width) for cell in column]
        for column, width in zip(columns[:_FIGURES], widths, strict=False)
    ]
    figures = [
        [cell.rjust(width) for cell in column]
        for column, width in zip(columns[_FIGURES:], widths[_FIGURES:], strict=True)
    ]
    return zip(*names, *figures, strict=True)


def _width(column: list[str]) -> int:
    return max(map(len if "".join(column).isascii() else cell_len, column))


def _circumstances(it: Summary) -> str:
    facts = [period(it["start"], it["end"]), counted(it["packets"], "packet"), it["direction"]]
    if it["network"]:
        facts.append(f"network {it['network']}")
    if it["decided_by"] != "model":
        facts.append(f"raised by {DECIDERS[it['decided_by']]}")
    if it["open"]:
        facts.append("stale" if it.get("stale") else "still open")
    if it.get("benign"):
        facts.append("called benign")
    return ", ".join(filter(None, facts))


def print_incidents(summaries: Iterable[Summary]) -> int:
    """A row for each, with its time and reasons beneath. Nothing is ever cut. Returns their number."""
    rest, widths, printed = iter(summaries), list(map(len, _HEADERS)), 0
    paint = {style: painter(style) for style in ("bold", "bold magenta", "dim", *_SEVERITY_STYLES.values())}
    while some := list(islice(rest, 200)):
        columns = _columns(some)
        widths = list(map(max, widths, map(_width, columns)))
        (header,) = _padded([[name] for name in _HEADERS], widths)
        lines, wrap = [] if printed else [paint["bold"]("  ".join(header))], wrapper(indent=widths[0] + 2)
        for it, (id, severity, attack, target, *rates) in zip(some, _padded(columns, widths), strict=True):
            severity, attack = (
                paint[_SEVERITY_STYLES[it["severity"]]](severity),
                paint[_attack_style(it)](attack),
            )
            lines += ["", "  ".join([id, severity, attack, paint["bold"](target), *rates])]
            lines += map(paint["dim"], wrap(_circumstances(it)))
            lines += wrap(sentence("; ".join([reason.rstrip(".") for reason in it["reasons"]])))
        say_lines(lines)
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
    if len(rates) < 2 or out.options.ascii_only:
        return ""
    first, last = rates[0, 0], rates[-1, 0] + 1
    edges = np.linspace(first, last, min(int(last - first), _SPARKLINE_WIDTH) + 1)
    peaks = peaks_by_step([with_silences(rates)], edges)[:, 0]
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
    signatures = [signature_text(vector.signature) for vector in incident.vectors if vector.signature]
    print_facts(
        [
            ("When", _circumstances(summary)),
            ("Peak", f"{scaled(incident.peak_pps)} packets/s, {scaled(incident.peak_bps, 'bit/s')}"),
            ("Usual", incident.usual_pps is not None and f"{scaled(incident.usual_pps)} packets/s"),
            ("Rate", _sparkline(incident.rates)),
            ("Raised by", DECIDERS[incident.decided_by]),
            ("Signature", "; ".join(dict.fromkeys(signatures))),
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
