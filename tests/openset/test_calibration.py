import numpy as np
import pytest

from firstseen.openset.calibration import Calibration, Tail


@pytest.mark.parametrize(("count", "chance"), [(5000, 0.05), (5000, 0.001), (100, 0.01), (100, 0.002)])
def test_the_tail_keeps_its_promise_also_past_the_rows_seen(count, chance):
    random = np.random.default_rng(0)
    grid = np.linspace(0, 40, 8001)
    tails = [Tail.of(random.exponential(size=count)) for _ in range(300)]
    passed = [np.exp(-grid[np.argmax(tail.surprise(grid) > -np.log(chance))]) for tail in tails]
    assert np.mean(passed) == pytest.approx(chance, rel=0.3)


def test_a_score_that_every_row_shares_is_no_surprise_but_a_higher_one_is():
    usual, rounded, higher = Tail.of(np.ones(1000)).surprise(np.array([1, 1 + 1e-6, 1.5]))
    assert usual == 0
    assert rounded < 0.1
    assert higher > 20


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("apart", [False, True])
def test_the_budget_holds_for_benign_rows_that_score_higher_than_the_rest(apart, pooled):
    random, benign = np.random.default_rng(0), np.arange(40000) < 8000
    held_out, fresh = random.normal(size=(2, 3, 40000)) + benign
    calibration = Calibration.of(held_out, benign, benign & apart, [1, 0.5, 1], pooled)
    rejected = calibration.novelty(fresh, benign) > 2
    assert 0.007 < rejected[benign].mean() < 0.013
    assert rejected.mean() < 0.012


def test_two_uneasy_gates_outweigh_one_only_when_pooled():
    scores, nobody = np.random.default_rng(0).normal(size=(2, 5000)), np.zeros(5000, bool)
    for pooled in (False, True):
        calibration = Calibration.of(scores, nobody, nobody, [1, 1], pooled)
        both, one = calibration.novelty(np.array([[2, 2.2], [2, -1]]), nobody[:2])
        assert (both > one) == pooled


def test_a_lesson_eases_a_gate_but_never_tightens_it():
    scores, nobody = np.random.default_rng(0).normal(size=(1, 2000)), np.zeros(2000, bool)
    first = Calibration.of(scores, nobody, nobody, [1])
    tight, loose = (first.eased(scores[:, :200] + shift, 0.01, benign=False) for shift in (-3, 3))
    np.testing.assert_equal(tight.novelty(scores, nobody), first.novelty(scores, nobody))
    assert np.mean(loose.novelty(scores + 3, nobody) > 2) < 0.03
