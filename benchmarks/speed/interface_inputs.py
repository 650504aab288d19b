"""Writes one input of `benchmarks.speed.interfaces`, from a seed that no other benchmark uses.

python -m benchmarks.speed.interface_inputs KIND COUNT PATH
"""

import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import export_datagrams as exports
from benchmarks.speed import capture_inputs as captures
from benchmarks.speed import log_inputs as logs
from firstseen.simulation.capture_file import pcap_records

SEED = 7
SAMPLES_PER_DATAGRAM = 10


def _capture(shape, *wrapping):
    return lambda path, count, seed: captures.write(path, shape, count, *wrapping, seed=seed)


def _sflow(path, count, seed):
    def datagrams():
        random = np.random.default_rng(seed)
        for first in range(0, count, captures.BLOCK):
            packets = captures.mixed(first, min(captures.BLOCK, count - first), random)
            records = pcap_records(packets)
            frames = list(
                zip(records.view("V16,V54")["f1"].tolist(), records["wire_length"].tolist(), strict=True)
            )
            for at in range(0, len(frames), SAMPLES_PER_DATAGRAM):
                sequence = (first + at) // SAMPLES_PER_DATAGRAM
                datagram = exports.sflow(frames[at : at + SAMPLES_PER_DATAGRAM], 1000, sequence)
                yield packets["time"][at] / 1e6, exports.udp_packet(datagram, 6343)

    exports.write_capture(path, datagrams())


def _table(path, count, seed, kinds, write):
    """40 numbers and a category. Kinds overlap, so that a classifier has work to do."""
    centres, random = np.random.default_rng(seed).uniform(0, 4, (8, 40)), np.random.default_rng([seed, kinds])
    labels = np.maximum(random.integers(-kinds, kinds, count), 0)
    numbers = random.lognormal(centres[labels], 1.5).round(2)
    frame = pl.DataFrame(numbers, [f"x{column}" for column in range(40)]).with_columns(
        service=np.array(["web", "dns", "mail"])[(labels + random.integers(2, size=count)) % 3],
        label=np.array(["benign", *"abcdefg"])[labels],
    )
    write(frame, path)


def _stored_incidents(path, count, seed):
    from benchmarks.speed.service import fill

    print(json.dumps(fill(path, count)))


def _unknown_rows(path, count, seed):
    from benchmarks.speed.loop import fill_with_incidents

    path.mkdir()
    fill_with_incidents(10, path, count)


WRITERS = {
    "pcap": _capture(captures.mixed),
    "pcapng": _capture(captures.mixed, captures.pcapng),
    "pcap, IPv6": _capture(captures.mixed, captures.ipv6),
    "pcap, VXLAN": _capture(captures.mixed, captures.vxlan),
    "pcap, full-size packets": _capture(captures.flood, captures.full_size),
    "pcap, random flood": _capture(captures.random_flood),
    "pcap, a million targets": _capture(captures.many_targets),
    "Zeek TSV": logs.write_zeek,
    "Zeek TSV, IPv6": logs.write_zeek_ipv6,
    "Zeek JSON": logs.write_zeek_json,
    "EVE": logs.write_eve,
    "Argus": logs.write_argus,
    "NetFlow v5": logs.write_netflow_5,
    "NetFlow v9": logs.write_netflow,
    "IPFIX": logs.write_ipfix,
    "sFlow": _sflow,
    "known rows": partial(_table, kinds=5, write=pl.DataFrame.write_csv),
    "CSV table": partial(_table, kinds=8, write=pl.DataFrame.write_csv),
    "Parquet table": partial(_table, kinds=8, write=pl.DataFrame.write_parquet),
    "incidents": _stored_incidents,
    "unknown rows": _unknown_rows,
}

if __name__ == "__main__":
    kind, count, path = sys.argv[1:]
    WRITERS[kind](Path(path), int(count), SEED)
