"""The example hook's decisions, with a made-up clock and a list in place of GoBGP."""

import json
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

import pytest

from examples import gobgp_hook as hook
from firstseen.mitigation.formats import rules_as_json
from firstseen.mitigation.plan import plan_rules
from tests.workspaces import make_incident


def event(kind, id="a", ports=(500,), reason="over", **changes):
    matches = [make_incident(port=port).matches[0] for port in ports]
    incident = make_incident(id, matches=matches, **changes)
    return incident.summary() | {
        "event": kind,
        "reason": reason,
        "rules": rules_as_json(plan_rules(incident)),
    }


class Router:
    def __init__(self, folder):
        self.options = Namespace(state=folder, max_rules=3, hold=600)
        self.ports, self.is_away = set(), False

    def gobgp(self, verb, route, options):
        if self.is_away:
            raise subprocess.CalledProcessError(1, "gobgp")
        (self.ports.add if verb == "add" else self.ports.discard)(int(route["match"][-1].lstrip("=")))
        assert len(self.ports) <= options.max_rules

    def at(self, now, *events):
        with hook.locked_state(self.options.state) as state:
            for one in events:
                hook.take_event(state, one, self.options, now)
            hook.reconcile(state, self.options, now)
        return self.ports


@pytest.fixture
def router(tmp_path, monkeypatch):
    monkeypatch.setattr(hook, "gobgp", (made := Router(tmp_path)).gobgp)
    return made


def test_a_rule_follows_its_incident_and_is_held_for_ten_minutes(router):
    assert router.at(0, event("opened")) == {500}
    assert router.at(10, event("changed", ports=(53, 123))) == {53, 123}
    assert router.at(5000, event("stale", ports=(53, 123))) == {53, 123}
    assert router.at(6000, event("closed")) == {53, 123}
    assert router.at(6599, event("closed")) == {53, 123}
    assert router.at(6600) == set()


def test_the_hold_doubles_each_time_the_attack_returns_and_is_forgotten_after_a_calm(router):
    now = 1
    for id, pause, hold in [("a", 0, 600), ("b", 30, 1200), ("c", 30, 2400), ("d", 4000, 600)]:
        router.at(now := now + pause)
        router.at(now, event("opened", id), event("closed", id))
        assert router.at(now + hold - 1) == {500}
        now += hold
        assert router.at(now) == set()


def test_a_shared_route_stays_until_its_last_incident_lets_go(router):
    router.at(1, event("opened", "a"), event("opened", "b"), event("closed", "a"))
    assert router.at(2000) == {500}


def test_an_incident_that_was_called_benign_is_withdrawn_at_once(router):
    assert router.at(0, event("opened")) == {500}
    assert router.at(1, event("closed", reason="benign")) == set()


def test_past_the_cap_an_incident_waits_and_then_takes_a_held_one_s_place(router):
    assert router.at(0, event("opened", "a", (1, 2)), event("opened", "b", (3, 4))) == {1, 2}
    assert router.at(1, event("closed", "a")) == {3, 4}
    assert router.at(2, event("changed", "b", (3, 4, 5, 6))) == {3, 4}


@pytest.mark.parametrize("changes", [{"attack": "port-scan"}, {"direction": "outbound"}])
def test_scans_and_other_people_s_targets_get_no_rule(router, changes):
    assert router.at(0, event("opened", **changes)) == set()


def test_what_failed_while_gobgp_was_away_is_done_later(router):
    for now, told, ports in [(1, [event("opened"), event("closed")], {500}), (700, [], set())]:
        router.is_away = True
        with pytest.raises(subprocess.CalledProcessError):
            router.at(now, *told)
        router.is_away = False
        assert router.at(now) == ports


def test_a_dry_run_says_what_it_would_do_and_a_failure_asks_for_a_retry(tmp_path):
    def run(text, *options):
        command = [sys.executable, Path(hook.__file__), "--state", tmp_path, "--gobgp", "false", *options]
        return subprocess.run(command, input=text, capture_output=True, text=True)

    dry = run(json.dumps(event("opened")), "--dry-run")
    assert dry.returncode == 0
    assert "add match destination 192.0.2.10/32 protocol ==17 source-port ==500 then discard" in dry.stderr
    assert [run(text).returncode for text in (json.dumps(event("opened")), "{", '{"event": "test"}')] == [
        1,
        1,
        0,
    ]
