"""What an id given to `learn` stands for, and the rows that it teaches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from firstseen.app.table_pool import as_rows, stored_table
from firstseen.app.traffic_pool import incident_keys, spread_over_kinds
from firstseen.detection.local import Exemption, exemptions_for
from firstseen.errors import InputError
from firstseen.incidents.incident import Incident, Vector
from firstseen.rows import Rows, Schema
from firstseen.simulation.variation import vary
from firstseen.workspace.candidates import Candidate
from firstseen.workspace.database import NotFoundError
from firstseen.workspace.lessons import Lesson
from firstseen.workspace.packing import Arrays, as_id
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_traffic import TRAFFIC, telling_vectors

MAX_EXAMPLES = 40
"""Vectors of a candidate's incidents. Each is varied many times over."""


@dataclass(frozen=True)
class Subject:
    id: str
    schema: str
    size: int
    """Rows, or flows if those are more."""
    members: np.ndarray
    incidents: list[str]
    examples: Arrays


def find_subject(store: Store, id: str) -> Subject:
    if as_id(id).startswith("c-"):
        candidate = store.candidates.get(id)
        return (_traffic_candidate if candidate.schema == TRAFFIC else _table_candidate)(store, candidate)
    try:
        return _incident(store.incidents.get(id))
    except NotFoundError:
        listings = "`firstseen discover` and `firstseen incidents` list them"
        raise NotFoundError(f"there is no candidate or incident {id!r}; {listings}") from None


def _traffic_subject(id: str, flows: int, incidents: list[str], vectors: Sequence[Arrays]) -> Subject:
    size = max(flows, sum(len(vector["windows"]) for vector in vectors)) if vectors else 0
    examples = {
        f"{name}{n}": vector[name] for n, vector in enumerate(vectors) for name in ("windows", "sample")
    }
    return Subject(id, TRAFFIC, size, incident_keys(incidents), incidents, examples)


def _incident(incident: Incident) -> Subject:
    vectors = [vars(vector) for vector in telling_vectors(incident)]
    return _traffic_subject(incident.id, incident.flows, [incident.id], vectors[:MAX_EXAMPLES])


def _traffic_candidate(store: Store, candidate: Candidate) -> Subject:
    ids = set(candidate.incidents)
    batches = spread_over_kinds([it for it in store.unknown.index(TRAFFIC) if it.source in ids], MAX_EXAMPLES)
    vectors = list(store.unknown.arrays([batch.id for batch in batches]).values())
    return _traffic_subject(candidate.id, candidate.size, candidate.incidents, vectors)


def _table_candidate(store: Store, candidate: Candidate) -> Subject:
    table, keys = stored_table(store, store.models.active(candidate.schema).detector)
    members = store.candidates.members(candidate.id)
    rows = table.rows[np.isin(keys, members)]
    examples = {"numbers": rows.numbers, "categories": rows.categories.astype(str)}
    examples |= {name: np.array(getattr(rows.schema, name), str) for name in ("numeric", "categorical")}
    return Subject(candidate.id, candidate.schema, len(rows), members, [], examples)


def lesson_rows(lesson: Lesson, schema: Schema, seed: int) -> tuple[Rows, np.ndarray | None]:
    """The rows, and for traffic the varied copy that each belongs to."""
    examples = lesson.examples
    if schema.name == TRAFFIC:
        return vary(
            [(examples[f"windows{n}"], examples[f"sample{n}"]) for n in range(len(examples) // 2)], seed
        )
    if (rows := as_rows(schema, examples)) is None:
        raise InputError(f"the rows of {lesson.name} lack columns that the {schema.name} model now needs")
    return rows, None


def exemptions_of(store: Store, subject: Subject) -> Iterator[Exemption]:
    expired = set()
    for id in subject.incidents:
        try:
            incident = store.incidents.get(id)
            yield from exemptions_for(incident.vectors, incident.target)
        except NotFoundError:
            expired.add(id)
    batches = [batch for batch in store.unknown.index(TRAFFIC) if batch.source in expired] if expired else []
    arrays = store.unknown.arrays([batch.id for batch in batches])
    for batch in batches:
        values = batch.facts["vector"] | arrays[batch.id]
        vector = Vector(**values, peak_pps=batch.facts["peak_pps"], unknown=True)
        yield from exemptions_for([vector], batch.place)
