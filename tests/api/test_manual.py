import re
from pathlib import Path


def test_the_examples_of_the_python_page_run(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert "syn-flood 192.0.2.80" in capsys.readouterr().out
