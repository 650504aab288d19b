"""The `firstseen` command with polars in place of its own tokenizers. `tokenizers.py` times it.

It reads only IPv4, Zeek's TSV and Suricata's flow events, from one plain file. It drops a bad row without
counting it. A full reader would have more to do, so the comparison favours polars.
"""

from collections import Counter
from itertools import islice

import numpy as np
import polars as pl

from firstseen.cli.app import main
from firstseen.flows.addresses import MAPPED_IPV4
from firstseen.flows.schema import SECOND
from firstseen.sources.logs import formats
from firstseen.sources.records.assembly import Assembly

BLOCK_BYTES = 8 << 20
ZEEK_TEXTS = {"source": "id.orig_h", "destination": "id.resp_h"}
ZEEK_WORDS = {"protocol": "proto", "state": "conn_state", "history": "history"}
ZEEK_SECONDS = {"start": "ts", "duration": "duration"}
ZEEK_COUNTS = {
    "source_port": "id.orig_p", "destination_port": "id.resp_p", "src_packets": "orig_pkts",
    "src_bytes": "orig_ip_bytes", "dst_packets": "resp_pkts", "dst_bytes": "resp_ip_bytes",
}  # fmt: skip
EVE_COUNTS = {
    "src_packets": "pkts_toserver", "dst_packets": "pkts_toclient",
    "src_bytes": "bytes_toserver", "dst_bytes": "bytes_toclient",
}  # fmt: skip
EVE_FLOW = dict.fromkeys(EVE_COUNTS.values(), pl.Int64) | {
    "start": pl.String, "end": pl.String, "state": pl.Categorical,
}  # fmt: skip
EVE_SCHEMA = {
    "event_type": pl.Categorical, "src_ip": pl.String, "dest_ip": pl.String, "src_port": pl.Int64,
    "dest_port": pl.Int64, "proto": pl.Categorical, "flow": pl.Struct(EVE_FLOW),
    "tcp": pl.Struct({"tcp_flags_ts": pl.Categorical, "tcp_flags_tc": pl.Categorical}),
}  # fmt: skip


class FrameBlock:
    """What the log formats ask of a `RowBlock`, from a frame whose columns are already parsed."""

    def __init__(self, frame):
        self.frame, self.used, self.skipped = frame, np.ones(len(frame), bool), Counter()

    def __len__(self):
        return len(self.used)

    def skip(self, rows, *reason):
        self.used &= ~rows

    reject_values = skip

    def require(self, field):
        self.used &= self.has(field)

    def has(self, field):
        if field in self.frame and self.frame[field].null_count():
            return self.frame[field].is_not_null().to_numpy()
        return np.full(len(self), field in self.frame)

    def address(self, field):
        return 0, self.frame[field].to_numpy()

    def count(self, field, limit=0, absent=None, where=True):
        if field not in self.frame:
            return np.full(len(self), absent or 0)
        return self.frame[field].fill_null(absent or 0).to_numpy()

    def time(self, field, where=True):
        return self.count(field)

    duration = time

    def lookup(self, field, meaning, absent, where=True):
        if field not in self.frame:
            return np.array([absent]).repeat(len(self), axis=0)
        words = self.frame[field].unique().drop_nulls()
        codes = words.to_physical().to_numpy() + 1
        table = np.array([absent]).repeat(int(codes.max(initial=0)) + 1, axis=0)
        if len(words):
            table[codes] = [meaning(word) for word in words]
        return table.take((self.frame[field].to_physical() + 1).fill_null(0).to_numpy() * where, axis=0)


def ipv4(column):
    octets = pl.col(column).str.split_exact(".", 3).struct
    return sum(octets[at].cast(pl.Int64, strict=False) * 256 ** (3 - at) for at in range(4)) + MAPPED_IPV4


def zeek_rows(text, names):
    """Numbers are read as text first, since polars would otherwise give one null for bad and absent cells."""
    schema = {name: pl.Categorical if name in ZEEK_WORDS.values() else pl.String for name in names}
    types = dict.fromkeys(ZEEK_COUNTS.values(), pl.Int64) | dict.fromkeys(ZEEK_SECONDS.values(), pl.Float64)
    numbers = {name: pl.col(name).cast(kind, strict=False) for name, kind in types.items()}
    is_bad = pl.any_horizontal(pl.col(name).is_not_null() & numbers[name].is_null() for name in numbers)
    rows = pl.scan_csv(
        text, separator="\t", has_header=False, comment_prefix="#", null_values="-", schema=schema
    )
    return rows.filter(~is_bad).select(
        **ZEEK_WORDS,
        **{field: ipv4(name) for field, name in ZEEK_TEXTS.items()},
        **{field: numbers[name] for field, name in ZEEK_COUNTS.items()},
        **{field: (numbers[name] * SECOND).round().cast(pl.Int64) for field, name in ZEEK_SECONDS.items()},
    )


def eve_rows(text):
    flow, tcp = pl.col("flow").struct, pl.col("tcp").struct
    return pl.scan_ndjson(text, schema=EVE_SCHEMA, ignore_errors=True).select(
        "event_type",
        source=ipv4("src_ip"),
        destination=ipv4("dest_ip"),
        source_port="src_port",
        destination_port="dest_port",
        protocol="proto",
        state=flow["state"],
        src_flags=tcp["tcp_flags_ts"],
        dst_flags=tcp["tcp_flags_tc"],
        **{field: flow[name] for field, name in EVE_COUNTS.items()},
        **{
            name: flow[name].str.to_datetime("%Y-%m-%dT%H:%M:%S%.6f%z", cache=False).dt.epoch("us")
            for name in ("start", "end")
        },
    )


def read(kind, is_json, stream, reading):
    log = kind(reading, formats.sensor_name(stream.name))
    assembly = Assembly(reading, log.delay)
    with open(stream.name, "rb") as file:  # noqa: PTH123
        names = [] if is_json else next(islice(file, 2, None)).decode().split()[1:]
        while text := file.read(BLOCK_BYTES) + file.readline():
            block = FrameBlock((eve_rows(text) if is_json else zeek_rows(text, names)).collect())
            reading.rows += len(block)
            assembly.add(log.convert(block), log.shape)
            if assembly.is_full:
                yield assembly.release()
    yield assembly.release(keep=0)


if __name__ == "__main__":
    formats._read = read
    main()
