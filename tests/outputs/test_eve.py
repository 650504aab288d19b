import json
from dataclasses import replace
from datetime import datetime
from ipaddress import ip_address

import firstseen
from benchmarks.speed import service_traffic as traffic
from firstseen.outputs.eve import eve_event
from tests.workspaces import make_incident


def test_an_incident_is_an_alert_as_suricata_writes_it(tmp_path):
    (tmp_path / "flood").write_bytes(traffic.capture(traffic.ntp_flood("192.0.2.80")))
    (incident,) = firstseen.scan(tmp_path / "flood")
    event = json.loads(json.dumps(eve_event(incident)))
    assert datetime.strptime(event["timestamp"], "%Y-%m-%dT%H:%M:%S.%f%z") == incident.start
    assert event["timestamp"].endswith("+0000")
    assert [event[name] for name in ("event_type", "dest_ip", "src_port", "proto")] == [
        "alert",
        "192.0.2.80",
        123,
        "UDP",
    ]
    assert ip_address(event["src_ip"]).version == 4
    assert event["alert"]["signature"] == "FIRSTSEEN ntp-amplification"
    assert event["alert"]["metadata"]["incident"] == [incident.id]
    assert event["flow"]["pkts_toserver"] == 3600


def test_severity_1_is_the_worst_and_a_kind_keeps_its_signature():
    alerts = [eve_event(make_incident(severity=level))["alert"] for level in ("high", "medium", "low")]
    assert [alert["severity"] for alert in alerts] == [1, 2, 3]
    assert len({alert["signature_id"] for alert in alerts}) == 1
    assert eve_event(make_incident(attack="other"))["alert"]["signature_id"] != alerts[0]["signature_id"]


def test_icmp_has_a_type_and_no_ports_and_a_prefix_is_no_address():
    incident = make_incident(protocol="icmp6", target="2001:db8::/64")
    incident.vectors[0].sample[["protocol", "src_port", "dst_port"]] = (58, 128, 129)
    event = eve_event(incident)
    assert (event["proto"], event["icmp_type"], event["icmp_code"], event["ip_v"]) == ("IPv6-ICMP", 128, 0, 6)
    assert "dest_port" not in event
    assert eve_event(replace(incident, vectors=[]))["dest_ip"] == "2001:db8::"
