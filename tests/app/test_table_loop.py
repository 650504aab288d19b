from collections import Counter

import numpy as np
import pytest

from firstseen import Workspace, scan
from firstseen.app import discovering
from firstseen.app.teaching import CheckFailedError
from firstseen.errors import InputError
from firstseen.openset.check import Check
from firstseen.openset.discovery.discover import Cluster
from firstseen.openset.training import update
from tests.samples import table


def verdicts(workspace, path):
    return Counter(workspace.scan(path, record=False)["verdict"]).most_common(1)[0][0]


def discovered(workspace, table_model, folder):
    workspace.models.add(table_model, "trained")
    workspace.scan(table(folder / "new.csv", 1, drip=120, bulk=80))
    return workspace.discover()


def test_two_lessons_at_once_are_both_kept(workspace, location, table_model, tmp_path):
    drip, bulk = discovered(workspace, table_model, tmp_path)
    members = workspace.members()
    assert (drip.size, bulk.size, drip.first_seen) == (120, 80, None)
    assert (members["row"], members["candidate"]) == ([*range(200)], [drip.id] * 120 + [bulk.id] * 80)
    rivals = [Workspace(location)]

    def come_first(*progress):
        while rivals:
            rivals.pop().learn(bulk.id, benign=True)

    version = workspace.learn(drip.id, "drip", progress=come_first).version
    assert (version.number, version.parent, len(version.lessons)) == (3, 2, 2)
    assert verdicts(workspace, table(tmp_path / "drip.csv", 2, drip=50)) == "drip"
    assert verdicts(workspace, table(tmp_path / "bulk.csv", 2, bulk=50)) == "benign"
    assert workspace.discover() == []


def test_a_failed_check_keeps_the_old_version(table_model, tmp_path, monkeypatch):
    workspace = Workspace()
    drip, _ = discovered(workspace, table_model, tmp_path)
    failed = Check(False, "drip conflicts with flood", {"flood": 1}, {"flood": 0.5})
    monkeypatch.setattr(update, "check_update", lambda *arguments: failed)
    before = workspace.changes()
    with pytest.raises(CheckFailedError, match="conflicts with flood") as error:
        workspace.learn(drip.id, "drip")
    assert (error.value.check, workspace.changes()) == (failed, before)


def test_no_candidate_vanishes_into_a_dismissed_one(table_model, tmp_path, monkeypatch):
    workspace = Workspace()
    drip, bulk = discovered(workspace, table_model, tmp_path)
    workspace.candidates.dismiss(drip.id)

    def as_one(detector, rows):
        return [Cluster(np.arange(len(rows)), "alike", "flood", "alike")]

    monkeypatch.setattr(discovering, "discover", as_one)
    assert [(it.id, it.size) for it in workspace.discover()] == [(bulk.id, 80)]
    assert [(it.id, it.size) for it in workspace.candidates.dismissed()] == [(drip.id, 120)]
    assert not workspace.needs_discovery()
    workspace.scan(table(tmp_path / "more.csv", 2, bulk=20))
    assert workspace.needs_discovery()


def test_a_model_moves_as_one_file(workspace, table_model, tmp_path):
    rows, file = table(tmp_path / "rows.csv", flood=20), tmp_path / "model"
    with pytest.raises(InputError, match="firstseen train"):
        workspace.scan(rows)
    with Workspace(tmp_path / "theirs") as theirs:
        theirs.models.add(table_model, "trained")
        theirs.models.export(file, table_model.schema.name)
    assert workspace.models.import_file(file).active
    assert workspace.scan(rows).equals(scan(rows, model=file))
    file.write_bytes(file.read_bytes()[:-1] + b"?")
    with pytest.raises(InputError, match="damaged"):
        workspace.models.import_file(file)
    assert [(it.number, it.active) for it in workspace.models.versions()] == [(0, True), (1, True)]
