"""CICFlowMeter's output: CICIDS2017, CSE-CIC-IDS2018, CICDDoS2019, version 4 and the corrected forks.

The schema holds the 76 numbers that all of them have. Some lack the protocol and all lack a state, so
both are worked out from those numbers.
"""

import re
from functools import lru_cache

import polars as pl

from firstseen.errors import InputError
from firstseen.rows import Schema
from firstseen.sources.tables.dialect import Dialect

_WAYS = ("fwd", "bwd")
_STATISTICS = ("min", "max", "mean", "std")
_EACH_WAY = (
    "packets",
    "bytes",
    *(f"packet_length_{statistic}" for statistic in _STATISTICS),
    *(f"iat_{statistic}" for statistic in ("total", *_STATISTICS)),
    *("psh_flags", "urg_flags", "header_length", "packets_per_s", "segment_size_mean", "init_window_bytes"),
    *("bulk_bytes_mean", "bulk_packets_mean", "bulk_rate_mean", "subflow_packets", "subflow_bytes"),
)
NUMERIC = (
    *("flow_duration", "flow_bytes_per_s", "flow_packets_per_s", "down_up_ratio"),
    *("packet_size_mean", "packet_length_variance", "fwd_data_packets", "fwd_segment_size_min"),
    *(f"{way}_{name}" for way in _WAYS for name in _EACH_WAY),
    *(f"{name}_{stat}" for name in ("flow_iat", "packet_length", "active", "idle") for stat in _STATISTICS),
    *(f"{flag}_flags" for flag in ("fin", "syn", "rst", "psh", "ack", "urg", "cwr", "ece")),
)

_WORDS = {
    word: meaning
    for meaning, words in {
        "": "of per count cnt act total tot",
        "fwd": "forward",
        "bwd": "backward",
        "packet": "packets pkt pkts",
        "bytes": "byts",
        "length": "len totlen",
        "mean": "avg average",
        "variance": "var",
        "flags": "flag",
        "cwr": "cwe",
        "segment": "seg",
        "bulk": "b blk",
        "window": "win",
    }.items()
    for word in words.split()
}


@lru_cache(8192)
def _spell(name: str) -> str:
    """The dialects abbreviate and reorder the same words."""
    words = {_WORDS.get(word, word) for word in re.findall(r"[a-z]+", name.lower())} - {""}
    if words - {"packet", *_WAYS} == {"length"} and "tot" in name.lower():
        words = words - {"packet", "length"} | {"bytes"}
    return " ".join(sorted(words))


def _check_units(frame: pl.DataFrame) -> None:
    """The Python port keeps the names, and counts seconds and whole frames."""
    fix = "as the Python port of CICFlowMeter writes them. Extract the flows with the Java CICFlowMeter"
    if {"flow_duration", "flow_packets_per_s", "fwd_packets", "bwd_packets"} <= set(frame.columns):
        lasted_s = (pl.col("fwd_packets") + pl.col("bwd_packets")) / pl.col("flow_packets_per_s")
        ticks = frame.select(pl.col("flow_duration") / lasted_s).to_series()
        ticks = ticks.filter(ticks.is_finite() & (ticks > 0))
        if 2 * ticks.is_between(0.5, 2).sum() > len(ticks):
            raise InputError(f"its durations are in seconds and not microseconds, {fix}")
    if {"protocol", "packet_length_min"} <= set(frame.columns):
        # Nearly every TCP flow has a packet with no payload, and no frame is that short.
        shortest = frame.filter(pl.col("protocol") == "tcp")["packet_length_min"]
        if len(shortest) >= 20 and shortest.is_between(40, 80).mean() > 0.9:  # type: ignore[operator]
            raise InputError(f"its packet lengths count whole frames and not payload, {fix}")


def _repair(frame: pl.DataFrame) -> pl.DataFrame:
    # -1 stands for an absent window. Every other negative value is an overflow.
    numbers = pl.col(pl.Float64)
    frame = frame.with_columns(pl.when(numbers >= 0).then(numbers).otherwise(float("nan")).name.keep())
    present = set(frame.columns)
    if "protocol" in present:
        names = {"6": "tcp", "17": "udp", "tcp": "tcp", "udp": "udp"}
        frame = frame.with_columns(pl.col("protocol").replace_strict(names, default="other"))
    elif present >= set(_DERIVED["protocol"]):
        has_window = pl.any_horizontal(pl.col(f"{way}_init_window_bytes").is_not_nan() for way in _WAYS)
        other = pl.when(pl.col("packet_length_max") > 0).then(pl.lit("udp")).otherwise(pl.lit("other"))
        frame = frame.with_columns(protocol=pl.when(has_window).then(pl.lit("tcp")).otherwise(other))
    if present >= set(_DERIVED["state"]):
        answer = pl.when(pl.col("bwd_bytes") > 0).then(pl.lit("ANSWERED")).otherwise(pl.lit("ACKNOWLEDGED"))
        frame = frame.with_columns(
            state=pl.when(pl.col("bwd_packets") > 0).then(answer).otherwise(pl.lit("UNANSWERED"))
        )
    _check_units(frame)
    return frame


_DERIVED = {
    "protocol": ("fwd_init_window_bytes", "bwd_init_window_bytes", "packet_length_max"),
    "state": ("bwd_packets", "bwd_bytes"),
}

CICFLOWMETER = Dialect(
    Schema("cicflowmeter", NUMERIC, categorical=tuple(_DERIVED), hierarchy=tuple(_DERIVED)),
    spell=_spell,
    derived=_DERIVED,
    repair=_repair,
    day_first=True,
)
