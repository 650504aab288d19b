import os
import shutil
from pathlib import Path

import pytest


def lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets, which the repository does not hold."""
    folder = Path(os.environ.get("FIRSTSEEN_DATA", Path(__file__).parents[2] / "shared" / "data"))
    return folder if folder.is_dir() else lacking("the public data sets (set FIRSTSEEN_DATA)")


@pytest.fixture(scope="session")
def tool():
    """Finds a system program by name."""
    return lambda name: shutil.which(name) or lacking(f"the program {name}")


@pytest.fixture(autouse=True)
def private_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRSTSEEN_WORKSPACE", str(tmp_path / "workspace"))
