"""What real sensors make of a capture. Each function writes what its sensor reports, and returns the path.

Export datagrams go to a socket of our own on the loopback interface, and nowhere else.
"""

import socket
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.export_datagrams import sflow, udp_packet, write_capture
from firstseen.flows.links import LINK_ETHERNET
from firstseen.sources.captures.frames import read_frames
from firstseen.sources.reading import Reading
from firstseen.sources.streams import open_stream

_TIMEOUT = 120
_run = partial(subprocess.run, check=True, capture_output=True, timeout=_TIMEOUT)


def plain_pcap(capture: Path, folder: Path) -> Path:
    """The tools read neither compressed files nor all of pcapng."""
    _run(["editcap", "-F", "pcap", capture, folder / "plain.pcap"])
    return folder / "plain.pcap"


def _received(listener: socket.socket, sender: subprocess.Popen) -> Iterator[bytes]:
    listener.settimeout(0.02)
    for _ in range(_TIMEOUT * 50):
        finished = sender.poll() is not None
        try:
            while True:
                yield listener.recv(65535)
        except TimeoutError:
            if finished:
                return
    sender.kill()


def softflowd(pcap: Path, folder: Path, version: int, one_in: int = 1) -> Path:
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 25)
        listener.bind(("127.0.0.1", 0))
        command = f"softflowd -d -a -c none -m 1000000 -n 127.0.0.1:{listener.getsockname()[1]} -v {version}"
        options = ["-r", pcap.name, "-p", "softflowd.pid", *(["-s", str(one_in)] if one_in > 1 else [])]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*command.split(), *options], cwd=pcap.parent, **quiet) as sender:
            datagrams = list(_received(listener, sender))
    return write_capture(folder / f"v{version}-{one_in}.pcap", ((1, udp_packet(data)) for data in datagrams))


def nfpcapd(pcap: Path, folder: Path) -> Path:
    (folder / "nfcapd").mkdir()
    _run(["nfpcapd", "-r", pcap, "-w", folder / "nfcapd"])
    return folder / "nfcapd"


def argus(pcap: Path, folder: Path) -> Path:
    _run(["argus", "-X", "-r", pcap, "-w", folder / "flows.argus"])
    options = (
        "-n -u -Z b -c , -L 0 -s stime dur proto saddr sport dir daddr dport state pkts bytes spkts sbytes"
    )
    (folder / "flows.binetflow").write_bytes(
        _run(["ra", "-X", "-r", folder / "flows.argus", *options.split()]).stdout
    )
    return folder / "flows.binetflow"


def sflow_agent(pcap: Path, folder: Path, one_in: int, seed: int = 0) -> Path:
    """Debian has no agent that reads a file, so this one draws the samples itself."""
    random = np.random.default_rng(seed)
    samples = []
    with open_stream(pcap) as stream:
        for data, frames in read_frames(stream, Reading()):
            for time, at, captured, length, link in frames[
                random.integers(one_in, size=len(frames)) == 0
            ].tolist():
                frame = (data[at : at + captured].tobytes(), length)
                datagram = sflow([frame], one_in, len(samples), 1 if link == LINK_ETHERNET else 11)
                samples.append((time / 1e6, udp_packet(datagram, 6343)))
    return write_capture(folder / f"sflow-{one_in}.pcap", samples)


SENSORS: dict[str, Callable[[Path, Path], Path]] = {
    "softflowd v5": partial(softflowd, version=5),
    "softflowd v9": partial(softflowd, version=9),
    "softflowd IPFIX": partial(softflowd, version=10),
    "nfpcapd": nfpcapd,
    "argus": argus,
}
