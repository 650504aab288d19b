"""Candidates, checks, versions and exceptions in the terminal."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.text import Text

from firstseen.incidents.incident import to_datetime
from firstseen.outputs.terminal import counted, make_table, out, paragraph, print_facts, printable, say
from firstseen.outputs.wording import clock, scaled, sentence, some_of
from firstseen.rows import UNKNOWN
from firstseen.workspace.candidates import Candidate
from firstseen.workspace.local import StoredException
from firstseen.workspace.vector_words import vector_words
from firstseen.workspace.versions import Version

_RECALLS = ("Recall before", "After", "Change")
_INPUTS_SHOWN = 5


def _whereabouts(it: Candidate) -> str:
    where = f"in {some_of(it.inputs)}"
    if it.incidents:
        where = f"at {some_of(it.targets)} (incident{'s' * (len(it.incidents) > 1)} {some_of(it.incidents)})"
    times = dict.fromkeys(clock(time) for time in (it.first_seen, it.last_seen) if time)
    return f"Found {where}" + f", {' to '.join(times)} UTC" * bool(times) + "."


def print_candidates(candidates: Sequence[Candidate]) -> None:
    for number, it in enumerate(candidates):
        if number:
            say()
        facts = f"  {counted(it.size, it.unit[:-1])} of {it.schema}, nearest to {it.nearest}"
        out.print(Text.assemble((it.id, "bold magenta"), printable(facts)), soft_wrap=True)
        indent = len(it.id) + 2
        paragraph(it.description, indent)
        paragraph(_whereabouts(it), indent, "dim")
        say(" " * indent + f"firstseen learn {it.id} --name {it.suggested_name}", "cyan")


def print_check(before: Mapping[str, float], after: Mapping[str, float]) -> None:
    """Recall on held-out rows, with the lesson's class last."""
    table = make_table("Class", *_RECALLS, right=_RECALLS)
    for name, recall in after.items():
        change = 100 * (recall - before[name])
        style = "bold green" if change > 10 else "bold red" if change < -1 else ""
        shown = f"{change:+.1f}" if abs(change) >= 0.05 else ""
        table.add_row(printable(name), f"{before[name]:.1%}", f"{recall:.1%}", shown, style=style)
    if after:
        out.print(table)


def print_versions(versions: Sequence[Version]) -> None:
    table = make_table("Version", "Schema", "Parent", "Check", "Reason", "Made (UTC)", right=("Parent",))
    for column in table.columns:
        column.no_wrap = column.header != "Reason"
    for it in versions:
        made = clock(it.created)[:-3] if it.created else ""
        cells = it.schema, "" if it.parent is None else it.parent, "passed" * bool(it.check), it.reason, made
        table.add_row(f"{it.number}{' active' * it.active}", *map(printable, cells), style="bold" * it.active)
    if out.width < 100:
        table.columns.pop()
    out.print(table)


def print_version(version: Version, recipe: str, false_alarms: float) -> None:
    say(f"{version}{', active' * version.active}", "bold")
    print_facts(
        [
            ("Reason", version.reason),
            ("Made", version.created and f"{clock(version.created)} UTC"),
            ("Parent", version.parent is not None and f"version {version.parent}"),
            ("Recipe", f"{recipe}, with a false-alarm budget of {false_alarms:g}"),
            ("Lessons", len(version.lessons)),
            ("Classes", ", ".join(name for name in version.classes if name != UNKNOWN)),
            ("Check", version.check and sentence(version.check["reason"])),
        ]
    )
    if version.check:
        say()
        print_check(version.check["before"], version.check["after"])


def print_exceptions(exceptions: Sequence[StoredException]) -> None:
    """Columns that are empty throughout are left out."""
    rows = [_exception_cells(stored) for stored in exceptions]
    headers = [header for header in rows[0] if any(row[header] for row in rows)] if rows else []
    table = make_table(*headers, right=("Max pps",))
    for column in table.columns:
        column.no_wrap = column.header in ("ID", "Target", "From")
    for stored, row in zip(exceptions, rows, strict=True):
        table.add_row(*(printable(row[header]) for header in headers), style="dim" if stored.expired else "")
    out.print(table)


def _exception_cells(stored: StoredException) -> dict[str, str]:
    it = stored.exemption
    until = "" if it.expires is None else clock(to_datetime(it.expires))[:-3]
    return {
        "ID": stored.id,
        "Target": it.target,
        "Traffic": vector_words(it),
        "Max pps": "any" if it.max_pps is None else f"{it.max_pps:,.0f}",
        "From": stored.origin,
        "Until (UTC)": f"{until} (expired)" if stored.expired else until,
        "Comment": stored.comment or "",
    }


def print_busiest(loads: Sequence[tuple[str, int, int, float, float]], inputs: Sequence[Path]) -> None:
    """For a scan that raised nothing: where the traffic went, and the command that looks closer."""
    if not loads:
        return
    figures = ("Packets", "Mean pps", "Mean rate")
    table = make_table("Busiest targets", *figures, right=figures)
    for target, packets, _, mean_pps, mean_bps in loads:
        table.add_row(target, f"{packets:,}", scaled(mean_pps), scaled(mean_bps, "bit/s"))
    say()
    out.print(table)
    say()
    names = shlex.join(map(str, inputs)) if len(inputs) <= _INPUTS_SHOWN else "INPUT..."
    say(f"To look closer: firstseen explain {names} --target {loads[0][0]}", "cyan")
