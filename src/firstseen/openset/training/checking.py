"""Decides whether an update may become active."""

from collections import Counter

import numpy as np

from firstseen.openset.check import Check
from firstseen.openset.detector import Detector
from firstseen.openset.hierarchy import members
from firstseen.openset.training.parts import Lesson

LEAST_RECALL = 0.8
"""Of the lesson's rows, beyond those that the false-alarm budget may reject."""
MAX_LOSS = 0.01


def check_update(old: Detector, updated: Detector, held_out: Lesson) -> Check:
    """The lesson must be recognised, and no old class may lose more than one point of recall."""
    name = updated.classes[held_out.label]
    lesson = f"{name} (new rows)" if name in old.classes else name
    tests = {
        old.classes[c]: (old.classes[c], held_out.replay.rows[i]) for c, i in members(held_out.replay.labels)
    }
    tests[lesson] = name, held_out.new.rows
    before, after = (
        {key: float(np.mean(detector.judge(rows).verdict == truth)) for key, (truth, rows) in tests.items()}
        for detector in (old, updated)
    )
    worst = max(tests, key=lambda key: before[key] - after[key])
    if worst != lesson and before[worst] - after[worst] > MAX_LOSS + 1e-9:
        fall = f"from {before[worst]:.1%} to {after[worst]:.1%}"
        reason = f"{name} conflicts with {worst}, whose recall would fall {fall}"
        if worst == name:
            reason = (
                f"these rows are too unlike the {name} that the model knows, whose recall would fall {fall}: "
                "give them a name of their own"
            )
        return Check(False, reason, before, after)
    if after[lesson] < LEAST_RECALL * (1 - old.false_alarms):
        rivals = Counter(nearest for nearest in updated.judge(held_out.new.rows).nearest if nearest != name)
        cause = (
            f"it conflicts with {rivals.most_common(1)[0][0]}" if rivals else "they are too unlike each other"
        )
        reason = f"only {after[lesson]:.1%} of the held-out rows of {name} are recognised: {cause}"
        return Check(False, reason, before, after)
    reason = (
        f"{after[lesson]:.1%} of the held-out rows of {name} are recognised, and no class lost over a point"
    )
    return Check(True, reason, before, after)
