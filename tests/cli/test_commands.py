import csv
import json
import shutil

import pytest

from firstseen.app.workspace import Workspace
from firstseen.cli.commands import COMMANDS, make_app
from firstseen.simulation.demo import demo_captures
from tests import samples
from tests.workspaces import make_incident

CAPTURE = demo_captures()[0]
INCIDENT_FIELDS = (
    "id attack target protocol start end flows packets bytes peak_pps peak_bps sources top_sources"
)
INCIDENT_FIELDS += " top_ports sensors direction severity reasons filter"


def objects(output):
    return [json.loads(line) for line in output.out.splitlines()]


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_demo_tells_the_whole_story_and_leaves_nothing(firstseen, tmp_path):
    steps = firstseen("demo").out.split("$ firstseen ")[1:]
    name = steps[2].split()[3]
    assert [step.split()[0] for step in steps] == ["scan", "discover", "learn", "scan"]
    assert all(word in steps[0] for word in ("syn-flood", "ntp-amplification", "unknown"))
    assert name in steps[3]
    assert "unknown" not in steps[3]
    assert list(tmp_path.iterdir()) == []


def test_scan_prints_all_and_stores_once(firstseen, tmp_path):
    first, second = (firstseen("scan", CAPTURE, "--format", "json") for _ in range(2))
    found = objects(first)
    assert len(found) == 3
    assert objects(second) == found
    assert set(found[0]) >= set(INCIDENT_FIELDS.split())
    assert str(tmp_path / "workspace") in first.err
    assert "version 0" in first.err
    assert first.err.splitlines()[-1].startswith("Read ")
    stored = objects(firstseen("incidents", "--format", "json"))
    assert stored == [incident | {"benign": False} for incident in reversed(found)]
    assert found[0]["filter"] in firstseen("incidents", found[0]["id"].upper()).out
    assert len(objects(firstseen("incidents", "--target", found[0]["target"], "--format=json"))) == 1
    events = objects(firstseen("incidents", "--format", "eve"))
    assert events[::-1] == objects(firstseen("scan", CAPTURE, "--format", "eve"))


def test_scan_writes_its_files_and_can_leave_no_workspace(firstseen, tmp_path):
    firstseen("scan", CAPTURE, "--no-record", "--verdicts", "v.csv", "--report", "r.html")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.html", "v.csv"]
    assert {"syn-flood", "unknown"} <= {row["verdict"] for row in rows_of(tmp_path / "v.csv")}
    assert "ntp-amplification" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("option", ["--verdicts", "--report"])
def test_a_full_disk_hides_no_attack(firstseen, option):
    output = firstseen("scan", CAPTURE, option, "/dev/full", status=2)
    assert ("syn-flood" in output.out, "No space left" in output.err) == (True, True)
    assert Workspace().incidents.count() == 3


def test_exceptions_and_models(firstseen):
    firstseen("scan", CAPTURE)
    [candidate] = objects(firstseen("discover", "--format", "json"))
    assert set(candidate) >= {"id", "schema", "size", "description", "nearest", "first_seen", "last_seen"}
    firstseen("learn", candidate["id"], "--benign")
    [exception] = objects(firstseen("exceptions", "--format", "json"))
    assert exception["id"] in firstseen("exceptions", "list").out
    assert "unknown" not in firstseen("scan", CAPTURE).out
    firstseen("exceptions", "remove", exception["id"])
    assert "unknown" in firstseen("scan", CAPTURE).out
    assert "syn-flood" in firstseen("baseline", CAPTURE).out

    firstseen("models", "export", "model")
    firstseen("--workspace", "other", "models", "import", "model")
    assert "imported from model" in firstseen("models", "show", "--workspace", "other").out
    firstseen("models", "use", 0, "--workspace", "other")
    listed = objects(firstseen("models", "--format", "json", "--workspace", "other"))
    assert [(it["version"], it["parent"], it["active"]) for it in listed] == [(0, None, True), (1, 0, False)]


def test_the_loop_on_a_table(firstseen, tmp_path):
    with Workspace() as workspace:
        workspace.models.add(samples.table_model(tmp_path), "trained")
    new = samples.table(tmp_path / "new.csv", 1, drip=100, flood=5)
    assert objects(firstseen("scan", new, "--format", "json"))[0]["verdict"] == "unknown"
    candidate = objects(firstseen("discover", "--format", "json", "--members", "m.csv"))[0]
    assert rows_of(tmp_path / "m.csv")[0] == {"candidate": candidate["id"], "input": str(new), "row": "0"}
    assert "=[red]drip" in firstseen("learn", candidate["id"], "--name", "=[red]drip").out
    firstseen("scan", new, "--verdicts", "v.csv")
    nearest = [row["nearest"] for row in rows_of(tmp_path / "v.csv")]
    assert nearest == ["'=[red]drip"] * 100 + ["flood"] * 5


@pytest.mark.parametrize("width", [40, 80, 200])
def test_nothing_is_cut_and_names_stay_text(firstseen, monkeypatch, width):
    from firstseen.outputs.terminal import out

    monkeypatch.setattr(out, "_width", width)
    target = "2001:db8:1234:5678:9abc:def0:1234:5678"
    with Workspace() as workspace:
        workspace.incidents.record([make_incident(target=target, attack="[bold]\x1b[2Jlong-" + "n" * 40)])
    for words in ["incidents"], ["incidents", "0000000a"]:
        text = firstseen(*words).out
        assert all(part in text for part in ("0000000a", target, "[bold]\\x1b[2Jlong-" + "n" * 40))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("scan missing", "No such file"),
        ("scan empty", "is empty"),
        ("scan noise", "not a capture"),
        ("scan prose", "not a capture"),
        ("scan folder", "holds no files"),
        ("scan", "INPUT"),
        ("sacn capture", "sacn"),
        ("scan capture --own mine", "not an address"),
        ("scan capture --since 2024-02-01 --until 2024-01-01", "range is empty"),
        ("scan capture --model noise", "not a firstseen model"),
        ("scan capture --verdicts capture", "overwritten"),
        ("scan capture --verdicts nowhere/v.csv", "cannot be written"),
        ("scan capture --workspace noise", "not a folder"),
        ("scan capture --worksace=postgresql://me:secret@/db", "worksace"),
        ("flows capture -o capture", "overwritten"),
        ("flows . -o capture", "overwritten"),
        ("models export capture", "overwritten"),
        ("models export workspace/workspace.sqlite", "overwritten"),
        ("discover --members capture", "overwritten"),
        ("scan capture --model noise --report noise", "overwritten"),
        ("scan capture --verdicts out --report ./out", "two outputs"),
        ("baseline empty", "is empty"),
        ("incidents nothing", "no incident"),
        ("incidents --target mine", "not an address"),
        ("discover --schema nsl-kdd", "firstseen train"),
        ("learn nothing --name new", "no candidate or incident"),
        ("learn nothing --name new --benign", "either"),
        ("exceptions remove nothing", "no exception"),
        ("models use 7", "no model version"),
        ("models use", "VERSION"),
        ("models import noise", "not a firstseen model"),
        ("models rebuild", "nothing to rebuild"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(firstseen, tmp_path, words, cause):
    shutil.copy(CAPTURE, tmp_path / "capture")
    (tmp_path / "empty").touch()
    (tmp_path / "prose").write_text("Dear reader, hello.\nThis is text, and no table.\n")
    (tmp_path / "folder").mkdir()
    (tmp_path / "noise").write_bytes(bytes(range(256)) * 9)
    output = firstseen(*words.split(), status=2)
    [line] = [line for line in output.err.splitlines() if not line.startswith("Workspace ")]
    assert cause in line
    assert "secret" not in line
    assert output.out == ""
    assert (tmp_path / "capture").read_bytes() == CAPTURE.read_bytes()


@pytest.mark.parametrize("command", [name for group in COMMANDS.values() for name in group])
def test_each_help_has_an_example(firstseen, command):
    _, _, example = " ".join(firstseen(command, "--help").out.split()).partition("Example")
    assert f"firstseen {command}" in example


def test_version_and_completion(firstseen):
    assert firstseen("--version").out[0].isdigit()
    assert "--no-record" in make_app().generate_completion(shell="bash")
