"""What the name of a rotated log tells: whose it is, and which stretch of time it covers."""

import re
from pathlib import Path

import numpy as np

from firstseen.flows.schema import SECOND
from firstseen.sources.reading import Reading
from firstseen.sources.streams import Stream

SLACK = 3600 * SECOND
"""A file's closing is only estimated, so those that close this long before the range are read too."""

_CLOCK = r"(\d\d)[:_-](\d\d)[:_-](\d\d)"
_SPAN = re.compile(rf"(?<![\d-]){_CLOCK}-{_CLOCK}(?![\d-])")
_DATE = r"(?:19|20)\d\d[-_]?\d\d[-_]?\d\d(?:[-_T.]?\d\d(?:[-_:]?\d\d){0,2})?"
_STAMP = re.compile(rf"[-_.]?(?:{_SPAN.pattern}|{_DATE}|\d{{10}})|(?<=[a-z])\.\d{{1,4}}(?=$|\.[a-z])")
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst)$")
_DATED_FOLDER = re.compile(rf"{_DATE}|(19|20)\d\d|[0-3]\d|current")
_DAY = 86_400


def sensor_name(stream_name: str) -> str:
    """The path without what rotation adds, so that `logs/2024-04-19/conn.01:00:00-02:00:00.log.gz` and
    `logs/current/conn.log` are both `logs/conn.log`."""
    path = Path(stream_name)
    folders = list(path.parts[:-1])
    while folders and _DATED_FOLDER.fullmatch(folders[-1]):
        folders.pop()
    return str(Path(*folders, _STAMP.sub("", _COMPRESSED.sub("", path.name)).lstrip("-_") or "log"))


def misses_range(first: int, last: int, reading: Reading) -> bool:
    too_early = reading.since is not None and last < reading.since
    return too_early or (reading.until is not None and first >= reading.until)


def is_outside_range(stream: Stream, first_flows: np.ndarray, reading: Reading) -> bool:
    """Judges by the first rows, and only for a rotated file: another may hold rows in any order."""
    path = Path(stream.name)
    if reading.live or not (stream.is_file and path.is_file() and _STAMP.search(path.name)):
        return False
    if reading.since is None:  # A flow of any length may be logged after the range, so later files are read.
        return False
    opened, written = int(np.median(first_flows["end"])), int(path.stat().st_mtime * SECOND)
    if span := _SPAN.search(path.name):
        begin, end = np.array(span.groups(), int).reshape(2, 3) @ (3600, 60, 1)
        closed = opened + (int(end - begin) % _DAY or _DAY) * SECOND
    else:
        closed = written if written >= opened else 1 << 62
    return closed + SLACK < reading.since


def skip_file(reading: Reading) -> None:
    reading.skip("files outside the time range", 1)
