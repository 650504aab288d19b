"""What each kind of sensor makes of the packets."""

from ipaddress import ip_network
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.scenes.streams import scramble, take
from firstseen.flows.addresses import to_halves
from firstseen.flows.meter import Meter
from firstseen.flows.schema import FLOW, SECOND
from firstseen.sources.reading import Reading
from firstseen.sources.records.assembly import Assembly, Shape

ACTIVE_TIMEOUT, IDLE_TIMEOUT = 60 * SECOND, 15 * SECOND
ENDPOINTS = ("src_high", "src_low", "dst_high", "dst_low", "src_port", "dst_port", "protocol")
_BLOCK = 1 << 16


class View(NamedTuple):
    replies: bool = True
    one_in: int = 1
    logged: bool = False
    """Whether the sensor exports a record for each direction, as a router does."""


VIEW_NAMES = ("two-way", "one-way", "sampled", "log")


def is_inside(packets, side, prefix):
    """For a prefix of IPv4, or of IPv6 up to /64."""
    network = ip_network(prefix)
    high, low = to_halves(network.network_address)
    if network.version == 4:
        spare = 32 - network.prefixlen
        return (packets[f"{side}_high"] == 0) & (packets[f"{side}_low"] >> spare == low >> spare)
    spare = 64 - network.prefixlen
    return packets[f"{side}_high"] >> spare == high >> spare


def inbound(packets, prefix):
    return take(packets, is_inside(packets, "dst", prefix))


def to_records(packets):
    """One-way flow records, in the order in which a router's timeouts would export them."""
    if not len(packets):
        return np.zeros(0, FLOW)
    key = np.zeros(len(packets), np.int64)
    for field in ENDPOINTS:
        key = key * 0x2545F4914F6CDD1D + packets[field]
    order = np.argsort(key, kind="stable")
    packets, key = take(packets, order), key[order]
    time = packets["time"]
    begins = np.concatenate([[True], (np.diff(key) != 0) | (np.diff(time) > IDLE_TIMEOUT)])
    period = (time - time[begins][np.cumsum(begins) - 1]) // ACTIVE_TIMEOUT
    firsts = np.flatnonzero(begins | (np.diff(period, prepend=0) != 0))
    counts = np.diff(firsts, append=len(packets))

    records = np.zeros(len(firsts), FLOW)
    for field in ENDPOINTS:
        records[field] = packets[field][firsts]
    records["start"], records["end"], records["src_packets"] = time[firsts], time[firsts + counts - 1], counts
    records["src_bytes"] = np.add.reduceat(packets["length"].astype(np.int64), firsts)
    records["src_flags"] = np.bitwise_or.reduceat(packets["src_flags"], firsts)
    exported = np.minimum(records["end"] + IDLE_TIMEOUT, records["start"] + ACTIVE_TIMEOUT)
    return take(records, np.argsort(exported + scramble(firsts, 0) % SECOND))


def assembled(blocks):
    """Blocks of one-way records to batches, by the path that a NetFlow file takes."""
    assembly = Assembly(Reading(sensors=["router"]), 0)
    for records in blocks:
        assembly.add(records, Shape.PIECES)
        if assembly.is_full:
            yield assembly.release()
    yield assembly.release(0)


def new_meter(one_in):
    meter = Meter(capacity=1 << 17)
    meter.set_sampling(one_in)
    return meter


def metered(blocks, one_in=1):
    """Blocks of packets to batches, by the path that a capture or sFlow takes."""
    meter = new_meter(one_in)
    for packets in blocks:
        if len(packets):
            yield from meter.feed(packets)
    yield from meter.finish()


def _blocks(records):
    return (records[at : at + _BLOCK] for at in range(0, len(records), _BLOCK))


def batches(packets, view):
    """The packets are those that the view sees, in time order."""
    if not view.logged:
        return metered(_blocks(packets), view.one_in)
    records = to_records(packets)
    records["sampling"] = view.one_in
    return assembled(_blocks(records))
