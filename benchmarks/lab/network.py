"""Network namespaces on one bridge, with no way out, and the programs that run in them."""

import os
import subprocess
from contextlib import ExitStack, contextmanager

from benchmarks.lab import plan

HOSTS = {
    "clients": (plan.GATEWAY,),
    "balancer": (plan.BALANCER,),
    "servers": (*plan.BACKENDS, plan.DNS, plan.NTP, plan.SYSLOG, plan.BACKUP, plan.SPEED_TEST, plan.VOICE),
}
BRIDGE = "lan"
_PREFIX = "firstseen-lab-"
_LONGEST_SECONDS = plan.END + 60


class Network:
    def __init__(self, folder, cleanup):
        self._folder, self._cleanup = folder, cleanup

    def namespace(self, host):
        return f"{_PREFIX}{os.getpid()}-{host}"

    def run(self, host, *command):
        subprocess.run(["ip", "netns", "exec", self.namespace(host), *command], check=True)

    def start(self, host, *command):
        """`timeout` ends the program even if the lab itself is killed."""
        limited = ["timeout", "--kill-after=5", str(_LONGEST_SECONDS), *map(str, command)]
        with (self._folder / "programs.log").open("a") as log:
            process = subprocess.Popen(
                ["ip", "netns", "exec", self.namespace(host), *limited],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
        self._cleanup.callback(stop, process)
        return process


def is_in_lab():
    identified = subprocess.run(["ip", "netns", "identify"], capture_output=True, text=True)
    return identified.stdout.startswith(_PREFIX)


def stop(process):
    process.terminate()
    process.wait()


def _attach(network, host, addresses):
    pair = ["name", host, "type", "veth", "peer", "name", "eth0", "netns", network.namespace(host)]
    network.run("switch", "ip", "link", "add", *pair)
    network.run("switch", "ip", "link", "set", host, "master", BRIDGE, "up")
    # Without this limit, the recording would hold TCP segments of up to 64 kB that no wire carries.
    network.run(host, "ip", "link", "set", "eth0", "gso_max_segs", "1", "up")
    network.run(host, "ip", "link", "set", "lo", "up")
    for address in addresses:
        network.run(host, "ip", "address", "add", f"{address}/{plan.SERVERS.prefixlen}", "dev", "eth0")
    if host == "clients":
        network.run(host, "ip", "route", "add", "local", str(plan.CLIENTS), "dev", "lo")
    else:
        network.run(host, "ip", "route", "add", str(plan.CLIENTS), "via", plan.GATEWAY)


@contextmanager
def lab_network(folder):
    with ExitStack() as cleanup:
        network = Network(folder, cleanup)
        for host in ("switch", *HOSTS):
            subprocess.run(["ip", "netns", "add", network.namespace(host)], check=True)
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", network.namespace(host)])
        network.run("switch", "ip", "link", "add", "name", BRIDGE, "up", "type", "bridge")
        for host, addresses in HOSTS.items():
            _attach(network, host, addresses)
        yield network
