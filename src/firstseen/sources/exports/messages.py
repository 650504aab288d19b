"""The framing of NetFlow v5, v9 (RFC 3954) and IPFIX (RFC 7011): headers, and the sets that follow them."""

import numpy as np

from firstseen.compiled import kernel, step
from firstseen.flows.schema import SECOND
from firstseen.flows.wire import u16, u32
from firstseen.sources.exports.datagrams import Datagrams

NO_UPTIME = -1
FIRST_DATA_SET = 256
VERSION_5_SET = 0xFFFF + 1
"""Stands for the records of version 5, which come in no set."""

MESSAGE = np.dtype([(name, "i8") for name in ("exporter", "port", "version", "domain", "sequence")])
_SET_FIELDS = ("message", "session", "number", "offset", "length", "exported", "uptime", "received", "rate")
SET = np.dtype([(name, "i8") for name in _SET_FIELDS])
"""The body of a set, with what its message's header says of it."""

_VERSION_5_BYTES = 48


@step
def _is_padding(data: np.ndarray, at: int, end: int) -> bool:
    while at < end and not data[at]:
        at += 1
    return at == end


@step
def _read_header(data: np.ndarray, at: int, end: int, message: np.void, common: np.void) -> tuple[int, int]:
    """Gives where the sets begin and end. They begin at -1 if there is no such header."""
    version = u16(data, at) if at + 16 <= end else 0
    message["version"], common["rate"] = version, 0
    if version == 10:
        common["exported"], common["uptime"] = u32(data, at + 4) * SECOND, NO_UPTIME
        message["sequence"], message["domain"] = u32(data, at + 8), u32(data, at + 12)
        return at + 16, min(end, at + u16(data, at + 2))
    if not ((version == 9 and at + 20 <= end) or (version == 5 and at + 24 <= end)):
        return -1, end
    common["exported"], common["uptime"] = u32(data, at + 8) * SECOND, u32(data, at + 4)
    if version == 9:
        message["sequence"], message["domain"] = u32(data, at + 12), u32(data, at + 16)
        return at + 20, end
    common["exported"] += u32(data, at + 12) // 1000 % SECOND
    message["sequence"], message["domain"] = u32(data, at + 16), u16(data, at + 20)
    common["rate"] = u16(data, at + 22) & 0x3FFF
    return at + 24, at + 24 + _VERSION_5_BYTES * u16(data, at + 2)


@kernel
def _split(
    data: np.ndarray, entries: np.ndarray, messages: np.ndarray, sets: np.ndarray
) -> tuple[int, int, int]:
    """The last of `sets` is for scratch."""
    count = set_count = malformed = 0
    common = sets[len(sets) - 1]
    for datagram in entries:
        message, limit = messages[count], datagram["offset"] + datagram["size"]
        at, end = _read_header(data, datagram["offset"], limit, message, common)
        if at < 0:
            malformed += 1
            continue
        message["exporter"], message["port"] = datagram["exporter"], datagram["port"]
        common["message"], common["received"] = count, datagram["time"]
        count += 1
        while at + 4 <= end:
            if message["version"] == 5:
                number, body, after = VERSION_5_SET, at, min(end, limit)
                malformed += end > limit
                end = after
            else:
                number, body, after = u16(data, at), at + 4, at + u16(data, at + 2)
            if not body <= after <= end:
                malformed += not _is_padding(data, at, end)
                break
            common["number"], common["offset"], common["length"] = number, body, after - body
            sets[set_count] = common
            set_count, at = set_count + 1, after
    return count, set_count, malformed


def split_messages(block: Datagrams) -> tuple[np.ndarray, np.ndarray, int]:
    """MESSAGE and SET records, and how many datagrams were malformed. Sets before the damage are kept."""
    messages = np.empty(len(block.entries), MESSAGE)
    sets = np.empty(int(block.entries["size"].sum()) // 4 + 1, SET)
    count, set_count, malformed = _split(block.data, block.entries, messages, sets)
    return messages[:count], sets[:set_count], malformed
