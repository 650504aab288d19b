"""Looks for a signature: a few values that hold most of a surge and almost none of the past."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firstseen.flows.schema import RST, SYN
from firstseen.history import traits as trait
from firstseen.history.traits import TRAITS, traits_of

MAX_TERMS = 3
MAX_SENDERS = 8
_RANGE_MARGINS = {trait.PACKET_SIZE: 1.05, trait.PACKET_RATE: 1.5, trait.REPLY_PERCENT: 1.5}
"""A range is widened by this factor, so that it does not fit the accidents of one sample."""
_QUANTILE_PAIRS = np.array([(0.05, 0.95), (0.0, 0.7), (0.15, 0.85), (0.3, 1.0)])

Signature = dict[str, list[float]]
"""For `sender` and `state` the values that match, and for any other trait the least and the greatest."""


class Sample(NamedTuple):
    """The traits of some flows, and the share of the traffic that each stands for. The shares add up to 1."""

    traits: np.ndarray
    shares: np.ndarray


def _matches(name: str, values: list[float], traits: np.ndarray) -> np.ndarray:
    column = traits[:, TRAITS.index(name)]
    if name in ("sender", "state"):
        return (column[:, None] == values).any(axis=1)
    return (column >= values[0]) & (column <= values[1])


def matching(signature: Signature, flows: np.ndarray) -> np.ndarray:
    return matching_traits(signature, traits_of(flows))


def matching_traits(signature: Signature, traits: np.ndarray) -> np.ndarray:
    taken = np.ones(len(traits), bool)
    for name, values in signature.items():
        taken &= _matches(name, values, traits)
    return taken


def _commonest(surge: Sample, column: int) -> tuple[list[int], np.ndarray]:
    """The values of a trait and their shares, the commonest first."""
    values, which = np.unique(surge.traits[:, column], return_inverse=True)
    shares = np.bincount(which, surge.shares)
    order = np.argsort(-shares, kind="stable")
    return values[order].tolist(), shares[order]


def _terms(surge: Sample) -> Iterator[tuple[str, list[float]]]:
    """The terms worth trying. Of two equally good ones the earlier wins, so header fields come first."""
    for column in (trait.SRC_PORT, trait.DST_PORT, trait.PACKET_SIZE):
        yield TRAITS[column], [_commonest(surge, column)[0][0]] * 2
    yield "state", [_commonest(surge, trait.STATE)[0][0]]
    # A SYN is no signature: a crowd's connections all have one, and a past of long connections has few.
    # That their clients also reset them can be one.
    flags = _commonest(surge, trait.FLAGS)[0][0]
    if flags & RST or not flags & SYN:
        yield "flags", [flags] * 2
    senders, shares = _commonest(surge, trait.SENDER)
    # In a small sample a few senders always seem to hold most, so each must be seen more than once.
    heavy = int(np.sum(shares[:MAX_SENDERS] > 1.5 / len(surge.shares)))
    if heavy:
        yield "sender", sorted(senders[:heavy])
    for column, margin in _RANGE_MARGINS.items():
        order = np.argsort(surge.traits[:, column], kind="stable")
        places = np.searchsorted(np.cumsum(surge.shares[order]), np.clip(_QUANTILE_PAIRS, 0.01, 0.99))
        for least, greatest in surge.traits[order[places], column].tolist():
            yield TRAITS[column], [int(least / margin), int(np.ceil(greatest * margin))]


def find_signature(
    surge: Sample, past: Sample, least_of_surge: float, most_of_past: float, left_out: Sequence[str] = ()
) -> Signature:
    """Adds the best term, up to MAX_TERMS times, until the signature matches little enough of the past.

    It must match at least `least_of_surge` of the surge, and under `most_of_past` of the past. If no
    signature does, the result is empty. `left_out` names traits that may not be used.
    """
    terms = [term for term in _terms(surge) if term[0] not in left_out]
    in_surge = np.array([_matches(*term, surge.traits) for term in terms])
    in_past = np.array([_matches(*term, past.traits) for term in terms])
    surge_shares, past_shares = surge.shares, past.shares
    signature: Signature = {}
    for _ in range(MAX_TERMS):
        of_surge, of_past = in_surge @ surge_shares, in_past @ past_shares
        usable = (of_surge >= least_of_surge) & np.array([name not in signature for name, _ in terms])
        enough = usable & (of_past < most_of_past)
        if not usable.any():
            break
        choices = enough if enough.any() else usable
        # Rounding makes near ties equal, so that the earlier term wins them.
        best = int(np.argmax(np.where(choices, of_surge - of_past, -np.inf).round(2)))
        name, values = terms[best]
        signature[name] = values
        if enough.any():
            return signature
        surge_shares, past_shares = surge_shares * in_surge[best], past_shares * in_past[best]
    return {}
