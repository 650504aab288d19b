import json
from pathlib import Path

from firstseen.cluster import logs
from firstseen.cohorts.backlog import CAPACITY
from firstseen.flows.schema import SECOND
from firstseen.simulation.scene import EPOCH
from tests.clusters import rotate, rotate_log, scan_both_ways, zeek_rows
from tests.traffic import TARGET, found, syn_flood

OTHER = "198.51.100.7"


def test_rows_written_long_after_they_began(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logs, "PART_BYTES", 1 << 19)
    held = zeek_rows(syn_flood(200, 1, target=OTHER, senders=1), duration=290)
    archive = rotate_log(Path("zeek"), 30, zeek_rows(syn_flood(200, 200, start=20)) + held)
    with sorted(archive.iterdir())[3].open("a") as file:
        file.write("not\ta row\n")
    alone, _ = scan_both_ways(cluster, archive, verdicts=True)
    assert found(alone) == [("slow-http", OTHER), ("syn-flood", TARGET)]
    assert alone[0].sensors == ["zeek/conn.log"]


def test_more_rows_than_wait_in_one_process(cluster, tmp_path, monkeypatch):
    """Seconds close as the logs are read, and the held connections' rows come too late for theirs."""
    monkeypatch.setattr(logs, "PART_BYTES", 1 << 25)
    held = zeek_rows(syn_flood(200, 1, start=10, senders=1), duration=580)
    archive = rotate_log(tmp_path, 20, zeek_rows(syn_flood(100, 600)) + held)
    for path in archive.iterdir():
        lines = path.read_text().splitlines(keepends=True)
        path.write_text("".join(lines[:3] + [line * 28 if "S0" in line else line for line in lines[3:]]))
    alone, spread = scan_both_ways(cluster, archive)
    assert max(incident.packets for incident in alone) > 1.5 * CAPACITY
    assert [one.bystanders.tolist() for one in spread] == [one.bystanders.tolist() for one in alone]


def test_sensors_in_folders_and_in_rows(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "PART_BYTES", 1 << 18)
    rows = zeek_rows(syn_flood(200, 40))
    rotate_log(tmp_path / "b", 20, rows)
    rotate_log(tmp_path / "c", 20, rows)
    row = {"id.orig_h": "192.0.2.1", "id.orig_p": 5000, "id.resp_h": OTHER, "id.resp_p": 80, "proto": "tcp"}
    row |= {"ts": EPOCH / SECOND, "conn_state": "S0", "history": "S", "orig_pkts": 1, "orig_ip_bytes": 40}
    row |= {"resp_pkts": 0, "resp_ip_bytes": 0}
    names = ["early"] * 1000 + ["past the first block"]
    (tmp_path / "a.json").write_text("\n".join(json.dumps(row | {"_system_name": name}) for name in names))
    alone, _ = scan_both_ways(cluster, tmp_path, sampling=[f"{tmp_path}/c/conn.log=2"])
    flood = next(incident for incident in alone if incident.target == TARGET)
    assert flood.sensor_pps == {f"{tmp_path}/b/conn.log": 200, f"{tmp_path}/c/conn.log": 400}


def test_logs_beside_captures(cluster, tmp_path):
    flood = syn_flood(300, 60)
    alone, _ = scan_both_ways(cluster, rotate(rotate_log(tmp_path, 20, zeek_rows(flood)), 20, flood))
    assert [len(incident.sensors) for incident in alone] == [2]
