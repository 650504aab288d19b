import re

import pytest

from firstseen.errors import InputError
from firstseen.outputs import report
from tests.workspaces import make_incident


def test_all_are_listed_and_the_most_severe_get_a_page(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_PAGES", 2)
    levels = ("low", "high", "medium")
    report.write_report(tmp_path / "r.html", [make_incident(level, severity=level) for level in levels])
    page = (tmp_path / "r.html").read_text()
    assert re.findall(r'id="row-(\w+)', page) == ["high", "medium", "low"]
    assert re.findall(r'id="incident-(\w+)', page) == ["high", "medium"]


def test_no_incidents_is_a_report_too(tmp_path):
    report.write_report(tmp_path / "r.html", [])
    assert "No incidents" in (tmp_path / "r.html").read_text()
    with pytest.raises(InputError, match="cannot be written"):
        report.write_report(tmp_path / "missing" / "r.html", [])
