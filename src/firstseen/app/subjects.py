"""What an id given to `learn` stands for, and the rows that it teaches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Row

from firstseen.app.table_pool import as_rows, stored_table
from firstseen.app.traffic_pool import incident_keys, spread_over_kinds, unsettled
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
    exemptions: Iterable[Exemption] = ()
    """What would keep this traffic quiet, if it is called benign. It can be read only once."""


Example = tuple[np.ndarray, np.ndarray]
"""The windows of one vector, and a sample of its flows."""


def to_examples(pairs: Sequence[Example]) -> Arrays:
    return {
        f"{name}{number}": array
        for number, pair in enumerate(pairs)
        for name, array in zip(("windows", "sample"), pair, strict=True)
    }


def example_pairs(examples: Arrays) -> list[Example]:
    return [(examples[f"windows{n}"], examples[f"sample{n}"]) for n in range(len(examples) // 2)]


def find_subject(store: Store, id: str) -> Subject:
    if as_id(id).startswith("c-"):
        candidate = store.candidates.get(id)
        return (_traffic_candidate if candidate.schema == TRAFFIC else _table_candidate)(store, candidate)
    try:
        return _incident(store.incidents.get(id))
    except NotFoundError:
        listings = "`firstseen discover` and `firstseen incidents` list them"
        raise NotFoundError(f"there is no candidate or incident {id!r}", hint=listings) from None


def traffic_subject(
    id: str, flows: int, incidents: list[str], pairs: Sequence[Example], exemptions: Iterable[Exemption]
) -> Subject:
    size = max(flows, sum(len(windows) for windows, _ in pairs)) if pairs else 0
    examples = to_examples(pairs[:MAX_EXAMPLES])
    return Subject(id, TRAFFIC, size, incident_keys(incidents), incidents, examples, exemptions)


def _incident(incident: Incident) -> Subject:
    pairs = [(vector.windows, vector.sample) for vector in telling_vectors(incident)]
    exemptions = exemptions_for(incident.vectors, incident.target)
    return traffic_subject(incident.id, incident.flows, [incident.id], pairs, exemptions)


def _traffic_candidate(store: Store, candidate: Candidate) -> Subject:
    """An incident that was named or called benign since the discovery keeps that verdict."""
    flows = {batch.source: batch.facts["flows"] for batch in unsettled(store)}
    ids = [id for id in candidate.incidents if id in flows]
    if not ids:
        raise InputError(f"{candidate.id} has no incident left that is not named or benign")
    wanted = set(ids)
    batches = [batch for batch in store.unknown.index(TRAFFIC) if batch.source in wanted]
    arrays = store.unknown.arrays([batch.id for batch in spread_over_kinds(batches, MAX_EXAMPLES)])
    pairs = [(it["windows"], it["sample"]) for it in arrays.values()]
    exemptions = _exemptions(store, ids, batches)
    return traffic_subject(candidate.id, sum(flows[id] for id in ids), ids, pairs, exemptions)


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
        return vary(example_pairs(examples), seed, schema)
    if (rows := as_rows(schema, examples)) is None:
        raise InputError(f"the rows of {lesson.name} lack columns that the {schema.name} model now needs")
    return rows, None


def _exemptions(store: Store, ids: Sequence[str], batches: Sequence[Row]) -> Iterator[Exemption]:
    expired = set()
    for id in ids:
        try:
            incident = store.incidents.get(id)
            yield from exemptions_for(incident.vectors, incident.target)
        except NotFoundError:
            expired.add(id)
    batches = [batch for batch in batches if batch.source in expired]
    arrays = store.unknown.arrays([batch.id for batch in batches])
    for batch in batches:
        values = batch.facts["vector"] | arrays[batch.id]
        vector = Vector(**values, peak_pps=batch.facts["peak_pps"], unknown=True)
        yield from exemptions_for([vector], batch.place)
