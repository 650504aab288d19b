"""Turns what is stored as unknown into candidates."""

from dataclasses import replace

import numpy as np

from firstseen.app.table_pool import TablePool, stored_table
from firstseen.app.traffic_pool import TrafficPool
from firstseen.openset.detector import Detector
from firstseen.openset.discovery.discover import Cluster, discover
from firstseen.rows import Rows
from firstseen.workspace.candidates import Candidate
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_traffic import TRAFFIC


def _pool(store: Store, detector: Detector) -> TrafficPool | TablePool:
    return (TrafficPool if detector.schema.name == TRAFFIC else TablePool)(store, detector)


def _clusters(store: Store, detector: Detector, pool: TrafficPool | TablePool) -> list[Cluster]:
    """Rows that an analyst has seen as another candidate never vanish into a dismissed one."""
    dismissed, others = (
        np.isin(pool.keys, store.candidates.remembered_members(detector.schema.name, dismissed=which))
        for which in (True, False)
    )
    others &= ~dismissed
    clusters = []
    for cluster in discover(detector, pool.rows):
        is_other = others[cluster.members]
        if not (dismissed[cluster.members].any() and is_other.any()):
            clusters.append(cluster)
            continue
        for part in cluster.members[is_other], cluster.members[~is_other]:
            clusters += [replace(it, members=part[it.members]) for it in discover(detector, pool.rows[part])]
    return clusters


def discover_candidates(store: Store, schema: str | None) -> list[Candidate]:
    searched = {*store.unknown.schemas(), *(candidate.schema for candidate in store.candidates.list())}
    for name in [schema] if schema else [name for name in store.models.schemas() if name in searched]:
        detector, stamp = store.models.active(name).detector, store.unknown.stamp(name)
        pool = _pool(store, detector)
        found = pool.candidates(_clusters(store, detector, pool))
        with store.database.write():
            store.unknown.mark_searched(name, stamp)
            store.candidates.replace(name, found)
            store.candidates.retire(name, store.lessons.explained(name))  # Taught in the meantime.
    return store.candidates.list(schema)


def _owners(store: Store, schema: str, keys: np.ndarray) -> np.ndarray:
    owners = np.full(len(keys), "", object)
    for candidate in store.candidates.list(schema):
        owners[np.isin(keys, store.candidates.members(candidate.id))] = candidate.id
    return owners.astype(str)


def unknown_rows(store: Store, schema: str) -> tuple[Rows, np.ndarray]:
    pool = _pool(store, store.models.active(schema).detector)
    return pool.rows, _owners(store, schema, pool.keys)


def table_members(store: Store, schema: str | None) -> dict[str, list]:
    members: dict[str, list] = {"candidate": [], "input": [], "row": []}
    for name in sorted({candidate.schema for candidate in store.candidates.list(schema)} - {TRAFFIC}):
        table, keys = stored_table(store, store.models.active(name).detector)
        owners = _owners(store, name, keys)
        table = table[owners != ""]
        members["candidate"] += owners[owners != ""].tolist()
        members["input"] += [table.inputs[number] for number in table.input_index]
        members["row"] += table.row_index.tolist()
    return members
