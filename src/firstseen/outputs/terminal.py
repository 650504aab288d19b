"""The two consoles, and the pieces that all terminal output is made of."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.segment import Segment, Segments

if TYPE_CHECKING:
    from rich.table import Table

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSWORDS = re.compile(r"(?i)(postgres[\w+]*:/+[^:/@\s]*:)\S*(?=@)|(password=)[^\s&]+")


class _Results(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class _Notes(Console):
    def on_broken_pipe(self) -> None:
        """The work goes on when nobody reads its notes."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())


out = _Results(markup=False, highlight=False, emoji=False)
err = _Notes(markup=False, highlight=False, emoji=False, stderr=True)
if not (out.is_terminal or err.is_terminal or "COLUMNS" in os.environ):
    out.width = 200  # A file or a script is better served by rows that do not wrap.


def printable(text: object) -> str:
    """Names and wire data cannot move the cursor or add a line."""
    if (plain := str(text)).isprintable():
        return plain
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), plain)


def note(text: str, style: str = "dim") -> None:
    """One line on standard error. A database URL may be quoted in it, so passwords are hidden."""
    hidden = _PASSWORDS.sub(lambda found: f"{found[1] or found[2]}***", printable(text))
    err.print(hidden, style=style, soft_wrap=True)


def say(text: str = "", style: str = "") -> None:
    """One line of results, which is never wrapped, so that it can be copied."""
    say_pieces([(text, style)])


def say_pieces(pieces: Iterable[tuple[str, str]]) -> None:
    """One line of texts, each with its style."""
    say_lines(["".join(painter(style)(printable(text)) for text, style in pieces)])


def painter(style: str) -> Callable[[str], str]:
    """Gives a function that adds the style's escape codes, if results go to a terminal that takes them."""
    if not style or not out.color_system:
        return str
    found = out.get_style(style)
    return (found.without_color if out.no_color else found).render


def say_lines(lines: Iterable[str]) -> None:
    """Lines that are already `printable` and painted. One segment spares a long list the cost of layout."""
    out.print(Segments([Segment("\n".join([*lines, ""]))]), soft_wrap=True)


def wrapper(indent: int = 0) -> Callable[[str], list[str]]:
    """Gives a function that breaks a text into indented lines. It is ten times as fast as textwrap."""
    width, margin = max(min(out.width, 100) - indent, 20), " " * indent
    find_lines = re.compile(rf"\S.{{0,{width - 1}}}(?<! )(?= |$)|\S{{{width}}}").findall
    return lambda text: [margin + line for line in find_lines(printable(text))]


def paragraph(text: str, indent: int = 0, style: str = "") -> None:
    say_lines(map(painter(style), wrapper(indent)(text) or [""]))


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def make_table(*headers: str, right: Iterable[str] = ()) -> "Table":
    """Cells wrap and are never cut. Those of the first column stay whole."""
    from rich.table import Table

    table, right = Table(box=None, pad_edge=False, header_style="bold"), set(right)
    for number, header in enumerate(headers):
        justify = "right" if header in right else "left"
        table.add_column(header, justify=justify, overflow="fold", no_wrap=number == 0)  # type: ignore[arg-type]
    return table


def print_facts(facts: Iterable[tuple[str, object]]) -> None:
    """Labelled values, leaving out the empty ones."""
    table = make_table("", "")
    table.show_header, table.columns[0].style = False, "dim"
    for label, value in facts:
        if value:
            table.add_row(label, printable(value))
    out.print(table)


@contextmanager
def progress_bar(
    description: str, total: int | None = None
) -> Iterator[Callable[[str, int, int | None], None]]:
    """Yields a function of (description, done, total). Only a terminal shows the bar."""
    if not err.is_terminal:
        yield lambda description, done, total: None
        return
    from rich import progress

    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    text = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(text, *columns, console=err, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda text, done, total: bar.update(
            task, description=printable(text), completed=done, total=total
        )
