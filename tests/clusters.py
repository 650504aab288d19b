"""A cluster, archives to give it, and the comparison with one process."""

from ipaddress import ip_address

import numpy as np
import pytest

from benchmarks.speed.local_cluster import LocalCluster
from firstseen.app.scanning import Scanner, make_reading
from firstseen.flows.schema import SECOND
from firstseen.simulation.capture_file import write_capture
from firstseen.simulation.scene import EPOCH
from tests.traffic import together

_ZEEK_HEADER = (
    "#separator \\x09\n#path\tconn\n#fields\tts\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\t"
    "duration\torig_bytes\tresp_bytes\tconn_state\thistory\torig_pkts\torig_ip_bytes\tresp_pkts\tresp_ip_bytes\n"
)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with LocalCluster(tmp_path_factory.mktemp("cluster")) as started, started.worker(), started.worker():
        yield started


def rotate(folder, seconds, *parts, name="link"):
    """Captures of so many seconds each."""
    folder.mkdir(exist_ok=True)
    packets = together(*parts)
    numbers = (packets["time"] - EPOCH) // (seconds * SECOND)
    for number in np.unique(numbers):
        with (folder / f"{name}.pcap{number}").open("wb") as file:
            write_capture(file, [packets[numbers == number]])
    return folder


def zeek_rows(packets, duration=0.0):
    """A row for each packet, with the time at which it is written: a lone SYN, or else a held connection."""
    rest = "200\t0\tS1\tShAD\t20\t1240\t20\t1040" if duration else "0\t0\tS0\tS\t1\t40\t0\t0"
    return [
        (
            time / SECOND + duration,
            f"{time / SECOND:.6f}\t{ip_address(src & 0xFFFFFFFF)}\t{src_port}\t"
            f"{ip_address(dst & 0xFFFFFFFF)}\t{dst_port}\ttcp\t{duration}\t{rest}\n",
        )
        for time, src, src_port, dst, dst_port in packets[
            ["time", "src_low", "src_port", "dst_low", "dst_port"]
        ].tolist()
    ]


def rotate_log(folder, seconds, rows):
    folder.mkdir(parents=True, exist_ok=True)
    files = {}
    for written, row in sorted(rows):
        files.setdefault(int(written) // seconds * seconds, [_ZEEK_HEADER]).append(row)
    for opened, lines in files.items():
        (folder / f"conn.{opened}.log").write_text("".join(lines))
    return folder


def outcome(path, address=None, verdicts=False, **options):
    """The incidents, and all else that a user is told."""
    columns = []
    scanner = Scanner(reading=make_reading(**options), cluster=address)
    scanner.on_verdicts = columns.append if verdicts else None
    scan, reading = scanner.scan([path]), scanner.reading
    told = {
        name: getattr(reading, name) for name in ("files", "packets", "rows", "skipped", "notes", "sensors")
    }
    told |= {name: getattr(scan.pipeline, name) for name in ("judged", "unknown", "dropped")}
    rows = sorted(row for step in columns for row in zip(*step.values(), strict=True))
    told["verdicts"], told["novelty"] = [row[:-1] for row in rows], [row[-1] for row in rows]
    told["incidents"] = [incident.summary() for incident in scan.incidents]
    told["rates"] = [incident.rates.tolist() for incident in scan.incidents]
    told["samples"] = [vector.sample.tolist() for incident in scan.incidents for vector in incident.vectors]
    return scan.incidents, told


def scan_both_ways(cluster, path, **options):
    """The incidents of one process and of the cluster, once they are seen to agree."""
    (alone, expected), (spread, told) = outcome(path, **options), outcome(path, cluster.address, **options)
    # The model's single-precision sums round differently in batches of other sizes.
    assert told.pop("novelty") == pytest.approx(expected.pop("novelty"), abs=1e-4)
    for name, value in expected.items():
        assert told[name] == value, name
    return alone, spread
