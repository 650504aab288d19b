"""Tables of figures on the terminal."""

from collections.abc import Iterable

from rich.measure import Measurement

from firstseen.outputs.figures import Figure, Grid
from firstseen.outputs.terminal import make_table, out, paragraph, printable, say


def print_grids(figures: Iterable[Figure]) -> None:
    """Charts are left to the HTML page. A wide table runs over the edge, so that no number is broken."""
    for grid in (figure for figure in figures if isinstance(figure, Grid)):
        header = [printable(name) for name in grid.header]
        table = make_table(*header, right=header[1:])
        for row in grid.rows:
            table.add_row(*map(printable, row))
        table.width = Measurement.get(out, out.options.update_width(10_000), table).maximum
        say(grid.title, "bold underline")
        out.print(table, crop=False)
        if grid.note:
            paragraph(grid.note, style="dim")
        say()
