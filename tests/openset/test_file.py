import json
from dataclasses import replace

import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from firstseen.errors import InputError
from firstseen.openset import file
from firstseen.openset.custom import CustomGate
from tests.made_rows import BOUND, plain_detector


def rewritten(change):
    """A file with a valid checksum, after a change to its document."""
    data = file.to_bytes(plain_detector(BOUND))
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    document, arrays = json.loads(header["__metadata__"]["firstseen"]), safetensors.numpy.load(data)
    change(document)
    document["checksum"] = file._checksum(document["parts"], arrays)
    return safetensors.numpy.save(arrays, {"firstseen": json.dumps(document)})


def test_a_file_comes_back_the_same(tmp_path):
    detector = replace(plain_detector(BOUND), notes={"label_column": "étiquette", "part": None})
    file.save(detector, tmp_path / "model")
    loaded = file.load(tmp_path / "model")
    assert (loaded.schema, loaded.notes) == (BOUND, detector.notes)
    assert file.to_bytes(loaded) == file.to_bytes(detector)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


@settings(deadline=None, max_examples=60)
@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_cut_or_changed_file_is_refused(place, cut):
    data = bytearray(file.to_bytes(plain_detector(BOUND)))
    place = int(place**3 * len(data))
    data[place] ^= 0x40
    with pytest.raises(InputError, match="cannot use the model file"):
        file.from_bytes(data[:place] if cut else data)


def test_a_newer_format_asks_for_an_upgrade():
    with pytest.raises(InputError, match=r"format version is 2.*upgrade"):
        file.from_bytes(rewritten(lambda document: document.update(format=2)))


def test_a_part_outside_the_catalogue_is_not_looked_up():
    with pytest.raises(InputError, match=r"'pathlib:Path'.*lacks"):
        file.from_bytes(rewritten(lambda document: document["parts"][0]["value"].update(part="pathlib:Path")))


def test_a_field_of_a_later_release_asks_for_an_upgrade():
    with pytest.raises(InputError, match=r"'later'.*upgrade"):
        file.from_bytes(rewritten(lambda document: document["parts"][0]["value"]["fields"].update(later=1)))


def test_parts_that_do_not_fit_together_are_refused_at_once():
    with pytest.raises(InputError, match="damaged"):
        file.from_bytes(rewritten(lambda document: document["parts"][1].update(value=["benign"])))


def test_replay_rows_of_the_wrong_shape_are_refused():
    detector = plain_detector(BOUND)
    # One column would be broadcast over all the features, so judging alone does not show the fault.
    rows = replace(detector.replay.rows, numbers=detector.replay.rows.numbers[:, :1].copy())
    with pytest.raises(InputError, match="damaged"):
        file.from_bytes(file.to_bytes(replace(detector, replay=replace(detector.replay, rows=rows))))


def test_a_failed_save_keeps_the_old_file(tmp_path):
    class Holder:
        def __init__(self):
            self.handle = object()

    detector = plain_detector(BOUND)
    panel = replace(detector.panels[0], gates=(CustomGate(Holder(), 1),))
    (tmp_path / "model").write_text("old")
    with pytest.raises(InputError, match="must be arrays"):
        file.save(replace(detector, panels=(panel,)), tmp_path / "model")
    assert (tmp_path / "model").read_text() == "old"


def test_a_bad_path_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*absent"):
        file.load(tmp_path / "absent")
    with pytest.raises(InputError, match="cannot be written"):
        file.save(plain_detector(BOUND), tmp_path / "absent" / "model")
