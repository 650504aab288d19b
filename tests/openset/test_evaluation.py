from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.metrics import average_precision_score

from firstseen.openset.evaluation import Evaluation, aupr, auroc, false_positive_rate_at, oscr, rejected_at

CLASSES = ["benign", "flood", "scan"]


def evaluate(labels, nearest, novelty):
    probabilities = (nearest[:, None] == np.array(CLASSES)).astype(float)
    verdict = np.where(novelty > 7, "unknown", nearest)
    verdicts = SimpleNamespace(verdict=verdict, nearest=nearest, novelty=novelty, probabilities=probabilities)
    return Evaluation.of(CLASSES, labels, verdicts)


def test_figures_agree_with_scikit_learn():
    generator = np.random.default_rng(0)
    labels, nearest = generator.choice([*CLASSES, "new"], 500), generator.choice(CLASSES, 500)
    novelty = generator.integers(0, 9, 500) + 2 * (labels == "new")
    evaluation, known = evaluate(labels, nearest, novelty), labels != "new"
    summary = evaluation.summary()
    macro = metrics.precision_recall_fscore_support(labels[known], nearest[known], average="macro")[:3]
    assert [summary[f"macro_{name}"] for name in ("precision", "recall", "f1")] == pytest.approx(macro)
    assert summary["accuracy"] == pytest.approx(metrics.accuracy_score(labels[known], nearest[known]))
    assert summary["auroc"] == pytest.approx(metrics.roc_auc_score(~known, novelty))
    assert summary["unknown_detection_rate"] == (novelty[~known] > 7).mean()
    assert summary["known_detection_rate"] == (novelty[known] <= 7).mean()
    attack = metrics.precision_recall_fscore_support(
        labels != "benign", evaluation.verdict != "benign", average="binary"
    )
    assert summary["attack_or_not"]["f1"] == pytest.approx(attack[2])
    assert summary["attack_or_not"]["fowlkes_mallows"] == pytest.approx((attack[0] * attack[1]) ** 0.5)
    assert evaluation.confusion()[2].sum() == 500


def test_figures_that_the_rows_do_not_define_are_none():
    benign = np.array(["benign"] * 3)
    summary = evaluate(benign, benign, np.zeros(3)).summary()
    assert summary["accuracy"] == 1
    assert summary["auroc"] is summary["unknown_detection_rate"] is summary["attack_or_not"]["f1"] is None
    assert auroc(np.array([True, False]), np.zeros(2)) == 0.5


def test_the_open_set_areas_agree_with_their_definitions():
    random = np.random.default_rng(0)
    known, correct = random.random(400) < 0.7, random.random(400) < 0.8
    novelty = np.round(random.normal(size=400) + ~known, 1)
    assert aupr(~known, novelty) == pytest.approx(average_precision_score(~known, novelty))
    thresholds = [-np.inf, *np.unique(novelty)]
    accepted = [
        [np.mean(novelty[~known] <= t), np.mean((correct & (novelty <= t))[known])] for t in thresholds
    ]
    assert oscr(known, correct, novelty) == pytest.approx(np.trapezoid(*np.transpose(accepted)[::-1]))
    needed = np.quantile(novelty[~known], 0.05, method="lower")
    assert false_positive_rate_at(0.95, ~known, novelty) == pytest.approx(np.mean(novelty[known] >= needed))


def test_a_matched_rate_holds_for_benign_rows_too_and_is_used_up_despite_ties():
    known, benign = np.arange(1100) < 1000, np.arange(1100) < 200
    rejected = rejected_at(0.05, np.where(known, benign, 2), known, benign)
    assert (rejected[benign].sum(), rejected[known].sum(), rejected[~known].sum()) == (10, 10, 100)
