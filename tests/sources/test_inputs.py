from pathlib import Path

import pytest

from firstseen.errors import InputError
from firstseen.sources.inputs import list_files


def test_a_folder_is_walked_through_links_but_not_hidden_files_or_loops(tmp_path):
    for name in ("logs/old/conn.log", "logs/.cache/conn.log", "spool/conn.log"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    (tmp_path / "logs/current").symlink_to(tmp_path / "spool")
    (tmp_path / "logs/old/loop").symlink_to(tmp_path / "logs")
    assert list_files([tmp_path / "logs"]) == [
        tmp_path / f"logs/{day}/conn.log" for day in ("current", "old")
    ]


def test_a_subfolder_that_cannot_be_read_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "closed").mkdir()
    (tmp_path / "conn.log").touch()
    listing = Path.iterdir

    def refusing(folder):  # Permissions do not stop root.
        if folder.name == "closed":
            raise PermissionError(13, "Permission denied", str(folder))
        return listing(folder)

    monkeypatch.setattr(Path, "iterdir", refusing)
    with pytest.raises(InputError, match="closed: cannot be read: Permission denied"):
        list_files([tmp_path])
