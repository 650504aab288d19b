"""A simulated web service whose load follows the requests that the 1998 World Cup's site got each minute."""

import numpy as np
import polars as pl

from benchmarks.accuracy.scenes import services, views
from benchmarks.accuracy.scenes.scene import IPV4
from benchmarks.accuracy.scenes.streams import MIDNIGHT, in_time_order, render, take
from firstseen.flows.schema import SECOND

RISE_MINUTES = 10
PACKETS_PER_REQUEST = 6
"""To the server. A visit to the simulated site takes 11 packets for 1.8 requests."""
_USERS, _MINUTES_AT_ONCE = 2_000_000, 10


def busiest_days(path, count):
    """By their busiest minute: each day's date, and its requests in each minute."""
    table = pl.read_csv(path).with_columns(day=pl.col("period").str.slice(0, 10))
    days = table.group_by("day").agg("count", peak=pl.col("count").max()).sort("peak", descending=True)
    return {day: np.array(minutes) for day, minutes, _ in days.head(count).rows()}


def steepest_rise(requests):
    """The half hour whose middle ten minutes add the most, in proportion, among the day's busier half."""
    before, after = requests[:-RISE_MINUTES], requests[RISE_MINUTES:]
    at = np.argmax(after / np.maximum(before, 1) * (after > np.median(requests)))
    return requests[max(at - RISE_MINUTES, 0) : at + 2 * RISE_MINUTES + 1]


def packets(requests, view, random):
    """Blocks of what the view sees. Visits that outlast a block are finished in the next."""
    pps, later = requests / 60 * PACKETS_PER_REQUEST, []
    for at in range(0, len(pps) - 1, _MINUTES_AT_ONCE):
        part = pps[at : at + _MINUTES_AT_ONCE + 1]
        seconds = 60 * (at + np.arange(len(part)))
        streams = services.load("web", IPV4.target, seconds, part, _USERS)
        block = in_time_order([*later, *(render(stream, random, view.one_in) for stream in streams)])
        block = block if view.replies else views.inbound(block, IPV4.network)
        is_later = block["time"] >= (MIDNIGHT + seconds[-1]) * SECOND
        later = [take(block, is_later)]
        yield take(block, ~is_later)
