"""The arguments that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from firstseen.errors import InputError

_TIME = "ISO 8601 (UTC unless it says otherwise), seconds since 1970, or an age such as 2h."

Inputs = Annotated[
    list[Path], Parameter(name="INPUT", help="Files, folders, or - for standard input; compressed or not.")
]
WorkspaceOption = Annotated[
    str | None,
    Parameter(
        metavar="DIR",
        help="A folder or a postgresql:// URL. By default FIRSTSEEN_WORKSPACE, or your data folder.",
    ),
]
Own = Annotated[
    list[str] | None,
    Parameter(
        metavar="PREFIX", help="Your own network, so that outbound attacks name their senders. May repeat."
    ),
]
Sampling = Annotated[
    list[str] | None,
    Parameter(
        metavar="[EXPORTER=]N", help="The sensor saw one packet in N, and does not say so. May repeat."
    ),
]
Since = Annotated[str | None, Parameter(metavar="TIME", help=f"From this time: {_TIME}")]
Until = Annotated[str | None, Parameter(metavar="TIME", help="Before this time.")]
Schema = Annotated[
    str | None,
    Parameter(metavar="NAME", help="traffic, or a table's schema, as `firstseen models` lists it."),
]
Config = Annotated[
    Path | None,
    Parameter(metavar="FILE", env_var="FIRSTSEEN_CONFIG", help="Settings in TOML. Options add to them."),
]
Flag = Annotated[bool, Parameter(show_default=False)]


def protect_inputs(inputs: Sequence[Path], *outputs: Path | None) -> None:
    """Results may be written beside the files of an input folder, and over earlier results there."""
    named = [output for output in outputs if output and str(output) != "-"]
    if len({output.resolve() for output in named}) < len(named):
        raise InputError(f"{named[-1]} is named for two outputs")
    for output in filter(Path.is_file, named):
        if any(path.exists() and path.samefile(output) for path in inputs) or _is_no_result(output):
            raise InputError(f"{output} is an input, a capture or a database, and would be overwritten")


def _is_no_result(path: Path) -> bool:
    """No command writes these. `-o *.pcap` would take the first capture for the output."""
    from firstseen.sources.captures.frames import is_capture
    from firstseen.sources.streams import open_stream

    with open_stream(path) as stream:
        return is_capture(stream.head) or stream.head.startswith(b"SQLite format 3")
