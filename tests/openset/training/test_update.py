import json
from dataclasses import asdict, replace

import numpy as np
import pytest

from firstseen.errors import InputError
from firstseen.openset.file import to_bytes
from firstseen.openset.methods.mlp.distillation import Distillation
from firstseen.openset.training.train import train
from firstseen.openset.training.update import fine_tune, learn
from firstseen.rows import BENIGN, UNKNOWN, Rows
from tests.made_rows import BOUND, PLAIN, known, made, plain_detector, share, small


def reflection(port, seed=0):
    return made("dns-amplification", 100, seed, BOUND, reflector=port)


def test_a_new_port_is_a_new_class_and_yet_another_stays_unknown():
    detector = plain_detector(BOUND)
    before = detector.judge(reflection("4500"))
    assert set(before.verdict) == {UNKNOWN}
    assert set(before.nearest) == {"dns-amplification"}
    updated, check = learn(detector, reflection("4500"), "ike-amplification")
    assert check.passed
    assert share(updated, reflection("4500", 1), "ike-amplification") > 0.9
    assert share(updated, reflection("3702", 1), UNKNOWN) == 1
    np.testing.assert_equal(
        updated.judge(reflection("53", 1)).verdict, detector.judge(reflection("53", 1)).verdict
    )
    assert share(updated, made("lookups", 100, 1, BOUND, reflector="4500"), BENIGN) > 0.95


def test_a_class_on_a_state_never_seen():
    updated, check = learn(plain_detector(BOUND), made("slow", 100, 0, BOUND, state="held"), "slow")
    assert check.passed
    assert share(updated, made("slow", 100, 1, BOUND, state="held"), "slow") > 0.9
    assert share(updated, made("slow", 100, 1, BOUND, state="other"), UNKNOWN) == 1


def test_repeated_lessons_leave_old_verdicts_and_the_old_model_alone():
    first = detector = plain_detector()
    saved = to_bytes(first)
    for name, rows in ("slow", made("slow", 30)), ("jumbo", made("jumbo", 100)):
        detector, check = learn(detector, rows, name)
        assert check.passed, check
    fresh = known(500, seed=1)[0]
    assert np.mean(detector.judge(fresh).verdict == first.judge(fresh).verdict) > 0.998
    assert share(detector, made("slow", 200, seed=1), "slow") > 0.85
    assert to_bytes(first) == saved


@pytest.mark.parametrize("name", [BENIGN, "syn-flood"])
def test_an_old_class_gains_a_variant_and_nothing_else(name):
    updated, check = learn(plain_detector(), made("slow", 100), name)
    assert check.passed
    assert updated.classes == plain_detector().classes
    assert check.before[f"{name} (new rows)"] == 0
    assert share(updated, made("slow", 100, seed=1), name) > 0.9
    assert share(updated, made("jumbo", 100), UNKNOWN) == 1


def test_rows_of_an_old_class_under_a_new_name_fail_the_check():
    _, check = learn(plain_detector(), made("syn-flood", 200, seed=5), "twin")
    assert not check.passed
    assert "conflicts with syn-flood" in check.reason
    assert json.loads(json.dumps(asdict(check)))["before"]["syn-flood"] > 0.9


def test_identical_rows_can_be_learned():
    rows = Rows.concatenate([made("slow", 1)] * 40)
    updated, check = learn(plain_detector(), rows, "slow")
    assert check.passed
    assert updated.has_seen(rows).all()


def test_too_few_rows_fail_and_a_reserved_name_is_refused():
    same, check = learn(plain_detector(), made("slow", 3), "slow")
    assert same is plain_detector()
    assert (check.passed, check.reason) == (False, "3 rows are too few to learn slow from")
    with pytest.raises(InputError, match="cannot be the name"):
        learn(plain_detector(), made("slow", 50), UNKNOWN)


def test_fine_tuning_forgets():
    _, check = fine_tune(plain_detector(), made("slow", 100), "slow")
    assert not check.passed
    assert check.after[BENIGN] < 0.6


def test_the_schedule_is_the_papers():
    update = Distillation(replay_weight=3.0, distil_weight=6.0, temperature=2.0, temperature_rise=0.5)
    np.testing.assert_allclose(update.schedule(np.array([0, 2])), [[0, 6, 2], [3, 2, 3]])
    np.testing.assert_allclose(replace(update, scheduled=False).schedule(np.array([2])), [[3, 6, 2]])


def test_an_inactive_input_counts_for_nothing_until_a_lesson_activates_it():
    rows, labels = known(400)
    rows.numbers[:, 3] = np.random.default_rng(0).uniform(1, 3, len(rows))
    recipe = replace(PLAIN, classifier=PLAIN.classifier | {"active_share": 0.5})
    detector = train(rows, labels, recipe)
    old, aged = rows[:100], rows[np.arange(100)]
    aged.numbers[:, 3] *= 50
    assert not detector.classifier.active[3]
    np.testing.assert_equal(detector.judge(aged).probabilities, detector.judge(old).probabilities)
    updated, check = learn(detector, aged, "aged", update={"part": "distillation", "activated_inputs": 1})
    assert check.passed
    assert np.flatnonzero(updated.classifier.active != detector.classifier.active).tolist() == [3]


def test_added_trees_do_not_move_the_scores_of_old_rows():
    detector, fresh = train(*known(200), small("default")), known(500, seed=1)[0]
    updated, check = learn(detector, made("web", 200, faster=4000), "fast")
    assert check.passed
    np.testing.assert_allclose(updated.judge(fresh).novelty, detector.judge(fresh).novelty, atol=1e-3)
