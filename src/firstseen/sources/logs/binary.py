"""Flow files that are not text. Each is turned into CSV, so that the reader of text logs serves them too."""

import io
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import Any

from firstseen.errors import InputError
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.sources.logs.nfdump import Nfdump
from firstseen.sources.logs.own_table import OwnTable
from firstseen.sources.logs.reader import LogReader
from firstseen.sources.logs.rotation import count_skipped_file, misses_range, sensor_name
from firstseen.sources.parquet import require_safe_to_read
from firstseen.sources.reading import Reading
from firstseen.sources.streams import Stream
from firstseen.sources.text.names import name_key

# The one output that has flags and milliseconds in every version of nfdump.
_NFDUMP_FIELDS = "%tsr,%td,%pr,%sa,%da,%sp,%dp,%flg,%ipkt,%ibyt,%opkt,%obyt,%ra,%dir,%in,%out,%trr"
_FIREWALL_FIELDS = ",%evt,%xevt,%msec"
"""Only some builds of nfdump know these."""
_PARQUET_ROWS = 1 << 17


class _ChunkFile(io.RawIOBase):
    """A readable file over chunks of bytes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._chunk = chunks, io.BytesIO()

    def readinto(self, buffer: Any) -> int:
        while not (count := self._chunk.readinto(buffer)) and (chunk := next(self._chunks, None)) is not None:
            self._chunk = io.BytesIO(chunk)
        return count


def _as_stream(name: str, chunks: Iterator[bytes]) -> Stream:
    return Stream(name, _ChunkFile(chunks), lambda count: None, is_file=True)


@contextmanager
def _plain_file(stream: Stream, reading: Reading) -> Iterator[Path]:
    """The stream's own file, or a copy if it is compressed or piped."""
    path = Path(stream.name)
    if stream.is_file and path.is_file():
        with path.open("rb") as file:
            is_plain = file.read(len(stream.head)) == stream.head
        if is_plain:
            yield path.resolve()
            reading.on_progress(path.stat().st_size - len(stream.head))
            return
    with NamedTemporaryFile(prefix="firstseen-") as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        yield Path(copy.name)


def _nfcapd_misses_range(program: str, path: Path, reading: Reading) -> bool:
    if reading.since is None and reading.until is None:
        return False
    summary = subprocess.run([program, "-r", path, "-I"], capture_output=True, check=False).stdout
    times = [int(time) * SECOND for time in re.findall(rb"(?m)^(?:First|Last): (\d+)$", summary)]
    return len(times) == 2 and 0 < times[0] <= times[1] and misses_range(times[0], times[1] + SECOND, reading)


def _nfdump_lines(program: str, path: Path, name: str, reading: Reading) -> Iterator[bytes]:
    """A header, and then the file's records as nfdump prints them."""
    command: list[str | Path] = [program, "-r", path, "-q", "-N", "-6", "-o"]
    fields = _NFDUMP_FIELDS + _FIREWALL_FIELDS
    if subprocess.run([*command, f"fmt:{fields}", "-c", "1"], capture_output=True, check=False).returncode:
        fields = _NFDUMP_FIELDS
    with (
        TemporaryFile() as errors,
        subprocess.Popen([*command, f"fmt:{fields}"], stdout=subprocess.PIPE, stderr=errors) as nfdump,
    ):
        yield f"{fields.replace('%', '')}\n".encode()
        yield from iter(lambda: nfdump.stdout.read(1 << 20), b"")  # type: ignore[union-attr]
        status = nfdump.wait()
        errors.seek(0)
        complaints = (
            line.strip() for line in errors if line.strip() and not line.startswith(b"Skip unknown")
        )
        complaint = next(complaints, b"")[:200].decode(errors="replace")
    if status or complaint:
        reading.note(f"{name}: nfdump could not read all of it: {complaint or f'exit status {status}'}")


def read_nfcapd(stream: Stream, reading: Reading) -> Iterator[FlowBatch]:
    if not (program := shutil.which("nfdump")):
        raise InputError(
            f"{stream.name}: nfcapd files are read through nfdump: install it (apt install nfdump)"
        )
    with _plain_file(stream, reading) as path:
        if _nfcapd_misses_range(program, path, reading):
            count_skipped_file(reading)
            return
        text = _as_stream(stream.name, _nfdump_lines(program, path, stream.name, reading))
        yield from LogReader(text, Nfdump(reading, sensor_name(stream.name)), is_json=False).batches()


def is_flow_parquet(stream: Stream) -> bool:
    """Only a plain file can be recognised, since Parquet names its columns at the end."""
    import polars as pl

    if not stream.is_file:
        return False
    try:
        require_safe_to_read(Path(stream.name), max_cells=0)
        names = pl.scan_parquet(Path(stream.name), glob=False).collect_schema().names()
    except (InputError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return False
    return not OwnTable.missing([name_key(name) for name in names])


def _parquet_lines(path: Path) -> Iterator[bytes]:
    import polars as pl

    try:
        require_safe_to_read(path)
        batches = pl.scan_parquet(path, glob=False).collect_batches(chunk_size=_PARQUET_ROWS)
        for number, batch in enumerate(batches):
            yield batch.write_csv(include_header=number == 0).encode()
    except (InputError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise InputError(f"{path}: cannot be read: {str(error).splitlines()[0]}") from None


def read_flow_parquet(stream: Stream, reading: Reading) -> Iterator[FlowBatch]:
    with _plain_file(stream, reading) as path:
        text = _as_stream(stream.name, _parquet_lines(path))
        yield from LogReader(text, OwnTable(reading, sensor_name(stream.name)), is_json=False).batches()
