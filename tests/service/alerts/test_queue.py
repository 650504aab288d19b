import pytest

from firstseen.app.settings import Webhook
from firstseen.service.alerts import queue as queues
from firstseen.service.alerts.queue import AlertQueue
from firstseen.service.alerts.webhook import WebhookSender
from firstseen.service.events import IncidentEvent
from firstseen.service.spool import Spool
from tests.watching import eventually
from tests.workspaces import make_incident


@pytest.fixture
def webhook(tmp_path, receiver, monkeypatch):
    """Starts a queue in which an alert about each of the ids waits."""
    monkeypatch.setattr(queues, "FIRST_RETRY_SECONDS", 0.01)

    def start(ids, note=lambda text: None, **settings):
        sender, spool = (
            WebhookSender(Webhook(url=receiver.url, **settings), "edge"),
            Spool(tmp_path / "spool"),
        )
        for id in ids:
            spool.put("webhook", id, sender.encode(IncidentEvent("opened", make_incident(id))))
        return AlertQueue(sender, spool, note)

    return start


def ids(alerts):
    return "".join(alert["id"] for alert in alerts)


def test_alerts_arrive_after_retries_and_a_hopeless_one_holds_up_nothing(webhook, receiver):
    receiver.statuses, notes = [503, 429, 200, 400, 200, 400], []
    queue = webhook("abc", notes.append)
    eventually(lambda: not queue.health().waiting)
    queue.stop()
    assert (ids(receiver.taken), ids(receiver.refused)) == ("ac", "aabb")
    assert receiver.refused[0]["alert_id"] == receiver.taken[0]["alert_id"]
    assert (queue.health().failures, queue.health().dropped) == (4, 1)
    assert "status 503" in notes[0]
    assert "secret-path" not in str(notes)


def test_a_receiver_that_refuses_everything_is_reported_and_loses_nothing(webhook, receiver):
    receiver.statuses, notes = [400] * 5, []
    queue = webhook("abc", notes.append)
    eventually(lambda: queue.sent == 3)
    queue.stop()
    assert (sorted(ids(receiver.taken)), queue.health().dropped) == (["a", "b", "c"], 0)
    assert "REFUSES ALERTS (status 400)" in notes[0]


@pytest.mark.parametrize("wait", ["3000", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_it_waits_as_long_as_it_is_told_to(webhook, receiver, wait):
    receiver.statuses, receiver.headers, notes = [429], {"Retry-After": wait}, []
    queue = webhook("ab", notes.append)
    eventually(lambda: notes)
    queue.stop()
    assert (ids(receiver.refused), receiver.taken, queue.health().waiting) == ("a", [], 2)


def test_a_receiver_that_hangs_stalls_nothing_and_the_queue_outlasts_a_restart(webhook, receiver):
    receiver.may_answer.clear()
    queue = webhook("abc", timeout_seconds=0.1)
    eventually(lambda: queue.failures)
    queue.stop()
    assert queue.health().waiting == 3
    receiver.may_answer.set()
    queue = webhook("")
    eventually(lambda: queue.sent == 3)
    queue.stop()
    assert list(dict.fromkeys(ids(receiver.taken))) == ["a", "b", "c"]


def test_an_alert_that_always_fails_lets_the_others_pass_in_the_end(webhook, receiver, monkeypatch):
    monkeypatch.setattr(queues, "TRIES_BEFORE_OTHERS", 2)
    receiver.statuses = [500, 500]
    queue = webhook("aab")
    eventually(lambda: queue.sent == 3)
    queue.stop()
    assert ids(receiver.taken) == "baa"


def test_the_rate_is_capped_and_the_rest_wait(webhook, receiver):
    queue = webhook("abcde", max_per_minute=2)
    queue.stop()
    assert (len(receiver.taken), queue.health().waiting) == (2, 3)
