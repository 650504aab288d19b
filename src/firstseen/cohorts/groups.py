"""Groups pieces by second, sensor, target, protocol and state, and chooses the groups that get cells."""

from typing import NamedTuple

import numpy as np

from firstseen.cohorts.context import place_key
from firstseen.cohorts.scopes import Scope
from firstseen.compiled import inlined, int64, kernel
from firstseen.flows.numbering import (
    ABSENT,
    Numbering,
    look_up,
    look_up_or_add,
    new_numbering,
    number_rows,
    prefetch_record,
    prefetch_slot,
)
from firstseen.flows.state import IS_MALFORMED, State

# A group's size is its flows plus their observed packets. A second of a backbone has so many small groups
# that they would be nearly all of the work, and none could reach a floor. So small groups get cells only
# in a second that has few of them. History is told the highest rate that was left out.
LARGE_SIZE, MAX_CELLS_PER_SECOND = 10, 16_384
SMALL_SIZE, MAX_SMALL_GROUPS = 4, 1024
THIN_SAMPLING, MAX_THIN_GROUPS = 100, 256
"""From this sampling rate on, a single sample stands for enough traffic to get a cell."""

MIN_PREFIX_TARGETS, MIN_ANSWERING_TARGETS, MIN_BLOCK_SUBNETS = 3, 9, 2
"""A prefix gets cells only if its traffic is spread over this many addresses or subnets."""

NO_GROUP = -1
_MANY = 1000
_AHEAD = 16
"""How many items ahead a slot of the hash table is fetched into the CPU's cache."""
_LARGE, _SMALL, _THIN, _NEVER_KEPT, _NOT_SPREAD = range(5)

GROUP = np.dtype(
    [
        ("second", "i8"),
        ("high", "i8"),  # One of the group's targets.
        ("low", "i8"),
        ("packets", "f8"),  # As observed.
        ("flows", "i4"),
        ("targets", "u2"),  # How many addresses the group holds, up to _MANY.
        ("subgroups", "u2"),  # The same for groups of the next narrower scope.
        ("sampling", "u4"),
        ("sensor", "u2"),
        ("protocol", "u1"),
        ("state", "u1"),
    ],
    align=True,
)


class Groups(NamedTuple):
    """All groups of one scope."""

    scope: Scope
    groups: np.ndarray
    of_pieces: np.ndarray
    """The index of each piece's group, or NO_GROUP."""


class KeptGroups(NamedTuple):
    kept: np.ndarray
    """Which groups get cells."""
    unseen_pps: np.ndarray
    """For each group, the highest packet rate that was left out of its second."""
    crowded_out: int
    """How many large, unanswered groups were left out because their second had too many."""


@inlined
def _with_vector(place: int, record: np.void) -> int:
    return (place & ~0xFFFF) | int64(record["protocol"]) << 8 | record["state"]


@inlined
def _key(group: np.void, scope: int, sensor: int) -> int:
    return _with_vector(place_key(group["second"], sensor, group["high"], group["low"], scope), group)


@inlined
def _join(numbering: Numbering, groups: np.ndarray, count: int, scope: int, key: int) -> int:
    """Adds `groups[count]` to the earlier group with its key, if there is one. Returns the group's index."""
    new = groups[count]
    index = look_up_or_add(numbering, key, count)
    if index != count:
        group = groups[index]
        group["flows"] += new["flows"]
        group["packets"] += new["packets"]
        if scope != Scope.ADDRESS.value:
            group["targets"] = min(group["targets"] + new["targets"], _MANY)
            group["subgroups"] = min(group["subgroups"] + 1, _MANY)
    return index


@kernel
def _group_by_address(
    flows: np.ndarray, pieces: np.ndarray, numbering: Numbering, groups: np.ndarray, of_pieces: np.ndarray
) -> int:
    count, keys = 0, np.empty(len(pieces), np.int64)
    for index in range(len(pieces)):
        flow = flows[pieces[index]["record"]]
        second, sensor = pieces[index]["second"], int64(flow["sensor"])
        place = place_key(second, sensor, flow["dst_high"], flow["dst_low"], Scope.ADDRESS.value)
        keys[index] = _with_vector(place, flow)
    for index in range(len(pieces)):
        if index + 2 * _AHEAD < len(pieces):
            prefetch_slot(numbering, keys[index + 2 * _AHEAD])
            prefetch_record(numbering, keys[index + _AHEAD], groups)
        piece, new = pieces[index], groups[count]
        flow = flows[piece["record"]]
        new["second"], new["high"], new["low"] = piece["second"], flow["dst_high"], flow["dst_low"]
        new["sensor"], new["protocol"], new["state"] = flow["sensor"], flow["protocol"], flow["state"]
        new["packets"], new["sampling"] = piece["share"] * flow["src_packets"], flow["sampling"]
        new["flows"] = new["targets"] = new["subgroups"] = 1
        of_pieces[index] = _join(numbering, groups, count, Scope.ADDRESS.value, keys[index])
        if of_pieces[index] == count:
            count += 1
    return count


@kernel
def _group_by_prefix(
    narrow: np.ndarray, scope: int, numbering: Numbering, groups: np.ndarray, of_narrow: np.ndarray
) -> int:
    count, keys = 0, np.empty(len(narrow), np.int64)
    for index in range(len(narrow)):
        keys[index] = _key(narrow[index], scope, int64(narrow[index]["sensor"]))
    for index in range(len(narrow)):
        prefetch_slot(numbering, keys[min(index + _AHEAD, len(narrow) - 1)])
        # Only hosts that exist can answer, so an answered flood is never thin enough to need a block.
        if scope == Scope.BLOCK.value and narrow[index]["state"] == State.ESTABLISHED.value:
            continue
        groups[count] = narrow[index]
        groups[count]["subgroups"] = 1
        of_narrow[index] = _join(numbering, groups, count, scope, keys[index])
        if of_narrow[index] == count:
            count += 1
    return count


def _widen(narrow: Groups, scope: Scope) -> Groups:
    most = len(narrow.groups)
    groups, of_narrow = np.empty(most, GROUP), np.full(most, NO_GROUP, np.int32)
    count = _group_by_prefix(narrow.groups, scope.value, new_numbering(most), groups, of_narrow)
    return Groups(scope, groups[:count], of_narrow.take(narrow.of_pieces))


def group_at_all_scopes(flows: np.ndarray, pieces: np.ndarray) -> list[Groups]:
    groups, of_pieces = np.empty(len(pieces), GROUP), np.empty(len(pieces), np.int32)
    count = _group_by_address(flows, pieces, new_numbering(len(pieces)), groups, of_pieces)
    addresses = Groups(Scope.ADDRESS, groups[:count], of_pieces)
    if count < MIN_PREFIX_TARGETS:
        return [addresses]
    subnets = _widen(addresses, Scope.SUBNET)
    return [addresses, subnets, _widen(subnets, Scope.BLOCK)]


@inlined
def _is_spread(group: np.void, scope: int) -> bool:
    if scope == Scope.ADDRESS.value:
        return True
    if group["state"] == State.ESTABLISHED.value:
        return group["targets"] >= MIN_ANSWERING_TARGETS
    if scope == Scope.BLOCK.value and group["subgroups"] < MIN_BLOCK_SUBNETS:
        return False
    return group["targets"] >= MIN_PREFIX_TARGETS


@kernel
def _classify(groups: np.ndarray, scope: int, classes: np.ndarray) -> tuple[int, bool]:
    """Gives each group its class of size. Returns how many are large, and whether sensors differ."""
    large_count, several_sensors = 0, False
    for index in range(len(groups)):
        group = groups[index]
        size = group["flows"] + group["packets"]
        large_count += size >= LARGE_SIZE
        several_sensors |= group["sensor"] != groups[0]["sensor"]
        if not _is_spread(group, scope):
            classes[index] = _NOT_SPREAD
        elif size >= LARGE_SIZE:
            classes[index] = _LARGE
        elif size >= SMALL_SIZE:
            classes[index] = _SMALL
        else:
            classes[index] = _THIN if group["sampling"] >= THIN_SAMPLING else _NEVER_KEPT
    return large_count, several_sensors


@kernel
def _promote_across_sensors(groups: np.ndarray, scope: int, large: Numbering, classes: np.ndarray) -> None:
    """A small group counts as large if another sensor has a large one like it: they may be one attack."""
    count = 0
    for group in groups:
        is_large = group["flows"] + group["packets"] >= LARGE_SIZE
        if is_large and look_up_or_add(large, _key(group, scope, 0), count) == count:
            count += 1
    for index in range(len(groups)):
        if classes[index] != _NOT_SPREAD and look_up(large, _key(groups[index], scope, 0)) != ABSENT:
            classes[index] = _LARGE


@kernel
def _keep_if_few(
    groups: np.ndarray, classes: np.ndarray, seconds: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """`seconds` has the number of each group's second, and `counts` is zeroed, (seconds, classes)."""
    kept = np.empty(len(groups), np.bool_)
    for index in range(len(groups)):
        counts[seconds[index], classes[index]] += 1
    for index in range(len(groups)):
        size_class, alike = classes[index], counts[seconds[index], classes[index]]
        kept[index] = (
            size_class == _LARGE
            or (size_class == _SMALL and alike <= MAX_SMALL_GROUPS)
            or (size_class == _THIN and alike <= MAX_THIN_GROUPS)
            or (size_class != _NOT_SPREAD and IS_MALFORMED[groups[index]["state"]])
        )
    return kept


@kernel
def _highest_left_out(
    groups: np.ndarray, classes: np.ndarray, kept: np.ndarray, seconds: np.ndarray, highest_pps: np.ndarray
) -> None:
    for index in range(len(groups)):
        pps = groups[index]["packets"] * groups[index]["sampling"]
        if pps > highest_pps[seconds[index]] and not kept[index] and classes[index] != _NOT_SPREAD:
            highest_pps[seconds[index]] = pps


def _beyond_limit(groups: np.ndarray, kept: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """The indexes of the smallest kept groups, in seconds that have more than MAX_CELLS_PER_SECOND."""
    indexes = np.flatnonzero(kept)
    if len(indexes) <= MAX_CELLS_PER_SECOND or np.bincount(seconds[indexes]).max() <= MAX_CELLS_PER_SECOND:
        return indexes[:0]
    sizes = groups["flows"][indexes] + groups["packets"][indexes]
    indexes = indexes[np.lexsort((-sizes, seconds[indexes]))]
    rank_in_second = np.arange(len(indexes)) - np.searchsorted(seconds[indexes], seconds[indexes])
    return indexes[rank_in_second >= MAX_CELLS_PER_SECOND]


def select(of_scope: Groups) -> KeptGroups:
    groups, scope = of_scope.groups, of_scope.scope.value
    classes = np.empty(len(groups), np.uint8)
    large_count, several_sensors = _classify(groups, scope, classes)
    if (classes == _NOT_SPREAD).all():
        return KeptGroups(np.zeros(len(groups), bool), np.zeros(len(groups), np.float32), 0)
    if several_sensors and large_count:
        _promote_across_sensors(groups, scope, new_numbering(max(large_count, 4096)), classes)
    seconds, firsts = number_rows(groups["second"])
    kept = _keep_if_few(groups, classes, seconds, np.zeros((len(firsts), _NOT_SPREAD + 1), np.int32))
    crowded_out = _beyond_limit(groups, kept, seconds)
    kept[crowded_out] = False
    unseen_pps = np.zeros(len(firsts), np.float32)
    _highest_left_out(groups, classes, kept, seconds, unseen_pps)
    unanswered = int(np.sum(groups["state"][crowded_out] != State.ESTABLISHED))
    return KeptGroups(kept, unseen_pps.take(seconds), unanswered)
