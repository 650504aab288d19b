from ipaddress import ip_network

import numpy as np
import pytest

from firstseen.flows.schema import UDP
from firstseen.history.history import History
from firstseen.workspace.tables import histories
from tests import traffic
from tests.clusters import rotate
from tests.histories import START, entries, teach


def stored(workspace):
    history = History()
    own = history.of("router", START)
    seconds, targets = np.divmod(np.arange(180 * 50), 50)
    teach(own, entries(seconds, 100 + targets, target=100 * targets))
    workspace.history.save(history)
    return own


def test_a_history_comes_back_whole(workspace):
    own, probe = stored(workspace), entries([200] * 50, 1, target=100 * np.arange(50))
    loaded = workspace.history.load("router", pytest.fail)
    assert len(loaded) == len(own)
    assert loaded.look_up(probe).usual[:, 0].tolist() == list(range(100, 150))
    assert workspace.history.load("another", pytest.fail) is None


def test_targets_and_the_busiest_are_read_without_loading_it(workspace):
    stored(workspace)
    [past] = workspace.history.of_target(ip_network("10.0.0.200"))
    assert (past.sensor, past.port, past.usual_pps) == ("router", 443, 102)
    assert np.isnan(past.minutes[:-3, 1]).all()
    assert past.minutes[-3:, 1].tolist() == [102] * 3
    assert len(workspace.history.of_target(ip_network("10.0.0.0/22"))) == 11
    assert [it.pps for it in workspace.history.busiest(2)] == [149, 148]


@pytest.mark.parametrize("content", [b"", b"PK\3\4" + bytes(100)])
def test_a_damaged_history_is_set_aside_with_a_note(workspace, content):
    stored(workspace)
    with workspace.database.write() as connection:
        connection.execute(histories.update().where(histories.c.shard > 100).values(content=content))
    notes = []
    assert len(workspace.history.open(notes.append, resume=True).of("router", START)) == 0
    assert "damaged" in notes[0]
    assert workspace.history.sensors() == []


def test_a_scan_starts_from_the_stored_history_and_stores_none(workspace, tmp_path):
    usual = rotate(tmp_path / "usual", 600, traffic.visits(20, 90))
    queries = traffic.packets(1500, 8, UDP, 76, port=53, start=3600)
    flood = rotate(tmp_path / "flood", 9000, queries, traffic.then(queries, 0.001, 150, reply=True))
    workspace.scan(usual)
    assert (workspace.history.sensors(), workspace.scan(flood)) == ([], [])
    workspace.baseline(usual)
    first, second = workspace.scan(flood), workspace.scan(flood)
    assert [it.decided_by for it in first] == ["history"]
    assert first[0].vectors[0].signature == {"dst_port": [53, 53]}
    assert first == second
