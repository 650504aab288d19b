import lzma
import subprocess
import sys

import numpy as np
import pytest

import firstseen
from firstseen.detection.builtin import builtin_model, builtin_model_path
from firstseen.flows.state import MALFORMED
from firstseen.openset.binding import SEPARATOR
from firstseen.simulation import demo
from firstseen.simulation.examples import examples, plan
from firstseen.simulation.reflections import SERVICES
from firstseen.simulation.scenarios import ATTACKS, HEALTHY, OTHER_FLOOD, simulate


@pytest.mark.parametrize("kind", [*HEALTHY, *ATTACKS])
def test_each_kind_gives_rows_of_its_own_label(kind):
    made = (found for planned in plan([kind], 40, seed=5) for found in examples(*planned))
    assert any((kind if kind in ATTACKS else "benign") in found.labels for found in made)


def test_equal_seeds_give_equal_scenarios():
    first, second, other = (simulate("web", "one-way", (seed,)).flows for seed in (1, 1, 2))
    assert first.tolist() == second.tolist() != other.tolist()


def test_the_built_in_model_knows_the_simulated_names_and_is_small():
    assert set(builtin_model().classes) == {"benign", "unknown", *ATTACKS} - {OTHER_FLOOD}
    assert not set(MALFORMED.values()) & set(ATTACKS)
    assert builtin_model_path().stat().st_size < 5_000_000


def test_no_rows_of_unnamed_floods_are_kept_to_conflict_with_a_lesson():
    model = builtin_model()
    assert {model.classes[label] for label in model.replay.labels} == set(model.classes) - {"unknown"}


def test_a_reflection_is_named_only_from_its_own_port():
    model = builtin_model()
    for name, service in SERVICES.items():
        taught = model.binding.taught[:, model.classes.index(f"{name}-amplification")]
        combinations = np.array(model.binding.combinations)[taught].tolist()
        assert [it.split(SEPARATOR)[1:] for it in combinations] == [["udp", "unanswered", str(service.port)]]


def test_the_built_in_model_has_never_seen_isakmp():
    reflectors = builtin_model().replay.rows.categories[:, -1]
    bound = [combination.split(SEPARATOR)[-1] for combination in builtin_model().binding.combinations]
    assert not np.isin([*reflectors, *bound], ["500", "4500"]).any()


def test_the_demo_capture_has_two_known_attacks_and_an_unknown_one():
    names = [incident.attack for incident in firstseen.scan(demo.demo_captures()[0])]
    assert names == ["syn-flood", "ntp-amplification", "unknown"]


def test_the_demo_captures_can_be_written_again(tmp_path, monkeypatch):
    paths = (tmp_path / "first.xz", tmp_path / "second.xz")
    monkeypatch.setattr(demo, "demo_captures", lambda: paths)
    demo.write_demo_captures()
    assert lzma.decompress(paths[1].read_bytes())[:4] == b"\xd4\xc3\xb2\xa1"
    assert [incident.attack for incident in firstseen.scan(paths[1])] == ["unknown"]


def test_a_scan_does_not_import_jax():
    script = "import sys, firstseen; firstseen.scan(sys.argv[1]); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, demo.demo_captures()[0]]).returncode == 0
