"""The stored unknown rows of a table's schema."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np

from firstseen.flows.schema import SECOND
from firstseen.incidents.incident import to_datetime
from firstseen.openset.detector import Detector
from firstseen.rows import UNKNOWN, Rows, Schema
from firstseen.sources.tables.table import Table
from firstseen.workspace.candidates import Candidate, Found
from firstseen.workspace.packing import Arrays
from firstseen.workspace.store import Store

if TYPE_CHECKING:
    from firstseen.openset.discovery.discover import Cluster


def as_rows(schema: Schema, arrays: Arrays) -> Rows | None:
    """Stored columns in a model's order. None if it was trained since on a column that they lack."""
    numeric, categorical = list(arrays["numeric"]), list(arrays["categorical"])
    if not ({*schema.numeric} <= {*numeric} and {*schema.categorical} <= {*categorical}):
        return None
    numbers = arrays["numbers"][:, [numeric.index(name) for name in schema.numeric]]
    return Rows(
        schema, numbers, arrays["categories"][:, [categorical.index(name) for name in schema.categorical]]
    )


def stored_table(store: Store, detector: Detector) -> tuple[Table, np.ndarray]:
    """Every stored row in the order of its input, and the rows' keys."""
    index = store.unknown.index(detector.schema.name)
    arrays = store.unknown.arrays([batch.id for batch in index])
    inputs = {place: number for number, place in enumerate(sorted({batch.place for batch in index}))}
    parts = [detector.replay.rows[:0]]
    columns = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.uint64))]
    for batch in index:
        if (it := arrays.get(batch.id)) and (rows := as_rows(detector.schema, it | batch.facts)):
            parts.append(rows)
            columns.append((it["times"], np.full(len(rows), inputs[batch.place]), it["rows"], it["keys"]))
    times, input_index, row_index, keys = map(np.concatenate, zip(*columns, strict=True))
    table = Table(
        Rows.concatenate(parts), np.full(len(keys), ""), times, tuple(inputs), input_index, row_index
    )
    order = np.lexsort((row_index, input_index))
    return table[order], keys[order]


class TablePool:
    """The rows that no lesson covers and that the active model still does not know."""

    def __init__(self, store: Store, detector: Detector) -> None:
        table, keys = stored_table(store, detector)
        unknown = detector.judge(table.rows).verdict == UNKNOWN
        unknown &= ~np.isin(keys, store.lessons.explained(detector.schema.name))
        self.table, self.keys = table[unknown], keys[unknown]
        self.rows = self.table.rows

    def candidates(self, clusters: Sequence["Cluster"]) -> list[Found]:
        return [(self._candidate(cluster), self.keys[cluster.members]) for cluster in clusters]

    def _candidate(self, cluster: "Cluster") -> Candidate:
        members = self.table[cluster.members]
        return Candidate(
            id="",
            schema=self.rows.schema.name,
            size=len(members),
            unit="rows",
            description=cluster.description,
            nearest=cluster.nearest,
            suggested_name=cluster.suggested_name,
            first_seen=_time(np.fmin.reduce(members.times)),
            last_seen=_time(np.fmax.reduce(members.times)),
            inputs=[members.inputs[number] for number in np.unique(members.input_index)],
        )


def _time(seconds: float) -> datetime | None:
    return None if np.isnan(seconds) else to_datetime(round(seconds * SECOND))
