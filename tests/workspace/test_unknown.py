import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firstseen.app.workspace import Workspace
from firstseen.rows import Rows, Schema
from firstseen.sources.tables.table import Table
from firstseen.workspace.shares import fair_shares
from firstseen.workspace.unknown_tables import keep_unknown_rows
from tests.workspaces import make_incident


@pytest.fixture
def small(location):
    Workspace(location, capacity=100).close()
    with Workspace(location) as workspace:
        yield workspace


def sizes(workspace):
    return {batch.source: batch.size for batch in workspace.unknown.index("traffic")}


def keep(workspace, values, name="rows.csv"):
    count = len(values)
    rows = Rows(Schema("mine", ("size",)), np.float32(values)[:, None], np.empty((count, 0), str))
    table = Table(
        rows, np.full(count, ""), np.full(count, np.nan), (name,), np.zeros(count, int), np.arange(count)
    )
    keep_unknown_rows(
        workspace.database, workspace.unknown, table, np.ones(count, bool), np.full(count, "benign")
    )
    batches = workspace.unknown.arrays([batch.id for batch in workspace.unknown.index("mine")])
    return np.concatenate([arrays["numbers"][:, 0] for arrays in batches.values()])


@given(
    st.lists(st.tuples(st.integers(0, 50), st.sampled_from("ab"), st.sampled_from("xyz"))),
    st.integers(0, 200),
)
def test_shares_fill_the_room_and_exceed_no_claim(claims, room):
    wanted = [claim[0] for claim in claims]
    shares = fair_shares(wanted, [claim[1:] for claim in claims], room)
    assert shares.sum() == min(room, sum(wanted))
    assert all(0 <= share <= claim for share, claim in zip(shares, wanted, strict=True))


def test_named_incidents_leave_nothing(workspace):
    workspace.incidents.record([make_incident(attack="dns-amplification")])
    assert workspace.unknown.count() == 0


def test_a_flood_cannot_push_out_a_rare_kind(small):
    small.incidents.record(
        [make_incident("rare", port=3702, windows=5), make_incident("some", at=999, windows=95)]
    )
    assert sizes(small) == {"rare": 5, "some": 95}
    small.incidents.record([make_incident("flood", windows=5000)])
    assert sizes(small) == {"rare": 5, "some": 47, "flood": 48}


def test_nor_can_a_decoy_at_many_targets(small):
    small.incidents.record([make_incident("rare", port=3702, windows=5)])
    small.incidents.record([make_incident(f"decoy{n}", target=f"192.0.2.{n}") for n in range(150)])
    assert (sizes(small)["rare"], small.unknown.count()) == (5, 100)


def test_duplicates_are_kept_but_rescans_copies_and_appends_are_not_doubled(workspace):
    assert len(keep(workspace, [7] * 40)) == 40
    assert len(keep(workspace, [7] * 40)) == 40
    assert len(keep(workspace, [7] * 50)) == 50
    assert len(keep(workspace, [7] * 50, "copy.csv")) == 50
    assert len(keep(workspace, [7] * 30, "other.csv")) == 80
    assert len(keep(workspace, [8] * 30, "other.csv")) == 110


def test_a_rare_shape_outlasts_a_flood_in_the_same_table(small):
    kept = keep(small, [*np.linspace(200, 900, 5000), *[5e6] * 20])
    assert (len(kept), np.count_nonzero(kept == 5e6)) == (100, 20)
    kept = keep(small, np.linspace(200, 900, 5000), "next.csv")
    assert (len(kept), np.count_nonzero(kept == 5e6)) == (100, 20)
