from benchmarks.speed import service_traffic as traffic
from firstseen.app.settings import Retention
from firstseen.app.workspace import Workspace
from firstseen.service.recorder import apply_retention
from tests.watching import eventually
from tests.workspaces import PASSWORD, make_incident

START, NEW_PORT = traffic.START, 3702


def test_four_sensors_share_a_lesson_and_outlast_a_restart_of_the_server(
    postgres, start_watch, receiver, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    url, targets = postgres.new_url(), [f"192.0.{number}.80" for number in range(4)]
    watches = [start_watch(location=url, name=f"edge-{n}", webhook={"url": receiver.url}) for n in range(4)]

    def feed(make, opened):
        for watch, target in zip(watches, targets, strict=True):
            watch.pipe.write(make(target))
        for watch in watches:
            watch.until(lambda: len(watch.told("opened")) == opened)  # noqa: B023

    with Workspace(url) as workspace:
        feed(lambda target: traffic.capture(traffic.reflection(target, NEW_PORT)), opened=1)
        eventually(lambda: workspace.incidents.count() == 4)
        workspace.learn(watches[0].told("opened")[0].id, "wsd-amplification")
        for watch in watches:
            watch.until_noted("now using traffic model version 1")

        postgres.stop()
        try:
            feed(
                lambda target: traffic.continued(traffic.reflection(target, NEW_PORT, START + 300)), opened=2
            )
            eventually(lambda: sum(alert["event"] == "opened" for alert in receiver.taken) == 8)
            for watch in watches:
                watch.until_noted("the workspace will catch up")
            watches[3].stop()
        finally:
            postgres.start()

        restarted = start_watch(location=url, name="edge-3")
        restarted.until_noted("is watching")
        for watch in watches[:3]:
            watch.until_noted("has caught up")
        for watch in (*watches[:3], restarted):
            watch.stop()
        stored = workspace.incidents.page()

    last_words = [it for watch in watches for it in watch.told("closed") + watch.told("stale")]
    told = {(it.id, it.packets, it.sensors[0], it.open) for it in last_words}
    assert len(stored) == len(told) == 8
    assert {(it["id"], it["packets"], it["sensors"][0], it["open"]) for it in stored} == told
    assert {it["sensors"][0] for it in stored} == {f"edge-{n}/capture" for n in range(4)}
    assert [watch.told("opened")[1].attack for watch in watches] == ["wsd-amplification"] * 4
    assert PASSWORD not in str([watch.notes for watch in watches])


def test_retention_keeps_an_old_capture_unless_it_is_told_an_age(workspace):
    workspace.incidents.record([make_incident(f"{number:08}", at=1000 * number) for number in range(3)])
    apply_retention(workspace, Retention())
    assert workspace.incidents.count() == 3
    apply_retention(workspace, Retention(max_incidents=2))
    assert [it["id"] for it in workspace.incidents.page()] == ["00000002", "00000001"]
    apply_retention(workspace, Retention(days=30))
    assert workspace.incidents.count() == 0
