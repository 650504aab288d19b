"""Feeds damaged files to every parser, and what they read to the pipeline. Run it with NUMBA_BOUNDSCHECK=1.

A file may be refused with a message. Any other exception, a warning, a lost packet or a long wait is a fault.
"""

import argparse
import faulthandler
import json
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from random import Random
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np

from benchmarks import export_datagrams as datagrams
from benchmarks.faults import fuzz_documents, fuzz_inputs
from benchmarks.faults.fuzz_documents import EXPORTER
from firstseen.app.examples import from_arrays
from firstseen.app.options import as_networks, as_time, parse_sampling
from firstseen.app.portable_lessons import fingerprint, read_lessons
from firstseen.app.settings import load_settings
from firstseen.app.traffic_lessons import alerts_named
from firstseen.cores import usable_cores
from firstseen.detection.builtin import builtin_model
from firstseen.detection.local import LocalKnowledge
from firstseen.errors import FirstseenError, InputError
from firstseen.flows import decode
from firstseen.flows.meter import Meter
from firstseen.flows.schema import CARRIER, SECOND, FlowBatch
from firstseen.history.shards import from_shards
from firstseen.openset import file
from firstseen.openset.training.recipes import load_recipe
from firstseen.pipeline import Pipeline, run
from firstseen.service.alerts.channels import make_senders
from firstseen.simulation.variation import resample
from firstseen.sources.captures.frames import is_capture, read_frames
from firstseen.sources.exports.collector import Collector
from firstseen.sources.flow_table import to_frame
from firstseen.sources.inputs import read_inputs, read_streams
from firstseen.sources.reading import Reading
from firstseen.sources.tables.read import read_tables
from firstseen.workspace.evidence import unpack_incident
from firstseen.workspace.packing import DAMAGE, pack, unpack
from firstseen.workspace.vector_words import parse_vector
from tests import histories
from tests.sources.reading_aids import stream_of

MAX_CPU_SECONDS = 10
"""For one file. A slow one gets a second try, since the first may have waited for the compiler."""


def check_frames(content: bytes) -> None:
    """Each frame is decoded from a buffer of its own size, so that a read past its end is out of bounds."""
    meter, packets, tally = Meter(capacity=16), np.zeros(3, decode.PACKET), np.zeros(4, np.int64)
    seen, decoded, carriers, batches, stream = 0, 0, 0, [], stream_of(content)
    for data, frames in read_frames(stream, Reading()) if is_capture(stream.head) else ():
        for frame in np.split(frames.copy(), len(frames)):
            alone = data[frame["offset"][0] :][: frame["captured"][0]].copy()
            frame["offset"], seen = 0, seen + 1
            count = decode.decode(alone, frame, packets, tally)
            decoded, carriers = (
                decoded + count,
                carriers + np.count_nonzero(packets["marks"][:count] & CARRIER),
            )
            batches += meter.feed(packets[:count], int(frame["time"][0]))
    if (accounted := decoded - carriers + tally[:3].sum()) != seen:
        raise AssertionError(f"{seen} frames were read, and {accounted} decoded or skipped")
    # The meter counts a tunnel's later fragments with its carrier, so carriers are in both of these sums.
    flows = np.concatenate([batch.flows for batch in (*batches, *meter.finish())])
    if (counted := flows["src_packets"].sum() + flows["dst_packets"].sum()) != decoded:
        raise AssertionError(f"{decoded} packets were decoded, and {counted} counted")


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
        is_long = (some["end"] - some["start"] > 3600 * SECOND) & (some["src_packets"] >= 300_000)
        packet_sizes = some["src_bytes"][is_long] // some["src_packets"][is_long]
        some["src_packets"][is_long] %= 300_000
        some["src_bytes"][is_long] = packet_sizes * some["src_packets"][is_long]
    for incident in run(Pipeline(builtin_model(), reading.sensors), [FlowBatch(flood), *batches]):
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


@contextmanager
def as_file(content: bytes) -> Iterator[Path]:
    with NamedTemporaryFile(buffering=0) as temporary:
        temporary.write(content)
        yield Path(temporary.name)


def check_parquet(content: bytes) -> None:
    """Only a real file is read as flows."""
    with as_file(content) as path:
        list(read_inputs([str(path)], Reading()))


@np.errstate(all="ignore")
def check_model(content: bytes) -> None:
    """Forged numbers may give senseless verdicts, but a model that loads must be able to judge."""
    try:
        detector = file.from_bytes(content)
    except FirstseenError as error:
        # Only bounds checks raise this, and without them the loader would have read outside an array.
        if str(error.__cause__) == "index is out of bounds":
            raise error.__cause__ from None  # type: ignore[misc]
        raise
    detector.judge(detector.replay.rows[::20])


def check_lessons(content: bytes) -> None:
    """Goes as far as the rows that teaching would train on."""
    detector = replace(builtin_model(), notes=file.from_bytes(content).notes)
    _, lessons = read_lessons(detector, "file") or ("", [])
    for lesson in lessons:
        fingerprint(lesson)
        attack, ordinary = from_arrays(unpack(pack(lesson.examples)))
        alerts_named(detector, resample([*attack, *ordinary], 2, 0, detector.schema))


def check_settings(content: bytes) -> None:
    """The channels are made, but nothing is sent."""
    with as_file(content) as path:
        settings = load_settings(path)
    Pipeline(builtin_model(), [], LocalKnowledge(settings.own, networks=settings.named_networks()))
    # A webhook's client takes long to load its certificates.
    make_senders(settings.model_copy(update={"webhook": None}), "watch")


def check_recipe(content: bytes) -> None:
    with as_file(content) as path:
        load_recipe(path)


def check_typed(content: bytes) -> None:
    """What users type as options, and in the console's forms."""
    text = content.decode(errors="surrogateescape")
    parsers = parse_vector, as_time, as_networks, parse_sampling
    parsers[len(content) % len(parsers)](text)


def check_templates(content: bytes) -> None:
    """What a watch saved of its exporters, and then records that rely on it."""
    collector, records = Collector(Reading(live=True)), datagrams.flow_set(256, bytes(range(1, 200)))
    try:
        collector.restore(content)
    except ValueError as error:
        raise InputError(str(error)) from None
    for message in datagrams.ipfix, datagrams.version_9:
        collector.decode(message(records), EXPORTER, 0)
    collector.finish()


def check_history(content: bytes) -> None:
    try:
        arrays = unpack(content)
        history = from_shards(arrays, [arrays])
    except DAMAGE as error:
        raise InputError(str(error)) from None
    histories.teach(history, histories.entries(range(600, 700, 10), 100))


def check_evidence(content: bytes) -> None:
    json.dumps(unpack_incident(content).summary())


class Parser(NamedTuple):
    damaged_input: Callable[[Random], bytes]
    check: Callable[[bytes], None]


PARSERS = {
    "model": Parser(fuzz_documents.model, check_model),
    "lessons": Parser(fuzz_documents.lessons, check_lessons),
    "settings": Parser(fuzz_documents.settings, check_settings),
    "recipe": Parser(fuzz_documents.recipe, check_recipe),
    "typed": Parser(fuzz_documents.typed, check_typed),
    "templates": Parser(fuzz_documents.templates, check_templates),
    "history": Parser(fuzz_documents.history, check_history),
    "evidence": Parser(fuzz_documents.evidence, check_evidence),
    "logs": Parser(fuzz_inputs.logs, check_traffic),
    "netflow": Parser(fuzz_inputs.netflow, check_netflow),
    "tables": Parser(fuzz_inputs.table, check_table),
    "sflow": Parser(fuzz_inputs.sflow, check_traffic),
    "pcapng": Parser(fuzz_inputs.pcapng_file, check_capture),
    "pcap": Parser(fuzz_inputs.pcap_file, check_capture),
    "parquet": Parser(fuzz_inputs.flow_parquet, check_parquet),
}
TARGETS = {
    "models": ["model", "lessons"],
    "settings": ["settings", "recipe", "typed"],
    "saved": ["templates", "history", "evidence"],
    **{name: [name] for name in ("logs", "netflow", "tables", "sflow", "pcapng", "pcap", "parquet")},
}
"""Small related parsers take turns in one target, and share its time."""


def is_read(parser: Parser, content: bytes) -> bool:
    for _ in range(2):
        started, read = time.process_time(), _is_accepted(parser, content)
        if (seconds := time.process_time() - started) <= MAX_CPU_SECONDS:
            return read
    raise TimeoutError(f"one file took {seconds:.0f} s")


def _is_accepted(parser: Parser, content: bytes) -> bool:
    try:
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            parser.check(content)
    except FirstseenError:
        return False
    return True


def _place_of(error: BaseException) -> str:
    """The last line of this project's code that the error came through."""
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if not frame.filename.startswith((sys.prefix, sys.base_prefix))][-1]
    return f"{last.filename}:{last.lineno}"


def fuzz(target: str, options: argparse.Namespace) -> int:
    """Keeps the first file that shows each fault. After a crash, a `current` file is the cause."""
    random, started, current = Random(options.seed), time.process_time(), options.output / f"current-{target}"
    faults, cases, read, names = set(), 0, 0, cycle(TARGETS[target])
    while cases < options.cases and time.process_time() - started < 60 * options.minutes:
        name, cases = next(names), cases + 1
        current.write_bytes(content := PARSERS[name].damaged_input(random))
        try:
            read += is_read(PARSERS[name], content)
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in polars is no Exception.
            if (fault := (type(error), _place_of(error))) not in faults:
                faults.add(fault)
                kept = current.replace(options.output / f"{name}-{options.seed}-{cases}")
                print(f"{kept}: {error!r:.200} at {fault[1]}", flush=True)
    current.unlink(missing_ok=True)
    seconds = time.process_time() - started
    print(
        f"{target}: {cases:,} files, {read:,} read, {len(faults)} faults, {seconds:.0f} s of CPU", flush=True
    )
    return len(faults)


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--targets", nargs="+", choices=TARGETS, default=TARGETS)
    arguments.add_argument("--minutes", type=float, default=10, help="of CPU time, for each target")
    arguments.add_argument("--cases", type=int, default=10**9, help="at most, for each target")
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--output", type=Path, default=Path("build/fuzz"))
    arguments.add_argument("--replay", nargs="+", type=Path, help="check these kept files again, and stop")
    options = arguments.parse_args()
    faulthandler.enable()
    if options.replay:
        for path in options.replay:
            was_read = is_read(PARSERS[path.name.partition("-")[0]], path.read_bytes())
            print(f"{path}: {'read' if was_read else 'refused'}")
    else:
        options.output.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(usable_cores(), get_context("spawn"), faulthandler.enable) as pool:
            fault_count = sum(pool.map(partial(fuzz, options=options), options.targets))
        raise SystemExit(fault_count > 0)
