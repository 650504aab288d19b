from datetime import timedelta

import numpy as np
import pytest

from firstseen.errors import InputError
from firstseen.service.health import stale_ids
from firstseen.workspace.database import NotFoundError
from firstseen.workspace.incidents import IncidentFilter
from firstseen.workspace.packing import wall_time
from firstseen.workspace.tables import incident_details
from firstseen.workspace.watches import WatchStore
from tests.workspaces import NOON, make_incident


def record(workspace, *incidents):
    return [incident.id for incident in workspace.incidents.record(incidents)]


def only(workspace):
    [summary] = workspace.incidents.page()
    return workspace.incidents.get(summary["id"])


def test_an_incident_comes_back_with_its_evidence(workspace):
    given = make_incident(windows=3)
    record(workspace, given)
    stored = only(workspace)
    assert stored == given
    assert np.array_equal(stored.vectors[0].windows, given.vectors[0].windows)
    assert np.array_equal(stored.vectors[0].sample, given.vectors[0].sample)
    assert np.array_equal(stored.rates, given.rates)
    assert workspace.incidents.page() == [given.summary() | {"benign": False}]


def test_a_growing_incident_is_stored_once(workspace):
    for seconds, is_open in (10, True), (20, True), (20, True), (30, False), (30, False):
        record(workspace, make_incident(seconds=seconds, windows=seconds, open=is_open))
    assert (only(workspace).packets, only(workspace).open) == (30_000, False)
    assert workspace.unknown.count() == 30


def test_rescanning_a_part_keeps_the_whole(workspace):
    record(workspace, make_incident("whole", seconds=100, windows=100))
    assert record(workspace, make_incident("part", at=40, seconds=20, windows=20)) == ["whole"]
    assert (only(workspace).packets, only(workspace).start) == (100_000, NOON)
    assert workspace.incidents.get("part").id == "whole"
    assert workspace.unknown.count() == 100


@pytest.mark.parametrize(("second_at", "packets"), [(62, 120_000), (30, 90_000)])
def test_rotated_files_scanned_in_turn_add_up(workspace, second_at, packets):
    for _ in range(2):
        record(workspace, make_incident("first", seconds=60))
        record(workspace, make_incident("second", at=second_at, seconds=60))
    stored = only(workspace)
    assert (stored.id, stored.packets, stored.end) == (
        "first",
        packets,
        NOON + timedelta(seconds=second_at + 60),
    )
    assert len(stored.rates) == packets // 1000


def test_two_sensors_see_one_incident_and_nothing_counts_twice(workspace):
    record(workspace, make_incident("north", seconds=60, sensor="north", open=True))
    record(workspace, make_incident("south", at=1, seconds=50, sensor="south", open=True))
    assert (only(workspace).packets, only(workspace).sensors) == (60_000, ["north", "south"])
    workspace.incidents.close_open(["north"])
    assert only(workspace).open
    workspace.incidents.close_open(["south"])
    assert not only(workspace).open


@pytest.mark.parametrize("other", [{"port": 3702}, {"target": "192.0.2.11"}, {"at": 3600}])
def test_another_vector_target_or_time_is_another_incident(workspace, other):
    record(workspace, make_incident("one"))
    assert record(workspace, make_incident("two", **other)) == ["two"]


def test_colliding_ids_stay_apart(workspace):
    first, second = make_incident("same"), make_incident("same", target="192.0.2.99")
    ids = record(workspace, first, second)
    assert len(set(ids)) == 2
    assert record(workspace, second, first) == ids[::-1]


def test_a_rescan_with_a_better_model_renames_and_keeps_the_id(workspace):
    record(workspace, make_incident())
    record(workspace, make_incident(attack="isakmp"))
    assert (only(workspace).id, only(workspace).attack) == ("0000000a", "isakmp")


def test_filters(workspace):
    record(
        workspace,
        make_incident("a", attack="syn-flood", severity="high"),
        make_incident("b", at=100, target="198.51.100.0/24", open=True),
        make_incident("c", at=200, target="2001:db8::1"),
    )

    def ids(**where):
        found = "".join(summary["id"] for summary in workspace.incidents.page(IncidentFilter(**where)))
        assert workspace.incidents.count(IncidentFilter(**where)) == len(found)
        return found

    assert ids() == "cba"
    assert ids(since=NOON + timedelta(seconds=105)) == "cb"
    assert ids(until=NOON + timedelta(seconds=100)) == "a"
    assert ids(target="192.0.2.0/24") == ids(attack="syn-flood") == ids(severity="high") == "a"
    assert ids(target="198.51.100.7") == ids(open=True) == "b"
    assert ids(target="0.0.0.0/0") == "ba"
    assert ids(target="2001:db8::/32") == "c"
    with pytest.raises(InputError, match="not an address"):
        ids(target="example.org")


def test_pages_neither_skip_nor_repeat(workspace):
    record(workspace, *(make_incident(f"{n:02}", at=n // 3, port=n) for n in range(20)))
    seen = []
    while page := workspace.incidents.page(limit=7, after=seen[-1] if seen else None):
        seen += [summary["id"] for summary in page]
    assert seen == [f"{n:02}" for n in reversed(range(20))]
    assert [summary["id"] for summary in workspace.incidents.each()] == seen
    assert workspace.incidents.page(limit=1, offset=5)[0]["id"] == seen[5]


def test_pruning_spares_open_incidents(workspace):
    record(workspace, *(make_incident(str(n), at=100 * n, open=n == 0) for n in range(5)))
    assert workspace.incidents.prune(before=NOON + timedelta(seconds=150)) == 1
    assert workspace.incidents.prune(keep=2) == 1
    assert [summary["id"] for summary in workspace.incidents.page()] == ["4", "3", "0"]


@pytest.mark.parametrize("id", ["nothing", "", "a\0b", "\udcff", "' OR 1=1 --"])
def test_an_unknown_id_is_named(workspace, id):
    record(workspace, make_incident())
    with pytest.raises(NotFoundError, match="no incident"):
        workspace.incidents.get(id)


def test_a_watch_corrects_an_open_incident_whatever_changes(workspace):
    record(workspace, make_incident(seconds=60, open=True))
    record(workspace, make_incident(seconds=50, target="192.0.2.0/24"))
    assert (only(workspace).target, only(workspace).packets, only(workspace).open) == (
        "192.0.2.0/24",
        50_000,
        False,
    )


def test_filters_by_network_and_least_severity(workspace):
    record(
        workspace,
        make_incident("a", network="shop", severity="high"),
        make_incident("b", port=1, severity="low"),
    )
    for where in (IncidentFilter(network="shop"), IncidentFilter(min_severity="medium")):
        assert [it["id"] for it in workspace.incidents.page(where)] == ["a"]


def test_a_joined_incident_is_stale_only_when_all_its_watches_say_so(workspace):
    def report(name, stale):
        empty = {"sensors": [], "sources": [], "queues": [], "dropped": {}, "judged": 0, "unknown": 0}
        health = {"name": name, "reported": wall_time(), "running": True, "model_version": 0} | empty
        health |= {"open_incidents": [name], "stale_incidents": [name] if stale else []}
        WatchStore(workspace.database).report(name, health, {})
        return stale_ids(workspace)

    for name in ("north", "south"):
        record(workspace, make_incident(name, sensor=name, open=True))
    report("south", stale=False)
    assert [report("north", stale=True), report("south", stale=True)] == [set(), {"north"}]


def test_damaged_evidence_is_named_and_a_rescan_mends_it(workspace):
    record(workspace, make_incident(seconds=20))
    with workspace.database.write() as connection:
        connection.execute(incident_details.update().values(evidence=b"PK\3\4 and no more"))
    with pytest.raises(InputError, match=r"is damaged.* scanning its traffic again"):
        only(workspace)
    record(workspace, make_incident(seconds=10))
    assert only(workspace).packets == 10_000
