from dataclasses import replace

import pytest

from firstseen import Workspace
from firstseen.errors import InputError, RefusedError
from firstseen.simulation.demo import demo_captures
from firstseen.workspace import versions
from tests.samples import reflection


def attacks(workspace, path):
    return [incident.attack for incident in workspace.scan(path, record=False)]


def test_a_kind_is_discovered_learned_rolled_back_and_rebuilt(tmp_path, monkeypatch):
    workspace = Workspace()
    [incident] = workspace.scan(reflection(tmp_path / "monday"))
    [first] = workspace.discover()
    workspace.scan(reflection(tmp_path / "friday", "192.0.2.99", rate=900, second=400_000))
    workspace.scan(tmp_path / "monday")
    [grown] = workspace.discover()
    assert (grown.id, sorted(grown.targets)) == (first.id, ["192.0.2.99", "203.0.113.7"])
    assert (first.size, grown.first_seen) == (incident.flows, incident.start)

    other = reflection(tmp_path / "other", port=5683, second=9000)
    workspace.scan(other)
    [rest] = [candidate.id for candidate in workspace.discover() if candidate.id != first.id]
    learned = workspace.learn(first.id, "ws-discovery")
    later = reflection(tmp_path / "later", "198.51.100.9", rate=80, second=800_000)
    assert (learned.version.number, learned.version.parent, learned.check.passed) == (1, 0, True)
    assert attacks(workspace, [other, later]) == ["unknown", "ws-discovery"]
    assert attacks(workspace, demo_captures()[0]) == ["syn-flood", "ntp-amplification", "ws-discovery"]
    assert workspace.incidents.get(incident.id).attack == "ws-discovery"
    assert [candidate.id for candidate in workspace.discover()] == [rest]

    workspace.models.use(0)
    assert attacks(workspace, later) == [workspace.incidents.get(incident.id).attack] == ["unknown"]
    assert {candidate.id for candidate in workspace.discover()} == {first.id, rest}
    with pytest.raises(RefusedError, match="nothing to rebuild"):
        workspace.rebuild()

    workspace.models.use(1)
    workspace.incidents.prune(keep=0)
    newer = replace(versions.builtin_model(), notes={"release": "next"})
    monkeypatch.setattr(versions, "builtin_model", lambda: newer)
    monkeypatch.setattr(versions, "builtin_digest", lambda: "sha256:next")
    upgraded = Workspace()
    assert upgraded.models.active_version().is_behind
    assert not upgraded.rebuild().is_behind
    assert upgraded.models.active().detector.notes == {"release": "next"}
    assert attacks(upgraded, later) == ["ws-discovery"]


@pytest.mark.parametrize("pruned", [False, True])
def test_benign_traffic_is_excused_only_there_and_at_that_rate(workspace, tmp_path, pruned):
    workspace.scan(reflection(tmp_path / "seen"))
    [candidate] = workspace.discover()
    if pruned:
        workspace.incidents.prune(keep=0)
    [exception] = workspace.learn(candidate.id, benign=True).exceptions
    assert workspace.candidates.list() == workspace.discover() == []
    assert len(workspace.models.versions()) == 1
    assert attacks(workspace, reflection(tmp_path / "again", rate=450, second=5000)) == []
    assert attacks(workspace, reflection(tmp_path / "faster", rate=3000)) == ["unknown"]
    assert attacks(workspace, reflection(tmp_path / "elsewhere", "203.0.113.8")) == ["unknown"]
    workspace.exceptions.remove(exception.id)
    assert attacks(workspace, tmp_path / "seen") == ["unknown"]
    assert workspace.discover() == [candidate]


def test_a_baseline_quiets_the_usual_and_leaves_out_named_attacks(workspace, tmp_path):
    workspace.scan(demo_captures()[0])
    learned = workspace.baseline(demo_captures()[0])
    assert workspace.discover() == []
    assert [incident.attack for incident in learned.left_out] == ["syn-flood", "ntp-amplification"]
    assert attacks(workspace, demo_captures()[0]) == ["syn-flood", "ntp-amplification"]
    assert attacks(workspace, reflection(tmp_path / "surge", rate=5000)) == ["unknown"]
    workspace.baseline(reflection(tmp_path / "elsewhere", "192.0.2.1"), replace=True)
    assert len(attacks(workspace, demo_captures()[0])) == 3


def test_a_refused_request_changes_nothing(tmp_path):
    workspace = Workspace()
    [incident] = workspace.scan(reflection(tmp_path / "seen"))
    small = replace(incident, id="small", target="192.0.2.1", flows=29)
    workspace.incidents.record([small])
    before = workspace.changes()
    for id, name, cause in [
        ("nothing", "name", "no candidate or incident"),
        ("c-123456", "name", "not a candidate"),
        ("small", "name", "too small"),
        (incident.id, "land", "reserved"),
        (incident.id, None, "either"),
    ]:
        with pytest.raises(InputError, match=cause):
            workspace.learn(id, name)
    assert workspace.changes() == before
