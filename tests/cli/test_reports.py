"""Reports and lists of incidents, as an operator asks for them."""

import csv
import io
import lzma
import re
from ipaddress import ip_address
from pathlib import Path

import pytest

import firstseen as package
from firstseen.app.workspace import Workspace
from firstseen.flows.addresses import to_halves
from tests.cli.test_commands import CAPTURE, objects
from tests.workspaces import make_incident

SETTINGS = """
allow = ["198.18.7.0/24"]

[[networks]]
name = "shop"
prefixes = ["192.0.2.0/25", "203.0.113.0/28"]

[[networks]]
name = "clinic"
prefixes = ["192.0.2.64/28"]
"""


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "s.toml").write_text(SETTINGS)
    return tmp_path / "s.toml"


def text_of(path="r.html"):
    """All of the page but the style sheet and the scripts."""
    return re.sub(r"(?s)<(style|script)>.*?</\1>", "", Path(path).read_text())


def incident_with_flows(id, target, *pairs, **changes):
    incident = make_incident(id, target=target, sensor="/var/flows/edge.log", **changes)
    for flow, addresses in zip(incident.vectors[0].sample, pairs * 4, strict=False):
        for side, address in zip(("src", "dst"), addresses, strict=True):
            flow[f"{side}_high"], flow[f"{side}_low"] = to_halves(ip_address(address))
    return incident


@pytest.fixture
def recorded():
    outside = "198.51.100.1"
    incidents = [
        incident_with_flows(
            "0000000a", "192.0.2.10", (outside, "192.0.2.10"), ("192.0.2.66", "192.0.2.10"),
            network="shop", top_sources=[outside, "192.0.2.66"], reasons=["a flood", "sent by 192.0.2.66"],
        ),
        incident_with_flows(
            "0000000b", "192.0.2.65", (outside, "192.0.2.65"),
            network="clinic", severity="high", attack="=cmd|' /C calc'!A0",
        ),
        incident_with_flows(
            "0000000c", "192.0.2.0/24", (outside, "192.0.2.11"), (outside, "192.0.2.200"),
            at=100, packets=7_654_321, pps=98_700.0,
        ),
    ]  # fmt: skip
    with Workspace() as workspace:
        workspace.incidents.record(incidents)


@pytest.mark.parametrize("words", [["--network", "shop"], ["--target", "192.0.2.0/28"]])
def test_a_customers_report_holds_nothing_about_anyone_else(firstseen, recorded, settings, words):
    firstseen("incidents", *words, "--config", settings, "--report", "r.html")
    page = text_of()
    assert set(re.findall(r'id="incident-(\w+)', page)) == {"0000000a", "0000000c"}
    assert set(re.findall(r"192\.0\.2\.[\d/]+", page)) <= {"192.0.2.10", "192.0.2.11", "192.0.2.0/28"}
    assert all(part in page for part in ("198.51.100.1", "192.0.2.11", "Part of a wider attack", "a flood"))
    assert not any(part in page for part in ("clinic", "edge.log", "7,654,321", "98.7k", "nft", "198.18.7"))


def test_a_networks_report_leaves_out_those_nested_in_it_even_without_the_settings(firstseen, recorded):
    with Workspace() as workspace:
        workspace.incidents.record([make_incident("0000000d", target="192.0.2.0/25", network="shop", at=999)])
    firstseen("incidents", "--network", "shop", "--report", "r.html")
    assert ("0000000d" in text_of(), "192.0.2.65" in text_of()) == (True, False)


def test_the_report_of_one_incident_has_rules_only_when_asked(firstseen, recorded):
    for words, has_rules in (([], False), (["--rules"], True)):
        firstseen("incidents", "0000000a", "--report", "r.html", *words)
        assert (("nft" in text_of()), "192.0.2.65" in text_of()) == (has_rules, False)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--network", "shpo"], "network named 'shpo'"),
        (["--target", ""], "is empty"),
        (["0000000b", "--target", "192.0.2.10"], "is not at 192.0.2.10"),
    ],
)
def test_a_report_for_nobody_is_refused(firstseen, recorded, words, cause):
    assert cause in firstseen("incidents", *words, "--report", "r.html", status=2).err
    assert not Path("r.html").exists()


def test_incidents_are_filtered_and_written_as_csv_whose_text_stays_text(firstseen, recorded):
    def rows(*words):
        return list(csv.DictReader(io.StringIO(firstseen("incidents", "--format", "csv", *words).out)))

    assert [row["id"] for row in rows()] == ["0000000c", "0000000b", "0000000a"]
    assert [row["attack"] for row in rows("--severity", "high")] == ["'=cmd|' /C calc'!A0"]
    (row,) = rows("--network", "shop")
    assert (row["top_sources"], row["usual_pps"], row["open"]) == ("198.51.100.1; 192.0.2.66", "", "false")
    assert firstseen("incidents", "--format", "csv", "--open").out.startswith("id,start,")
    assert "network shop" in firstseen("incidents", "--network", "shop").out


def test_a_scan_for_one_target_shows_only_that_and_records_all(firstseen, settings):
    words = ("--target", "203.0.113.0/24", "--config", settings, "--report", "r.html", "--format", "json")
    (found,) = objects(firstseen("scan", CAPTURE, *words))
    others = {it["target"] for it in Workspace().incidents.each()} - {found["target"]}
    assert (len(others), found["network"]) == (2, "shop")
    assert not any(part in text_of() for part in (*others, CAPTURE.name, "nft", "Seen by"))
    (same,) = package.scan(CAPTURE, config=settings, target="203.0.113.0/24")
    assert same.summary() == found


def test_a_target_with_no_traffic_is_not_called_safe(firstseen):
    output = firstseen("scan", CAPTURE, "--target", "10.9.9.9", "--report", "r.html")
    assert "no traffic to or from 10.9.9.9" in output.err
    assert "No traffic of 10.9.9.9" in text_of()


def test_a_scans_report_has_the_rules_that_the_rules_command_prints(firstseen, settings):
    found = objects(firstseen("scan", CAPTURE, "--config", settings, "--report", "r.html", "--format=json"))
    rule = firstseen("rules", found[0]["id"], "--config", settings, "--format", "bpf").out.strip()
    assert "198.18.7.0/24" in rule
    assert rule in text_of().replace("&amp;", "&").replace("&gt;", ">").replace("&lt;", "<")


def test_the_report_of_a_cut_capture_says_what_was_read_and_warns(firstseen):
    Path("cut.pcap").write_bytes(lzma.decompress(CAPTURE.read_bytes())[:5001])
    firstseen("scan", "cut.pcap", "--report", "r.html")
    assert re.search(r'role="note">cut\.pcap.*What was scanned.*Packets read', text_of(), re.S)
    firstseen("scan", "cut.pcap", "--report", "r.html", "--target", "0.0.0.0/0")
    assert ("may be incomplete" in text_of(), "cut.pcap" in text_of()) == (True, False)
