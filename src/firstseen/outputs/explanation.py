"""`explain` in the terminal, from an explanation's summary."""

from collections.abc import Mapping, Sequence
from typing import Any

from firstseen.outputs.terminal import make_table, out, paragraph, say
from firstseen.outputs.wording import period, scaled, sentence, some_of

Summary = Mapping[str, Any]

DESCRIBED = 3
"""The busiest vectors get a paragraph, and so does any other that changed or alerted."""
_FIGURES = ("Packets", "Peak pps", "Usual pps", "Peak rate")


def print_explanation(it: Summary) -> None:
    say(f"{it['target']}, {period(it['start'], it['end'])}", "bold")
    usual = (
        "It has no history"
        if it["usual_pps"] is None
        else f"Its usual peak is {it['usual_pps']:,.0f} packets/s"
    )
    paragraph(f"Up to {it['peak_pps']:,.0f} packets/s and {scaled(it['peak_bps'], 'bit/s')}. {usual}.")
    say()
    print_vectors(it["vectors"])
    for number, vector in enumerate(it["vectors"]):
        if number < DESCRIBED or vector["changed"] or vector["incident"]:
            say()
            say(vector["vector"], "bold")
            describe_vector(vector)
            paragraph(sentence(vector["outcome"]), 2, "red" if vector["incident"] else "")
    if it["notes"]:
        say()
        paragraph(" ".join(map(sentence, it["notes"])), style="dim")


def print_vectors(vectors: Sequence[Summary]) -> None:
    table = make_table("Vector", *_FIGURES, "Result", right=_FIGURES)
    table.columns[0].no_wrap = False
    for it in vectors:
        usual = "" if it["usual_pps"] is None else scaled(it["usual_pps"])
        figures = f"{it['packets']:,}", scaled(it["peak_pps"]), usual, scaled(it["peak_bps"], "bit/s")
        result = "incident" if it["incident"] else "changed" if it["changed"] else ""
        table.add_row(it["vector"], *figures, result, style="bold" if result else "")
    out.print(table)


def print_taken(explanation: Summary, taken: Sequence[str]) -> None:
    """What a lesson took of a target's traffic, and what it left out."""
    for it in explanation["vectors"]:
        if it["vector"] in taken:
            where = f"{it['packets']:,} packets to {explanation['target']}, {period(it['start'], it['end'])}"
            paragraph(f"Took {it['vector']}: {where}.", style="bold")
            if not it["changed"]:
                paragraph("No earlier traffic shows that it changed, so all of it was taken.", 2, "yellow")
            describe_vector(it)
    if left_out := [it["vector"] for it in explanation["vectors"] if it["vector"] not in taken]:
        paragraph(f"Left out {some_of(left_out)}.")
    say()


def describe_vector(it: Summary) -> None:
    if it["change"]:
        paragraph(sentence(it["change"]), 2)
    parts = [f"packets of {it['packet_size']:,} bytes on average" if it["packet_size"] else "idle flows"]
    if it["top_sources"]:
        parts.append(f"from senders such as {some_of(it['top_sources'][:3])}")
    if it["top_ports"] and (it["port"] is None or it["port_is_source"]):
        parts.append(f"to ports such as {some_of(it['top_ports'][:3])}")
    paragraph(sentence(", ".join(parts)), 2)
