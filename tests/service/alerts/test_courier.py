import json
import re
import socket

import pytest

from firstseen.app.settings import Syslog, Webhook
from firstseen.service.alerts import courier as couriers
from firstseen.service.alerts.channels import SyslogSender, WebhookSender
from firstseen.service.alerts.courier import Courier
from firstseen.service.events import IncidentEvent
from firstseen.service.spool import Spool
from tests.watching import eventually
from tests.workspaces import make_incident


def opened(id="a", **changes):
    return IncidentEvent("opened", make_incident(id, **changes))


@pytest.fixture
def webhook(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(couriers, "FIRST_RETRY_SECONDS", 0.01)

    def start(note=lambda text: None, **settings):
        sender = WebhookSender(Webhook(url=receiver.url, **settings), "edge")
        return Courier(sender, Spool(tmp_path / "spool"), note)

    return start


def test_medium_and_above_arrive_after_retries_and_a_hopeless_one_holds_up_nothing(webhook, receiver):
    receiver.statuses, notes = [503, 429, 200, 400], []
    courier = webhook(notes.append)
    for event in (opened("a"), opened("low", severity="low"), opened("b"), opened("c")):
        courier.post(event)
    eventually(lambda: len(receiver.taken) == 2)
    courier.stop()
    assert [alert["id"] for alert in receiver.taken] == ["a", "c"]
    assert receiver.refused[0]["alert_id"] == receiver.taken[0]["alert_id"]
    assert (courier.health().failures, courier.health().dropped) == (3, 1)
    assert "status 503" in notes[0]
    assert "secret-path" not in str(notes)


def test_a_receiver_that_hangs_stalls_nothing_and_the_queue_outlasts_a_restart(webhook, receiver):
    receiver.may_answer.clear()
    courier = webhook(timeout_seconds=0.1)
    for id in "abc":
        courier.post(opened(id))
    eventually(lambda: courier.failures)
    courier.stop()
    assert courier.health().waiting == 3
    receiver.may_answer.set()
    courier = webhook()
    eventually(lambda: courier.sent == 3)
    courier.stop()
    assert list(dict.fromkeys(alert["id"] for alert in receiver.taken)) == ["a", "b", "c"]


def test_the_rate_is_capped_and_the_rest_wait(webhook, receiver):
    courier = webhook(max_per_minute=2)
    for id in "abcde":
        courier.post(opened(id))
    courier.stop()
    assert (len(receiver.taken), courier.health().waiting) == (2, 3)


@pytest.mark.parametrize("transport", ["udp", "tcp", "unix"])
def test_syslog_gets_one_line_in_which_a_name_stays_text(tmp_path, monkeypatch, transport):
    monkeypatch.chdir(tmp_path)
    family = socket.AF_UNIX if transport == "unix" else socket.AF_INET
    with socket.socket(family, socket.SOCK_STREAM if transport == "tcp" else socket.SOCK_DGRAM) as server:
        server.bind("log" if transport == "unix" else ("127.0.0.1", 0))
        address = (
            "/proc/self/cwd/log"
            if transport == "unix"
            else f"{transport}://127.0.0.1:{server.getsockname()[1]}"
        )
        if transport == "tcp":
            server.listen()
        sender, name = SyslogSender(Syslog(address=address), "edge"), 'x"\n<0>forged \x1b[2J'
        sender.send(sender.encode(opened(attack=name, severity="high")))
        with server.accept()[0] if transport == "tcp" else server as connection:
            line = connection.recv(4096).decode().removesuffix("\n")
    header, body = line.split(" {", 1)
    assert re.fullmatch(
        "<26>firstseen:" if transport == "unix" else r"<26>1 \S+ edge firstseen - opened -", header
    )
    assert line.isprintable()
    assert json.loads("{" + body)["attack"] == name
