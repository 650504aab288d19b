from dataclasses import replace
from types import SimpleNamespace

from benchmarks.speed import service_traffic as traffic
from firstseen.app.settings import Triggers
from firstseen.app.workspace import Workspace
from firstseen.errors import RefusedError
from firstseen.service.triggers import Trigger, discover_and_learn
from firstseen.workspace.candidates import Candidate
from firstseen.workspace.packing import wall_time
from firstseen.workspace.watches import WatchStore
from tests.workspaces import make_incident


def test_discovery_is_due_by_time_by_count_and_by_drift():
    trigger = Trigger(Triggers(every_minutes=10, unknown_rows=500), 0)
    assert trigger.reason(599, 10_000, 100) is None
    assert trigger.reason(600, 10_000, 100) == "it is time"
    assert trigger.reason(1, 50_000, 500) == "500 new unknown rows"
    trigger.reset(1, 500)
    assert trigger.reason(2, 50_100, 505) is None
    assert trigger.reason(3, 50_200, 535) == "the unknown share rose from 1% to 30%"


def test_one_watch_gets_the_turn_and_only_for_new_rows(workspace):
    store, before = WatchStore(workspace.database), wall_time()
    assert not store.claim_discovery(before)
    workspace.incidents.record([make_incident()])
    assert [store.claim_discovery(before), store.claim_discovery(wall_time())] == [True, False]
    workspace.incidents.record([make_incident("b", at=999)])
    assert [store.claim_discovery(before), store.claim_discovery(wall_time())] == [False, True]


def test_a_watch_discovers_in_the_background_and_leaves_learning_to_the_analyst(start_watch):
    watch = start_watch(triggers={"unknown_rows": 3})
    watch.pipe.write(traffic.capture(traffic.reflection("192.0.2.80", 3702)))
    watch.until_noted("discovery found 1 candidate")
    watch.stop()
    with Workspace() as workspace:
        assert workspace.candidates.list()[0].incidents == [watch.told("opened")[0].id]
        assert len(workspace.models.versions()) == 1


def test_learning_by_itself_names_only_attacks_and_never_calls_anything_benign():
    attack = Candidate("c-1", "traffic", 99, "flows", "", "udp-flood", "udp-9", None, None)
    candidates = [replace(attack, id="c-0"), attack, replace(attack, id="c-2", nearest="benign")]
    taught, notes = [], []

    def learn(id, name):
        if id == "c-0":
            raise RefusedError("it conflicts")
        taught.append(name)

    discover_and_learn(SimpleNamespace(discover=lambda schema: candidates, learn=learn), True, notes.append)
    assert taught == ["provisional-c-1"]
    assert sum("waits for an analyst" in note for note in notes) == 2
