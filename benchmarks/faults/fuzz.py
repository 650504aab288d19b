"""Feeds damaged files to every parser, and what they read to the pipeline. Run it with NUMBA_BOUNDSCHECK=1.

A file may be refused with a message. Any other exception, a warning, a lost packet or a long wait is a fault.
"""

import argparse
import faulthandler
import json
import time
import traceback
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from random import Random
from tempfile import NamedTemporaryFile

import numpy as np

from benchmarks.faults.fuzz_inputs import INPUTS
from firstseen.errors import FirstseenError
from firstseen.flows import decode
from firstseen.flows.meter import Meter
from firstseen.flows.schema import CARRIER, SECOND, FlowBatch
from firstseen.pipeline import Pipeline, run
from firstseen.sources.captures.frames import is_capture, read_frames
from firstseen.sources.flow_table import to_frame
from firstseen.sources.inputs import read_inputs, read_streams
from firstseen.sources.reading import Reading
from firstseen.sources.tables.read import read_tables
from firstseen.workspace.versions import builtin
from tests.sources.reading_aids import stream_of

MOST_CPU_SECONDS = 10
"""For one file. A slow one gets a second try, since the first may have waited for the compiler."""

_model = cache(lambda: builtin()[1])


def check_frames(content: bytes) -> None:
    """Each frame is decoded from a buffer of its own size, so that a read past its end is out of bounds."""
    meter, packets, tally = Meter(capacity=16), np.zeros(3, decode.PACKET), np.zeros(4, np.int64)
    seen, batches, stream = 0, [], stream_of(content)
    for data, frames in read_frames(stream, Reading()) if is_capture(stream.head) else ():
        for frame in np.split(frames.copy(), len(frames)):
            alone = data[frame["offset"][0] :][: frame["captured"][0]].copy()
            frame["offset"], seen = 0, seen + 1
            count = decode.decode(alone, frame, packets, tally)
            batches += meter.feed(packets[:count], int(frame["time"][0]))
    counted = tally[:3].sum()
    for batch in (*batches, *meter.finish()):
        flows = batch.flows[batch.flows["marks"] & CARRIER == 0]
        counted += flows["src_packets"].sum() + flows["dst_packets"].sum()
    if counted != seen:
        raise AssertionError(f"{seen} packets were read, and {counted} counted")


def check_traffic(content: bytes) -> None:
    reading = Reading()
    batches = list(read_streams([stream_of(content)], reading))
    flows = np.concatenate([batch.flows for batch in batches])
    to_frame(flows, reading.sensors).write_csv()
    # The same flows from many senders pass the floors, so that odd values reach the model and the reports.
    flood = np.repeat(flows[-8:], 250)
    flood["src_low"] ^= np.arange(len(flood)) % 250
    flood["end"] = np.minimum(flood["end"], flood["start"] + 5 * SECOND)
    # Judging every second of a flood that claims to last for days takes seconds, and finds nothing new.
    for some in (batch.flows for batch in batches):
        some["src_packets"][some["end"] - some["start"] > 3600 * SECOND] %= 300_000
    for incident in run(Pipeline(_model(), reading.sensors), [FlowBatch(flood), *batches]):
        json.dumps(incident.summary(), allow_nan=False)


def check_capture(content: bytes) -> None:
    check_frames(content)
    if len(content) % 8 == 0:  # The whole path is far slower than the decoder.
        check_traffic(content)


def check_netflow(content: bytes) -> None:
    if len(content) % 32 == 0:  # Random records claim long floods, which are slow to judge.
        check_traffic(content)
    else:
        for batch in read_streams([stream_of(content)], reading := Reading()):
            to_frame(batch.flows, reading.sensors).write_csv()


def check_table(content: bytes) -> None:
    read_tables([stream_of(content)]).for_training()


def check_parquet(content: bytes) -> None:
    """Only a real file is read as flows."""
    with NamedTemporaryFile(buffering=0) as file:
        file.write(content)
        list(read_inputs([file.name], Reading()))


CHECKS: dict[str, Callable[[bytes], None]] = dict.fromkeys(INPUTS, check_traffic)
CHECKS |= {"pcap": check_capture, "pcapng": check_capture, "netflow": check_netflow}
CHECKS |= {"tables": check_table, "parquet": check_parquet}


def is_read(parser: str, content: bytes) -> bool:
    for _ in range(2):
        started, read = time.process_time(), _is_accepted(parser, content)
        if (seconds := time.process_time() - started) <= MOST_CPU_SECONDS:
            return read
    raise TimeoutError(f"one file took {seconds:.0f} s")


def _is_accepted(parser: str, content: bytes) -> bool:
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            CHECKS[parser](content)
    except FirstseenError:
        return False
    return True


def fuzz(parser: str, options: argparse.Namespace) -> int:
    """Keeps the first file that shows each fault. After a crash, `current` is the file that caused it."""
    random, started, current = Random(options.seed), time.process_time(), options.output / "current"
    faults, cases, read = set(), 0, 0
    while cases < options.cases and time.process_time() - started < 60 * options.minutes:
        current.write_bytes(content := INPUTS[parser](random))
        cases += 1
        try:
            read += is_read(parser, content)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in polars is no Exception.
            ours = [
                at for at in traceback.extract_tb(error.__traceback__) if "site-packages" not in at.filename
            ]
            if (fault := (type(error), ours[-1].filename, ours[-1].lineno)) not in faults:
                faults.add(fault)
                kept = current.replace(options.output / f"{parser}-{options.seed}-{cases}")
                print(f"{kept}: {error!r:.200} at {fault[1]}:{fault[2]}", flush=True)
    current.unlink(missing_ok=True)
    seconds = time.process_time() - started
    print(
        f"{parser}: {cases:,} files, {read:,} read, {len(faults)} faults, {seconds:.0f} s of CPU", flush=True
    )
    return len(faults)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--parsers", nargs="+", choices=INPUTS, default=INPUTS)
    arguments.add_argument("--minutes", type=float, default=10, help="of CPU time, for each parser")
    arguments.add_argument("--cases", type=int, default=10**9, help="at most, for each parser")
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--output", type=Path, default=Path("build/fuzz"))
    options = arguments.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    faulthandler.enable()
    raise SystemExit(any([fuzz(parser, options) for parser in options.parsers]))  # noqa: C419 (all must run)
