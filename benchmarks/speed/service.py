"""Times `watch` and the console. Traffic is simulated, and goes by pipe."""

import argparse
import json
import os
import re
import subprocess
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from sqlalchemy import select

from benchmarks import export_datagrams
from benchmarks.processes import FIRSTSEEN, apart, print_table, run, started
from benchmarks.speed import capture_inputs
from benchmarks.speed import service_traffic as traffic
from firstseen.app.workspace import Workspace
from firstseen.detection.builtin import builtin_model
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.pipeline import Pipeline
from firstseen.service.live.source import POLL_SECONDS
from firstseen.simulation.capture_file import pcap_records
from firstseen.simulation.demo import demo_captures
from firstseen.simulation.scene import in_time_order
from firstseen.sources.exports.collector import Collector
from firstseen.sources.reading import Reading
from firstseen.workspace.packing import to_microseconds
from firstseen.workspace.recording import address_range
from firstseen.workspace.tables import incident_details, incidents

PHASES = (0.05, 0.3, 0.55, 0.8, 0.95)
"""Where in its second a flood begins. Seconds are judged whole, so this matters."""
FLOODS = (("SYN", traffic.syn_flood), ("NTP", traffic.ntp_flood))
PACED_PPS, SFLOW_ONE_IN = 2_000_000, 1000


@contextmanager
def watching():
    """The process gains `events`: when each was printed, and its fields."""
    with (
        TemporaryDirectory() as folder,
        started(
            folder, "watch", "-", "--format", "json", ready=b"is watching", stdin=subprocess.PIPE
        ) as watch,
    ):
        watch.events = []
        lines = ((time.time(), json.loads(line)) for line in watch.stdout)
        watch.listener = threading.Thread(target=lambda: [watch.events.append(event) for event in lines])
        watch.listener.start()
        watch.stdin.write(traffic.capture())
        yield watch


def finish(watch):
    """Ends the input, and returns the watch's remaining notes."""
    watch.stdin.close()
    watch.listener.join()
    return watch.stderr.read().decode()


def write_in_real_time(watch, packets):
    records, times, sent = pcap_records(packets), packets["time"] / SECOND, 0
    while sent < len(records):
        due = np.searchsorted(times, time.time())
        watch.stdin.write(records[sent:due].data)
        watch.stdin.flush()
        sent = due
        time.sleep(0.005)


def delay_row(name, delays):
    found = [delay for delay in delays if delay is not None]
    figures = [f"{function(found):.2f} s" for function in (np.median, max)] if found else ["", ""]
    return name, f"{len(found)} of {len(delays)}", *figures


def delays_from_packets():
    """One watch meets all the floods, each at a target of its own."""
    with watching() as watch:
        begin, starts = int(time.time()) + 4, {}
        parts = [traffic.visits("10.0.0.80", begin, 13)]
        for kind, ((name, flood), rate) in enumerate(product(FLOODS, (2000, 20_000))):
            ours = {f"10.{kind}.{n}.80": begin + 1 + n + phase for n, phase in enumerate(PHASES)}
            parts += [flood(target, start, 6, rate) for target, start in ours.items()]
            starts[f"{name} flood, {rate:,} packets/s, by pipe"] = ours
        write_in_real_time(watch, in_time_order(parts))
        opened = {event["target"]: at for at, event in reversed(watch.events)}
        finish(watch)
    for title, ours in starts.items():
        yield delay_row(title, [opened[it] - start if it in opened else None for it, start in ours.items()])


def delay_from_sflow(flood, rate, phase):
    """With no socket: the collector and the pipeline are stepped as a flow port steps them."""
    reading, start = Reading(live=True), traffic.START + phase
    collector, pipeline = Collector(reading), Pipeline(builtin_model(), reading.sensors)
    samples = flood("192.0.2.80", start, 10, rate / SFLOW_ONE_IN)
    frames = [(record.tobytes()[16:], int(record["wire_length"])) for record in pcap_records(samples)]
    steps = np.arange(start, start + 10, POLL_SECONDS)
    ends = np.searchsorted(samples["time"], steps * SECOND)
    for number, now in enumerate(steps[1:]):
        began, arrived = time.perf_counter(), frames[ends[number] : ends[number + 1]]
        collector.decode(
            export_datagrams.sflow(arrived, SFLOW_ONE_IN, number), "192.0.2.1", int(now * SECOND)
        )
        pipeline.feed(FlowBatch(collector.flush(int(now * SECOND)).flows, int((now - 0.5) * SECOND)))
        if pipeline.open_incidents():
            return now - start + time.perf_counter() - began
    return None


def delays():
    yield from delays_from_packets()
    delay_from_sflow(traffic.ntp_flood, 1e6, 0)  # Loads the compiled code, as a watch does when it starts.
    for name, flood in FLOODS:
        for rate in (200_000, 2_000_000):
            title = f"{name} flood, {rate:,} packets/s, sFlow at 1 in {SFLOW_ONE_IN:,}, replayed clock"
            yield delay_row(title, [delay_from_sflow(flood, rate, phase) for phase in PHASES])


def packets_read(notes):
    return int(re.search(r"Read ([\d,]+) record", notes)[1].replace(",", ""))


def throughput(name, shape, count, folder):
    apart(capture_inputs.write, path := folder / "capture", shape, count)
    with watching() as watch:
        began = time.perf_counter()
        watch.stdin.flush()
        subprocess.run(
            ["tail", "-c", f"+{traffic.FILE_HEADER_BYTES + 1}", path], stdout=watch.stdin, check=True
        )
        notes, seconds = finish(watch), time.perf_counter() - began
    lost = count - packets_read(notes) if "skipped nothing" in notes else notes.splitlines()[-1]
    scan = run([FIRSTSEEN, "scan", path, "--no-record", "--workspace", folder])
    return name, f"{count:,}", f"{count / seconds / 1e6:.1f} M", lost, f"{count / scan.seconds / 1e6:.1f} M"


def paced(seconds):
    """With the present time on its packets, so that a watch that fell behind would sample."""
    random = np.random.default_rng(0)
    blocks = [
        pcap_records(capture_inputs.flood(n * PACED_PPS, PACED_PPS, random, PACED_PPS))
        for n in range(seconds)
    ]
    with watching() as watch:
        begin = int(time.time()) + 1
        for second, block in enumerate(blocks, begin):
            for number, part in enumerate(np.split(block, 100), 1):
                part["second"] = second
                time.sleep(max(second + number / 100 - time.time(), 0))
                watch.stdin.write(part.data)
        elapsed, notes = time.time() - begin, finish(watch)
    count = seconds * PACED_PPS
    lost = count - watch.events[-1][1]["packets"] if "skipped nothing" in notes else notes.splitlines()[-1]
    return "Spoofed flood, paced at 2 M/s", f"{count:,}", f"{count / elapsed / 1e6:.2f} M", lost, ""


def resident_megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def memory_over_a_day():
    """Every five minutes has 20 visits a second to a new server, and an attack on a new target."""
    kinds = (
        traffic.syn_flood,
        traffic.ntp_flood,
        lambda target, *rest: traffic.reflection(target, 3702, *rest),
    )
    with watching() as watch:
        for step in range(24 * 12):
            start, network = traffic.START + 300 * step, f"10.{step // 256}.{step % 256}"
            attack = kinds[step % 3](f"{network}.9", start + 60, 10, 5000)
            watch.stdin.write(traffic.continued(traffic.visits(f"{network}.1", start, 299), attack))
            if (hours := (step + 1) / 12) in (1, 6, 12, 18, 24):
                closed = sum(event["event"] == "closed" for _, event in watch.events)
                yield f"{hours:.0f} h", closed, f"{resident_megabytes(watch):.0f} MB"
        finish(watch)


def fill(folder, count):
    """Copies of the demo's named incidents, with their evidence, at other targets over the last 90 days."""
    with Workspace(folder) as workspace:
        found, now = workspace.scan(demo_captures()[0]), datetime.now(UTC)
        with workspace.database.write() as connection:
            named = (
                select(incidents, incident_details)
                .join(incident_details)
                .where(incidents.c.attack != "unknown")
            )
            originals = [row._asdict() for row in connection.execute(named)]
            for first in range(len(found), count, 1000):
                numbers = range(first, min(first + 1000, count))
                copies = [
                    moved(originals[n % len(originals)], n, now - timedelta(90 - 90 * n / count))
                    for n in numbers
                ]
                for table in (incidents, incident_details):
                    keys = table.c.keys()
                    connection.execute(table.insert(), [{key: it[key] for key in keys} for it in copies])
        return found[-1].id, workspace.discover()[0].id


def moved(row, number, start):
    target, end = ip_network((10 << 24) + number), start + timedelta(seconds=8)
    names = {"id": f"{number:08x}", "target": str(target[0])}
    addresses = dict(zip(("first_address", "last_address"), address_range(target), strict=True))
    summary = row["summary"] | names | {"start": start.isoformat(), "end": end.isoformat()}
    return (
        row
        | names
        | addresses
        | {"start": to_microseconds(start), "end": to_microseconds(end), "summary": summary}
    )


def page_times(folder, count):
    incident, candidate = apart(fill, folder, count)
    paths = [
        "/",
        "/?span=90d",
        "/incidents",
        f"/incidents?after={count // 10:08x}",
        "/incidents?attack=unknown",
    ]
    paths += [
        "/incidents?target=10.0.0.0/24",
        f"/incidents/{incident}",
        "/candidates",
        f"/candidates/{candidate}",
    ]
    paths += ["/models", "/exceptions", "/api/incidents", "/health"]
    variables = os.environ | {"FIRSTSEEN_TOKEN": "benchmark"}
    with started(folder, "serve", "--port", "0", ready=b"console is at", env=variables) as server:
        address, headers = re.search(r"http://\S+", server.greeting)[0], {"Authorization": "Bearer benchmark"}
        with httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60) as client:
            client.get("/health")
            for path in paths:
                times = [
                    1000 * client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(11)
                ]
                yield f"`{path}`", f"{times[0]:.0f} ms", f"{np.median(times[1:]):.0f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=["delay", "pipe", "memory", "pages"])
    parser.add_argument("--packets", type=int, default=20_000_000)
    parser.add_argument("--incidents", type=int, default=100_000)
    options = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        if "delay" in options.only:
            print_table("From a flood's start to its incident", ["", "Found", "Median", "Worst"], delays())
        if "pipe" in options.only:
            shapes = {
                "Spoofed flood": capture_inputs.flood,
                "Complete connections": capture_inputs.connections,
            }
            rows = [throughput(title, shape, options.packets, folder) for title, shape in shapes.items()]
            rows.append(paced(max(options.packets // PACED_PPS, 1)))
            print_table("Through a pipe", ["", "Packets", "Packets/s", "Lost", "scan of the file"], rows)
        if "memory" in options.only:
            print_table(
                "A day of replayed time", ["After", "Incidents", "Resident memory"], memory_over_a_day()
            )
        if "pages" in options.only:
            rows = page_times(folder / "console", options.incidents)
            print_table(f"Pages with {options.incidents:,} incidents stored", ["", "First", "Median"], rows)


if __name__ == "__main__":
    main()
