import socket
import subprocess

import pytest

import firstseen
from benchmarks import export_datagrams as exports
from benchmarks.speed import service_traffic as traffic
from firstseen.errors import InputError
from tests.watching import free_port


@pytest.fixture
def port():
    return free_port(socket.SOCK_DGRAM)


def test_softflowd_exporting_a_recording_gives_what_scan_gives(tool, tmp_path, start_watch, port):
    parts = traffic.ntp_flood("192.0.2.80", traffic.START + 2), traffic.visits("192.0.2.80")
    (tmp_path / "in.pcap").write_bytes(traffic.capture(*parts))
    watch = start_watch(f"udp://127.0.0.1:{port}")
    watch.until_noted("is watching")
    command = [
        tool("softflowd"),
        "-d",
        "-r",
        "in.pcap",
        "-n",
        f"127.0.0.1:{port}",
        "-v",
        "9",
        "-a",
        "-c",
        "none",
        "-p",
        "pid",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=60)
    health = watch.stop()
    (incident,), (scanned,) = watch.told("stale"), firstseen.scan(tmp_path / "in.pcap")
    assert (incident.attack, incident.target, incident.packets) == (
        scanned.attack,
        scanned.target,
        scanned.packets,
    )
    assert (incident.sensors, health.sensors[0].packets) == (["127.0.0.1"], sum(map(len, parts)))


def send(port, sender, *datagrams):
    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        exporter.bind((sender, 0))
        for datagram in datagrams:
            exporter.sendto(datagram, ("127.0.0.1", port))


def test_only_listed_exporters_are_heard_and_gaps_and_rubbish_are_counted(start_watch, port):
    watch = start_watch(f"udp://127.0.0.1:{port}", exporters=["127.0.0.2"])
    watch.until_noted("is watching")
    frames = [(exports.udp_packet(b"hello"), 33)]
    datagrams = [exports.sflow(frames, 100, sequence, protocol=11) for sequence in (1, 2, 9)]
    send(port, "127.0.0.3", *datagrams)
    send(port, "127.0.0.2", *datagrams, b"rubbish", b"")
    health = watch.stop()
    assert health.sources[0].dropped == {
        "datagrams from unlisted exporters": 3,
        "malformed export datagrams": 2,
    }
    assert [(sensor.packets, sensor.sequence_gaps) for sensor in health.sensors] == [(300, 1)]


def test_strangers_cannot_use_up_the_notes(start_watch, port):
    watch = start_watch(f"udp://127.0.0.1:{port}", exporters=["127.0.0.2"])
    watch.until_noted("is watching")
    for host in range(3, 120):
        send(port, f"127.0.0.{host}", b"hello")
    send(port, "127.0.0.2", exports.sflow([(exports.udp_packet(b"hello"), 33)], 0, 1, protocol=11))
    watch.until_noted("127.0.0.3 is not a listed exporter")
    watch.until_noted("stated no sampling rate")
    watch.stop()


def test_a_port_beyond_loopback_needs_exporters_and_one_in_use_is_named(start_watch, port):
    with pytest.raises(InputError, match="--exporter"):
        start_watch(f"udp://0.0.0.0:{port}").wait()
    with socket.socket(type=socket.SOCK_DGRAM) as taken, pytest.raises(InputError, match="already in use"):
        taken.bind(("127.0.0.1", port))
        start_watch(f"udp://127.0.0.1:{port}").wait()
