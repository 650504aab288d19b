"""Records real healthy programs through a restart, an outage and a crowd. It needs root, and six minutes.

The programs run in network namespaces that are made for the run and then removed. The recordings test
detection, and never train it.
"""

import argparse
import os
import resource
import sched
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.lab import plan, programs
from benchmarks.lab.network import BRIDGE, lab_network, stop

RECORDINGS = {
    "web": plan.BALANCER,
    "dns": plan.DNS,
    "ntp": plan.NTP,
    "syslog": plan.SYSLOG,
    "backup": plan.BACKUP,
    "speed-test": plan.SPEED_TEST,
    "voice": plan.VOICE,
}
SNAP_BYTES, MOST_PACKETS = 80, 1_500_000
OPEN_FILES = 16_384
RESTARTED = ("haproxy", "unbound", "chronyd", "rsyslogd", "rsync")
SPEED_TESTS = {
    70: ("--parallel", "8", "--bitrate", "8M"),
    190: ("--parallel", "8", "--bitrate", "8M", "--reverse"),
    270: ("--udp", "--bitrate", "30M"),
}
_ROOT = Path(__file__).parents[2]


class Lab:
    def __init__(self, network):
        self._network = network
        self._servers = {}

    def start_servers(self, names):
        for name in names:
            self._servers[name] = self._network.start(*programs.SERVERS[name])

    def stop_servers(self, names):
        for name in names:
            stop(self._servers.pop(name))

    def check_servers(self):
        if ended := [name for name, process in self._servers.items() if process.poll() is not None]:
            raise RuntimeError(f"stopped early: {', '.join(ended)}")

    def start_clients(self):
        command = ("env", f"PYTHONPATH={_ROOT}", sys.executable, "-m", "benchmarks.lab.clients")
        self._servers["clients"] = self._network.start("clients", *command)

    def start_calls(self, numbers, seconds):
        for command in programs.calls(numbers, seconds):
            self._network.start(*command)

    def cut_off(self):
        """The servers hear nothing from their clients, as when a host has died. Calls go on."""
        rule = f"ip saddr {plan.CLIENTS} ip daddr != {plan.VOICE} drop"
        for host in ("balancer", "servers"):
            self._network.run(
                host, "nft", f"table ip lab {{ chain in {{ type filter hook input priority 0; {rule}; }}; }}"
            )

    def reconnect(self):
        for host in ("balancer", "servers"):
            self._network.run(host, "nft", "delete table ip lab")

    def timetable(self):
        """The second, the action and its arguments."""
        yield 0, self.start_clients, ()
        yield 0, self.start_calls, (range(8), plan.END)
        for (begin, end), names in ((plan.RESTART, RESTARTED), (plan.BACKEND_RESTART, ["nginx"])):
            yield begin, self.stop_servers, (names,)
            yield end, self.start_servers, (names,)
        yield plan.OUTAGE[0], self.cut_off, ()
        yield plan.OUTAGE[1], self.reconnect, ()
        for second in range(0, plan.END, 5):
            yield second, self._network.start, programs.backup(second % 40, "site")
        for number in range(3):
            yield plan.CROWD[0] + number, self._network.start, programs.backup(number, "archive")
        for second, options in SPEED_TESTS.items():
            yield second, self._network.start, programs.speed_test(*options)
        yield plan.CROWD[0], self.start_calls, (range(8, 68), plan.CROWD[1] - plan.CROWD[0])
        for second in (3, plan.END - 5):
            yield second, self.check_servers, ()
        yield plan.END, lambda: None, ()


def record(folder):
    programs.prepare(folder)
    with lab_network(folder) as network:
        lab = Lab(network)
        lab.start_servers(programs.SERVERS)
        for name, host in RECORDINGS.items():
            options = ("-Z", "root", "-i", BRIDGE, "-s", SNAP_BYTES, "-c", MOST_PACKETS, "-B", 8192)
            network.start("switch", "tcpdump", *options, "-w", f"{name}.pcap", f"ip host {host}")
        time.sleep(3)
        timetable = sched.scheduler()
        for second, action, arguments in lab.timetable():
            timetable.enter(second, 0, action, arguments)
        timetable.run()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("build/lab"), help="where the recordings go")
    recordings = parser.parse_args().folder
    if missing := [program for program in programs.NEEDED.split() if not shutil.which(program)]:
        raise SystemExit(f"The lab needs these programs: {', '.join(missing)}")
    if os.geteuid():
        raise SystemExit("The lab needs root, to make network namespaces.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, most_files), most_files))
    recordings.mkdir(parents=True, exist_ok=True)
    print(f"Recording for {plan.END} s. What the programs print goes to {recordings / 'programs.log'}.")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        try:
            record(folder)
        except KeyboardInterrupt:
            raise SystemExit("Stopped. The namespaces are removed, and no recording was kept.") from None
        finally:
            for log in folder.glob("programs.log"):
                shutil.copy(log, recordings)
        for capture in folder.glob("*.pcap"):
            shutil.move(capture, recordings / capture.name)


if __name__ == "__main__":
    main()
