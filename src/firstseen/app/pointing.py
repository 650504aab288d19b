"""Turns the traffic that an analyst points at into a lesson: the vector that changed, and no other."""

from dataclasses import replace

import numpy as np

from firstseen.app.examples import Example, separate
from firstseen.app.explaining import Explanation
from firstseen.app.subjects import Subject, traffic_subject
from firstseen.app.teaching import Learned, learn_subject
from firstseen.app.vector_reports import VectorReport
from firstseen.detection.local import Exemption
from firstseen.detection.thresholds import HEADROOM
from firstseen.errors import InputError
from firstseen.flows.schema import join_records
from firstseen.openset.training.parts import Progress
from firstseen.outputs.wording import some_of
from firstseen.rows import UNKNOWN
from firstseen.workspace.incidents import IncidentFilter
from firstseen.workspace.observations import SAMPLED
from firstseen.workspace.store import Store
from firstseen.workspace.vector_words import parse_vector

WINDOWS_TAKEN = 12
LEADING_SHARE = 0.6
"""With nothing to compare it with, a vector is taken only if it is this much of the target's traffic."""

_RIVAL_SHARE = 0.2
"""Of the largest rise. A smaller one beside it is more likely its side effect than a second attack."""
_CHOOSE = "choose one with --vector"


def _listed(vectors: list[VectorReport]) -> str:
    return some_of([f"{it.vector} ({it.peak_pps:,.0f} packets/s)" for it in vectors])


def _candidates(explanation: Explanation, words: str | None) -> list[VectorReport]:
    """The vectors that may be meant, with the largest rise first."""
    vectors = sorted(explanation.vectors, key=lambda it: -it.timeline.excess)
    if words:
        pattern = parse_vector(words)
        if not (fitting := [it for it in vectors if pattern.fits(it)]):
            raise InputError(f"{explanation.target} received no {words} in that time, but {_listed(vectors)}")
        return [it for it in fitting if it.changed] or fitting
    if changed := [it for it in vectors if it.changed]:
        return changed
    busiest = explanation.vectors[0]
    if busiest.timeline.earlier:
        raise InputError(
            f"nothing changed at {explanation.target} in that time: it has {_listed(vectors)}", _CHOOSE
        )
    if busiest.timeline.activity.sum() < LEADING_SHARE * sum(it.timeline.activity.sum() for it in vectors):
        reason = f"no earlier traffic shows which of these is new at {explanation.target}: {_listed(vectors)}"
        raise InputError(reason, _CHOOSE)
    return [busiest]


def _examples(sampled: np.ndarray) -> list[Example]:
    chosen = sampled.take(np.linspace(0, len(sampled) - 1, min(len(sampled), WINDOWS_TAKEN)).astype(int))
    return [
        Example(chosen["window"][row : row + 1].copy(), sample.compress(sample["sampling"] > 0))
        for row, sample in enumerate(chosen["sample"])
    ]


def _other_services(explanation: Explanation, taken: VectorReport) -> list[Example]:
    """The target's earlier traffic of the same protocol and state, which the model will now judge too."""
    if not (taken.changed and (earlier := taken.timeline.earlier)):
        return []
    alike = (it for it in explanation.vectors if (it.protocol, it.state) == (taken.protocol, taken.state))
    parts = [it.timeline.sampled_in(earlier) for it in alike if it is not taken and not it.changed]
    return _examples(join_records(parts, SAMPLED))[::2]


def _stored_incidents(store: Store, explanation: Explanation, taken: list[VectorReport]) -> list[str]:
    """The recorded incidents that are of nothing but the traffic that was taken."""
    where = IncidentFilter(min(it.start for it in taken), max(it.end for it in taken), explanation.target)
    here = (
        store.incidents.get(it["id"])
        for it in store.incidents.page(where)
        if it["target"] == explanation.target
    )
    return [
        it.id
        for it in here
        if all(any(one.timeline.vector.fits(vector) for one in taken) for vector in it.vectors)
    ]


def _as_attack(
    store: Store, explanation: Explanation, words: str | None
) -> tuple[Subject, list[VectorReport]]:
    """One name is for one kind, so one vector is taken. A missed one comes before one that has a name."""
    candidates = _candidates(explanation, words)
    large = (it for it in candidates if it.timeline.excess >= _RIVAL_SHARE * candidates[0].timeline.excess)
    taken = next((it for it in large if it.attack in (None, UNKNOWN)), candidates[0])
    sampled = taken.timeline.sampled_at_height
    if not len(sampled):
        raise InputError(
            f"no sample flows were kept of {taken.vector} at {explanation.target}: it was too small"
        )
    pairs = [separate(example, taken.signature) for example in _examples(sampled)]
    # The flows that lack the signature stand in for the ordinary traffic only if none was kept from before.
    ordinary = _examples(taken.timeline.sampled_earlier) or [users for _, users in pairs if users]
    ordinary += _other_services(explanation, taken)
    flows = round(sampled["window"]["flows"].max())
    incidents = _stored_incidents(store, explanation, [taken])
    return traffic_subject(explanation.target, flows, incidents, [it for it, _ in pairs], ordinary), [taken]


def _as_benign(
    store: Store, explanation: Explanation, words: str | None
) -> tuple[Subject, list[VectorReport]]:
    """Everything that changed is taken, since a backup or a crowd has several vectors."""
    taken = _candidates(explanation, words)
    exemptions = [
        Exemption(explanation.target, *it.timeline.vector, HEADROOM * max(it.peak_pps, 1)) for it in taken
    ]
    incidents = _stored_incidents(store, explanation, taken)
    return traffic_subject(explanation.target, 0, incidents, [], [], exemptions), taken


def learn_explained(
    store: Store, explanation: Explanation, name: str | None, vector: str | None, progress: Progress | None
) -> Learned:
    """With no name, the traffic is benign. `vector` overrides the choice of what changed."""
    subject, taken = (_as_benign if name is None else _as_attack)(store, explanation, vector)
    return replace(learn_subject(store, subject, name, progress), taken=taken)
