"""Times whole scans of generated flow logs beside pandas merely loading them: `python -m benchmarks.logs`.

The logs are simulated: a network's ordinary connections, with a SYN flood in one minute of every ten.
"""

import argparse
import json
import string
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks import export_datagrams as exports
from benchmarks.processes import FIRSTSEEN, Run, apart, best, print_table

ROWS_PER_SECOND = 2000
BLOCK_ROWS = 100_000
VICTIM = 0x0A000101
ZEEK_FIELDS = (
    "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto service duration orig_bytes resp_bytes conn_state "
    "local_orig local_resp missed_bytes history orig_pkts orig_ip_bytes resp_pkts resp_ip_bytes "
    "tunnel_parents"
)
ZEEK_ROW = (
    "{start}\tC{id}\t{src}\t{src_port}\t{dst}\t{dst_port}\t{protocol}\t{service}\t{duration}\t{src_bytes}\t"
    "{dst_bytes}\t{state}\tT\tF\t0\t{history}\t{src_packets}\t{src_bytes}\t{dst_packets}\t{dst_bytes}\t-"
)
EVE_ROW = (
    '{{"timestamp":"{ended}","flow_id":{id},"in_iface":"eth0","event_type":"flow","src_ip":"{src}",'
    '"src_port":{src_port},"dest_ip":"{dst}","dest_port":{dst_port},"proto":"{protocol}",'
    '"app_proto":"{service}","flow":{{"pkts_toserver":{src_packets},"pkts_toclient":{dst_packets},'
    '"bytes_toserver":{src_bytes},"bytes_toclient":{dst_bytes},"start":"{started}","end":"{ended}","age":0,'
    '"state":"closed","reason":"timeout","alerted":false}},"tcp":{{"tcp_flags":"{src_hex}",'
    '"tcp_flags_ts":"{src_hex}","tcp_flags_tc":"{dst_hex}","syn":true,"state":"closed"}}}}'
)
KINDS = pl.DataFrame(
    [
        ("tcp", 6, "ssl", 443, "SF", "ShADadFf", 0x1B, 0x1B, "1b", "1b"),
        ("udp", 17, "dns", 53, "SF", "Dd", 0, 0, "00", "00"),
        ("tcp", 6, "-", 80, "S0", "S", 0x02, 0, "02", "00"),
    ],
    "protocol number service dst_port state history src_flags dst_flags src_hex dst_hex".split(),  # noqa: SIM905
    orient="row",
)


def connections(rows: int) -> Iterator[pl.DataFrame]:
    random = np.random.default_rng(0)
    for first in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - first)
        end = (first + np.arange(count)) / ROWS_PER_SECOND + 100
        flood = (end % 600 < 160) & (end % 600 >= 100) & (random.random(count) < 0.5)
        kind = np.where(flood, 2, random.random(count) < 0.3)
        packets = np.where(kind == 0, random.geometric(0.08, count) + 4, 1)
        duration = np.choose(kind, [np.minimum(random.lognormal(0, 1.3, count), 90), 0.02, 0])
        yield KINDS[kind].with_columns(
            id=random.integers(1 << 50, 1 << 51, count),
            start=np.round(exports.EXPORT_SECONDS + end - duration, 6),
            duration=np.round(duration, 6),
            src=np.where(
                flood,
                random.integers(1 << 24, 223 << 24, count),
                0x0A100000 + random.integers(5000, size=count),
            ),
            dst=np.where(flood, VICTIM, (random.zipf(1.3, count) * 2_654_435_761) % (200 << 24) + (11 << 24)),
            src_port=random.integers(32768, 61000, count),
            src_packets=packets,
            src_bytes=packets * np.where(flood, 60, random.integers(70, 200, count)),
            dst_packets=packets * ~flood,
            dst_bytes=packets * ~flood * random.integers(100, 1400, count),
        )


def _write_text(path: Path, rows: int, header: str, row: str) -> None:
    def dotted(name: str) -> pl.Expr:
        return pl.concat_str([pl.col(name) // 256**place % 256 for place in (3, 2, 1, 0)], separator=".")

    def date(seconds: pl.Expr) -> pl.Expr:
        return (seconds * 1e6).cast(pl.Datetime("us")).dt.strftime("%Y-%m-%dT%H:%M:%S%.6f+0000")

    pieces = list(string.Formatter().parse(row))
    line = pl.concat_str(
        [part for text, name, *_ in pieces for part in [pl.lit(text), *filter(None, [name])]]
    )
    with path.open("wb") as file:
        file.write(header.encode())
        file.flush()
        for frame in connections(rows):
            frame.lazy().with_columns(
                src=dotted("src"),
                dst=dotted("dst"),
                started=date(pl.col("start")),
                ended=date(pl.col("start") + pl.col("duration")),
            ).select(line).collect().write_csv(file, include_header=False, quote_style="never")


def write_zeek(path: Path, rows: int) -> None:
    fields = "\t".join(ZEEK_FIELDS.split())
    _write_text(path, rows, f"#separator \\x09\n#path\tconn\n#fields\t{fields}\n", ZEEK_ROW)


def write_eve(path: Path, rows: int) -> None:
    _write_text(path, rows, "", EVE_ROW)


def _one_way_records(frame: pl.DataFrame) -> np.ndarray:
    records = np.zeros((len(frame), 2), [("", f">u{length}") for _, length in exports.FLOW_FIELDS])
    first = (frame["start"] - exports.EXPORT_SECONDS) * 1000 + exports.UPTIME
    for half, (near, far) in enumerate((("src", "dst"), ("dst", "src"))):
        names = (
            near,
            far,
            f"{near}_port",
            f"{far}_port",
            "number",
            f"{near}_flags",
            f"{near}_packets",
            f"{near}_bytes",
        )
        columns = [*(frame[name] for name in names), first, first + frame["duration"] * 1000]
        for field, column in zip(records.dtype.names, columns, strict=True):
            records[field][:, half] = column.to_numpy()
    return records[records["f6"] > 0]


def write_netflow(path: Path, rows: int) -> None:
    """Version 9, with 30 one-way records in a datagram."""

    def datagrams() -> Iterator[bytes]:
        yield exports.version_9(exports.flow_set(0, exports.template(256, exports.FLOW_FIELDS)))
        left, sequence = rows, 0
        for frame in connections(rows):
            records = _one_way_records(frame)[:left]
            for at in range(0, len(records), 30):
                sequence += 1
                yield exports.version_9(
                    exports.flow_set(256, records[at : at + 30].tobytes()), sequence=sequence
                )
            if not (left := left - len(records)):
                return

    exports.write_capture(path, ((exports.EXPORT_SECONDS, exports.udp_packet(data)) for data in datagrams()))


def scan(path: Path, repeats: int) -> Run:
    result = best([FIRSTSEEN, "scan", path, "--format", "json", "--no-record"], repeats)
    if not any(json.loads(line)["attack"] == "syn-flood" for line in result.output.splitlines()):
        raise SystemExit(f"the scan of {path.name} missed its flood")
    return result


class Case(NamedTuple):
    name: str
    write: Callable[[Path, int], None]
    pandas: str | None


CASES = (
    Case("Zeek TSV", write_zeek, "pandas.read_csv(sys.argv[1], sep='\\t', skiprows=3, header=None)"),
    Case("EVE", write_eve, "sum(map(len, pandas.read_json(sys.argv[1], lines=True, chunksize=100_000)))"),
    Case("NetFlow v9", write_netflow, None),
)


def measure(case: Case, rows: int, repeats: int) -> list[str]:
    with TemporaryDirectory() as folder:
        path = Path(folder, "log")
        apart(case.write, path, rows // 2)
        halved = scan(path, 1)
        apart(case.write, path, rows)
        ours, peer = scan(path, repeats), ["", ""]
        if case.pandas:
            command = [sys.executable, "-c", f"import sys, pandas; {case.pandas}", path]
            loaded = best(command, repeats if case.write is write_zeek else 1)
            peer = [f"{loaded.seconds:.1f}", f"{loaded.seconds / ours.seconds:.1f}"]
    times = f"{ours.seconds:.1f}", f"{ours.cpu_seconds:.1f}", f"{rows / ours.seconds:,.0f}"
    return [case.name, *times, f"{ours.megabytes:.0f}", f"{halved.megabytes:.0f}", *peer]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--repeats", type=int, default=2, help="the fastest run counts")
    parser.add_argument("--only", choices=[case.name for case in CASES])
    arguments = parser.parse_args()
    cases = [case for case in CASES if arguments.only in (None, case.name)]
    print_table(
        f"Scanning simulated flow logs of {arguments.rows:,} rows",
        [
            "Log",
            "Scan, s",
            "CPU, s",
            "Rows/s",
            "MB",
            "MB at half the rows",
            "pandas, s",
            "Times as fast",
        ],
        (measure(case, arguments.rows, arguments.repeats) for case in cases),
    )


if __name__ == "__main__":
    main()
