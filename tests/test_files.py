import stat

import pytest

from firstseen.errors import InputError
from firstseen.files import replacing


def test_a_private_file_stays_private_and_a_link_stays_a_link(tmp_path):
    (private := tmp_path / "private").touch(0o600)
    (link := tmp_path / "link").symlink_to(private)
    with replacing(link) as draft:
        draft.write_text("new")
    assert (private.read_text(), stat.S_IMODE(private.stat().st_mode), link.is_symlink()) == (
        "new",
        0o600,
        True,
    )


def test_a_full_disk_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "report").write_text("old")
    with pytest.raises(InputError, match="report: cannot be written: No space"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
