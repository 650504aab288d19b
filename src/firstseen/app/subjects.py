"""What an id given to `learn` stands for, and the rows that it teaches."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Row

from firstseen.app.examples import MAX_EXAMPLES, Example, to_arrays, with_users
from firstseen.app.table_pool import stored_table
from firstseen.app.traffic_pool import incident_keys, spread_over_kinds, unsettled
from firstseen.detection.local import Exemption, exemptions_for
from firstseen.errors import InputError
from firstseen.incidents.incident import Incident, Vector
from firstseen.workspace.candidates import Candidate
from firstseen.workspace.database import NotFoundError
from firstseen.workspace.packing import Arrays, as_id
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_traffic import TRAFFIC, telling_vectors, users_of


@dataclass(frozen=True)
class Subject:
    id: str
    schema: str
    size: int
    """A table's rows. For traffic its flows, or the packets of its busiest window if those are more."""
    members: np.ndarray
    incidents: list[str]
    examples: Arrays
    exemptions: Iterable[Exemption] = ()
    """What would keep this traffic quiet, if it is called benign. It can be read only once."""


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
    id: str,
    flows: int,
    incidents: list[str],
    attack: Sequence[Example],
    ordinary: Sequence[Example],
    exemptions: Iterable[Exemption] = (),
) -> Subject:
    # A few flows can carry a flood, so the packets that were seen of it count too.
    size = max([flows, *(round(example.windows["observed"].max()) for example in attack)]) if attack else 0
    return Subject(
        id, TRAFFIC, size, incident_keys(incidents), incidents, to_arrays(attack, ordinary), exemptions
    )


def _of_vectors(
    id: str, flows: int, incidents: list[str], vectors: Iterable[Arrays], exemptions: Iterable[Exemption]
) -> Subject:
    pairs = [with_users(it["windows"], it["sample"], it.get("users", it["sample"][:0])) for it in vectors]
    attack, ordinary = [it for it, _ in pairs], [users for _, users in pairs if users]
    return traffic_subject(id, flows, incidents, attack, ordinary, exemptions)


def _incident(incident: Incident) -> Subject:
    vectors = [vars(vector) | {"users": users_of(incident, vector)} for vector in telling_vectors(incident)]
    exemptions = exemptions_for(incident.vectors, incident.target)
    return _of_vectors(incident.id, incident.flows, [incident.id], vectors, exemptions)


def _traffic_candidate(store: Store, candidate: Candidate) -> Subject:
    """An incident that was named or called benign since the discovery keeps that verdict."""
    flows = {batch.source: batch.facts["flows"] for batch in unsettled(store)}
    ids = [id for id in candidate.incidents if id in flows]
    if not ids:
        raise InputError(f"{candidate.id} has no incident left that is not named or benign")
    wanted = set(ids)
    batches = [batch for batch in store.unknown.index(TRAFFIC) if batch.source in wanted]
    arrays = store.unknown.arrays([batch.id for batch in spread_over_kinds(batches, MAX_EXAMPLES)])
    exemptions = _exemptions(store, ids, batches)
    return _of_vectors(candidate.id, sum(flows[id] for id in ids), ids, arrays.values(), exemptions)


def _table_candidate(store: Store, candidate: Candidate) -> Subject:
    table, keys = stored_table(store, store.models.active(candidate.schema).detector)
    members = store.candidates.members(candidate.id)
    rows = table.rows[np.isin(keys, members)]
    examples = {"numbers": rows.numbers, "categories": rows.categories.astype(str)}
    examples |= {name: np.array(getattr(rows.schema, name), str) for name in ("numeric", "categorical")}
    return Subject(candidate.id, candidate.schema, len(rows), members, [], examples)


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
        values = batch.facts["vector"] | {name: arrays[batch.id][name] for name in ("windows", "sample")}
        vector = Vector(**values, peak_pps=batch.facts["peak_pps"], unknown=True)
        yield from exemptions_for([vector], batch.place)
