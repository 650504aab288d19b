"""What an exporter says of a record beyond its flow: where it was observed, and what its counters mean."""

import numpy as np

from firstseen.flows.schema import FLOW, join_records

INGRESS, EGRESS = 1, 2
"""Sides of a router. 0 is unknown."""

CREATED, DELETED, DENIED, UPDATED = 1, 2, 3, 5
"""Firewall events, as IPFIX element 233 numbers them. 0 is an ordinary record."""

# Forms of a record.
TOTAL_PACKETS, TOTAL_BYTES = 1, 2  # The counter runs from the start of the flow.
PAYLOAD = 4  # Bytes leave the headers out.
OUT_COUNTERS = 8  # The counts of dst are "out" counters, which routers and probes use differently.
NO_START = 16  # The start is only a copy of the end.
NO_COUNTERS = 32
MIDSTREAM = 64  # A firewall denied the packet because it belongs to no connection.
UNDECLARED = 128  # The template is unknown, so an absent field looks like 0 and a total like a delta.

DETAIL = np.dtype(
    [
        ("received", "i8"),  # By the collector's clock, or 0.
        ("exported", "i8"),  # By the exporter's clock, or 0.
        ("input", "u4"),  # Interfaces, or 0.
        ("output", "u4"),
        ("side", "u1"),
        ("event", "u1"),
        ("form", "u1"),
    ],
    align=True,
)

Detail = np.void


def gather(parts: list[np.ndarray], record: np.dtype = FLOW) -> np.ndarray:
    """As `join_records`, but a part that stands alone is not copied."""
    filled = [part for part in parts if len(part)]
    return filled[0] if len(filled) == 1 else join_records(filled, record)


def select(records: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """NumPy would copy records field by field, but it copies bytes at once."""
    whole = np.dtype((np.void, records.itemsize))
    return records if chosen.all() else records.view(whole)[chosen].view(records.dtype)
