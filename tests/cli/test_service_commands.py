import json
import re
import socket
import subprocess

import httpx

from benchmarks.processes import FIRSTSEEN
from firstseen.cli.app import run
from firstseen.simulation.demo import demo_captures


def test_watch_then_rules(capsys, tmp_path):
    assert run(["watch", str(demo_captures()[0]), "--format", "json"]) == 0
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    (id,) = (it["id"] for it in events if (it["event"], it["attack"]) == ("closed", "ntp-amplification"))
    (tmp_path / "f.toml").write_text('allow = ["198.18.0.0/28"]')
    assert run(["rules", id, "--config", str(tmp_path / "f.toml"), "--allow", "198.18.9.0/28"]) == 0
    assert re.findall(r"saddr (\S+) accept", capsys.readouterr().out) == ["198.18.0.0/28", "198.18.9.0/28"]
    assert run(["rules", "nothing"]) == 2


def test_serve_keeps_its_token_out_of_the_log_and_ends_cleanly(capsys, monkeypatch):
    monkeypatch.delenv("FIRSTSEEN_TOKEN", raising=False)
    assert run(["serve", "--show-token"]) == 0
    token = capsys.readouterr().out.strip()
    with subprocess.Popen([FIRSTSEEN, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        try:
            log = server.stderr.readline() + server.stderr.readline()
            address = re.search(r"http://127\.0\.0\.1:\d+", log)[0]
            answer = httpx.get(
                f"{address}/api/incidents",
                headers={"Authorization": f"Bearer {token}"},
                trust_env=False,
                timeout=60,
            )
        finally:
            server.terminate()
        log += server.stderr.read()
    assert (answer.json(), server.returncode, token in log) == ([], 0, False)


def test_a_port_in_use_is_one_line(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert run(["serve", "--port", str(taken.getsockname()[1])]) == 2
    assert capsys.readouterr().err.strip().endswith("Address already in use")
