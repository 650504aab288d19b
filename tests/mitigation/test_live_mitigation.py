"""softflowd exports a recording to a watch, whose hook tells a real gobgpd, which tells its peer.

All of it runs on the loopback interface of a new network namespace.
"""

import json
import shlex
import sys

from examples import gobgp_hook
from firstseen.simulation.capture_file import write_capture
from tests import traffic

SPEAKER = """
[global.config]
as = 6451{here}
router-id = "192.0.2.{here}"
port = 1790
local-address-list = ["127.0.0.{here}"]
[[neighbors]]
config = {{ neighbor-address = "127.0.0.{there}", peer-as = 6451{there} }}
transport.config = {{ local-address = "127.0.0.{here}", remote-port = 1790, passive-mode = {passive} }}
timers.config.connect-retry = 1
afi-safis = [{{ config.afi-safi-name = "ipv4-flowspec" }}]
"""

SCRIPT = """
gobgpd -f 2.toml --api-hosts 127.0.0.1:50052 --pprof-disable > peer.log 2>&1 &
gobgpd -f 1.toml --api-hosts 127.0.0.1:50051 --pprof-disable > speaker.log 2>&1 &
await() { until "$@" 2> /dev/null; do sleep 0.1; done; }
peer() { gobgp --port 50052 "$@"; }
is_up() { peer neighbor | grep -q Establ; }
has_route() { peer global rib -a ipv4-flowspec | grep -q discard; }
send() { softflowd -d -a -c none -p softflowd.pid -v 9 -n 127.0.0.1:2055 -r $1.pcap > /dev/null 2>&1; }
start_watch() {
    "$python" -m firstseen watch udp://127.0.0.1:2055 --config watch.toml --format json >> events 2>> notes &
    watch=$!
    await grep -q 0100007F:0807 /proc/net/udp
}

start_watch
await is_up
peer monitor global rib -a ipv4-flowspec > updates &
send 0
await has_route

kill -TERM $watch; wait $watch
start_watch
send 1
await grep -qE '"peak_pps": ?[12][0-9]{3}\\b' events
has_route

kill -KILL $watch; wait $watch || true
start_watch
send 2
await grep -qE '"peak_pps": ?[4-9][0-9]{3}\\b' events
has_route
cp events events-during-the-attack

for part in $(seq 3 9); do send $part; done
await grep -q DELROUTE updates
if has_route; then exit 1; fi
kill -TERM $watch; wait $watch
"""


def write_recording(folder):
    """Three stretches of a reflection that grows, and then seven minutes of only the users."""
    start = 0
    for part, (seconds, rate) in enumerate([(15, 400), (15, 1500), (15, 6000), *[(60, 0)] * 7]):
        parts = [traffic.visits(2, seconds, start=start)]
        if rate:
            parts.append(traffic.reflection(rate, seconds, 123, 468, start=start, senders=300, port=40000))
        with (folder / f"{part}.pcap").open("wb") as file:
            write_capture(file, [traffic.together(*parts)])
        start += seconds


def test_a_route_appears_outlasts_a_restart_and_a_kill_and_goes_when_the_attack_ends(
    tool, isolated, tmp_path
):
    tool("gobgpd"), tool("softflowd")
    write_recording(tmp_path)
    for here, there in ((1, 2), (2, 1)):
        speaker = SPEAKER.format(here=here, there=there, passive=str(here == 2).lower())
        (tmp_path / f"{here}.toml").write_text(speaker)
    command = [sys.executable, gobgp_hook.__file__, "--hold", "1", "--state", str(tmp_path / "hook")]
    (tmp_path / "watch.toml").write_text(f"[hook]\ncommand = {json.dumps(command)}\n")

    isolated(f"python={shlex.quote(sys.executable)}{SCRIPT}")

    def told(name):
        return [json.loads(line) for line in (tmp_path / name).read_text().splitlines()]

    events = [event for event in told("events") if "id" in event]
    kinds = [event["event"] for event in events]
    assert {(event["id"], event["attack"]) for event in events} == {(events[0]["id"], "ntp-amplification")}
    assert (kinds[0], kinds[-1]) == ("opened", "closed")
    assert "stale" in kinds
    assert "closed" not in [event["event"] for event in told("events-during-the-attack")]
    updates = (tmp_path / "updates").read_text().splitlines()
    assert ["DELROUTE" in update for update in updates] == [False] * (len(updates) - 1) + [True]
    assert all(f"[destination: {traffic.TARGET}/32][protocol: ==udp]" in update for update in updates)
    assert "[source-port: ==123]" in updates[0]
