"""The stored unknown incidents, as rows to cluster and examples to teach."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from ipaddress import ip_network
from typing import TYPE_CHECKING

import numpy as np
from sqlalchemy import Row

from firstseen.app.examples import from_arrays
from firstseen.app.traffic_lessons import alerts_named
from firstseen.cohorts.schema import WINDOW
from firstseen.detection.limits import Limits
from firstseen.flows.schema import join_records
from firstseen.flows.state import STATE_NAMES
from firstseen.incidents.incident import to_datetime
from firstseen.openset.detector import Detector
from firstseen.rows import BENIGN, UNKNOWN, Rows, Schema
from firstseen.simulation.variation import Example, Varied, resample
from firstseen.workspace.candidates import Candidate, Found
from firstseen.workspace.lessons import Lesson
from firstseen.workspace.packing import Arrays, key_of
from firstseen.workspace.shares import fair_shares
from firstseen.workspace.store import Store
from firstseen.workspace.unknown_traffic import TRAFFIC

if TYPE_CHECKING:
    from firstseen.openset.discovery.discover import Cluster

MAX_CLUSTERED = 500
"""Incidents. The others follow those that have the same vector."""
ROWS_PER_INCIDENT = 40

_KNOWN_BY_NOW = 0.9


def incident_keys(ids: Iterable[str]) -> np.ndarray:
    return np.array([key_of(id) for id in ids], np.uint64)


def spread_over_kinds(batches: Sequence[Row], limit: int) -> list[Row]:
    shares = fair_shares([1] * len(batches), [(batch.family, batch.kind) for batch in batches], limit)
    return [batch for batch, share in zip(batches, shares, strict=True) if share]


def _excused(store: Store, batches: Sequence[Row]) -> set[int]:
    """The batches that an exception or the baseline covers throughout."""
    local = store.local()
    places = {it.target for it in local.exemptions} | {it.target for it in local.baseline}
    prefixes = [ip_network(place) for place in places if "/" in place]
    near = [
        batch.id
        for batch in batches
        if batch.place in places or any(prefix.overlaps(ip_network(batch.place)) for prefix in prefixes)
    ]
    limits = Limits(local)
    return {id for id, it in store.unknown.arrays(near).items() if limits.excused(it["windows"]).all()}


def unsettled(store: Store) -> list[Row]:
    """The largest unknown vector of each incident that no lesson, exception or baseline covers."""
    leading = {batch.source: batch for batch in reversed(store.unknown.index(TRAFFIC))}
    taught = set(store.lessons.explained(TRAFFIC).tolist())
    batches = [batch for batch in reversed(leading.values()) if key_of(batch.source) not in taught]
    excused = _excused(store, batches)
    return [batch for batch in batches if batch.id not in excused]


def retire_settled(store: Store) -> None:
    """Takes off the list the candidates whose incidents have all been named or excused."""
    listed = (*store.candidates.list(TRAFFIC), *store.candidates.dismissed(TRAFFIC))
    members = {id for candidate in listed for id in candidate.incidents}
    store.candidates.retire(TRAFFIC, incident_keys(members - {batch.source for batch in unsettled(store)}))


def _as_rows(store: Store, detector: Detector, batches: Sequence[Row]) -> tuple[list[Row], Varied]:
    """A bounded choice of the batches, and their rows. A row's group is the index of its batch."""
    chosen = spread_over_kinds(batches, MAX_CLUSTERED)
    arrays = store.unknown.arrays([batch.id for batch in chosen])
    chosen = [batch for batch in chosen if batch.id in arrays]
    parts = [_resampled(batch, detector.schema, arrays[batch.id]) for batch in chosen]
    rows = Rows.concatenate([it.rows for it in parts]) if parts else detector.replay.rows[:0]
    owners = np.repeat(np.arange(len(parts)), [len(it.rows) for it in parts])
    return chosen, Varied(join_records([it.windows for it in parts], WINDOW), rows, owners)


def _shares(owners: np.ndarray, marked: np.ndarray) -> np.ndarray:
    return np.bincount(owners, marked) / np.bincount(owners)


def recognised_incidents(store: Store, detector: Detector, lesson: Lesson) -> list[str]:
    """The unsettled incidents that would now alert under the lesson's name, in most of their rows."""
    firsts = (example.windows[0] for example in from_arrays(lesson.examples)[0])
    families = {f"{window['protocol']} {STATE_NAMES[window['state']]}" for window in firsts}
    alike = [batch for batch in unsettled(store) if batch.family in families]
    chosen, varied = _as_rows(store, detector, alike)
    named = _shares(varied.groups, alerts_named(detector, varied) == lesson.name) > 0.5
    return [batch.source for batch, is_named in zip(chosen, named, strict=True) if is_named]


class TrafficPool:
    """Each incident weighs the same, however long it lasted: its flows are resampled into as many rows."""

    def __init__(self, store: Store, detector: Detector) -> None:
        self._batches = unsettled(store)
        self._chosen, varied = _as_rows(store, detector, self._batches)
        # What history raised may look benign to the model. Only an alert with a name settles it.
        known = _shares(varied.groups, ~np.isin(alerts_named(detector, varied), (UNKNOWN, BENIGN)))
        unknown = known[varied.groups] < _KNOWN_BY_NOW
        self.rows, self._owners = varied.rows[unknown], varied.groups[unknown]
        self.keys = incident_keys(batch.source for batch in self._chosen)[self._owners]

    def candidates(self, clusters: Sequence["Cluster"]) -> list[Found]:
        """An incident belongs to the cluster that holds most of its rows."""
        votes = np.zeros((len(self._chosen), len(clusters) + 1))
        for number, cluster in enumerate(clusters, 1):
            np.add.at(votes[:, number], self._owners[cluster.members], 1)
        homes = {batch.id: int(home) for batch, home in zip(self._chosen, votes.argmax(1), strict=True)}
        by_kind: dict[str, Counter[int]] = defaultdict(Counter)
        for batch in self._chosen:
            by_kind[batch.kind][homes[batch.id]] += 1
        usual = {kind: counts.most_common(1)[0][0] for kind, counts in by_kind.items()}
        members = defaultdict(list)
        for batch in self._batches:
            members[homes.get(batch.id, usual.get(batch.kind, 0))].append(batch)
        return [_found(clusters[number - 1], batches) for number, batches in members.items() if number]


def _resampled(batch: Row, schema: Schema, arrays: Arrays) -> Varied:
    example = Example(arrays["windows"][:ROWS_PER_INCIDENT], arrays["sample"])
    copies = -(-ROWS_PER_INCIDENT // len(example.windows))
    return resample([example], copies, key_of(batch.source) % 2**31, schema)


def _found(cluster: "Cluster", batches: Sequence[Row]) -> Found:
    ids = [batch.source for batch in batches]
    candidate = Candidate(
        id="",
        schema=TRAFFIC,
        size=sum(batch.facts["flows"] for batch in batches),
        unit="flows",
        description=cluster.description,
        nearest=cluster.nearest,
        suggested_name=cluster.suggested_name,
        first_seen=to_datetime(min(batch.facts["start"] for batch in batches)),
        last_seen=to_datetime(max(batch.facts["end"] for batch in batches)),
        targets=list(dict.fromkeys(batch.place for batch in batches)),
        incidents=ids,
    )
    return candidate, incident_keys(ids)
