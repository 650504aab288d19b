import numpy as np
import pytest

from firstseen.workspace.candidates import Candidate
from firstseen.workspace.database import NotFoundError


def store(workspace, *groups):
    found = [
        (
            Candidate("", "mine", len(keys), "rows", "odd", "benign", "odd", None, None),
            np.array(keys, np.uint64),
        )
        for keys in groups
    ]
    workspace.candidates.replace("mine", found)
    return {candidate.size: candidate.id for candidate in workspace.candidates.list()}


def test_ids_last_through_growth_splits_and_absence(workspace):
    before = store(workspace, range(100, 140), range(200, 250))
    grown = store(workspace, range(0, 140), range(205, 300))
    assert (grown[140], grown[95]) == (before[40], before[50])
    split = store(workspace, range(0, 30), range(30, 140))
    assert split[110] == before[40]
    assert split[30] not in before.values()
    with pytest.raises(NotFoundError, match="no longer"):
        workspace.candidates.get(before[50])
    assert store(workspace, range(205, 300)) == {95: before[50]}


def test_a_dismissed_candidate_returns_when_it_has_doubled(workspace):
    id = store(workspace, range(40))[40]
    workspace.candidates.dismiss(id)
    assert workspace.candidates.list() == []
    assert [it.id for it in workspace.candidates.dismissed()] == [id]
    workspace.candidates.restore(id)
    assert ([it.id for it in workspace.candidates.list()], workspace.candidates.dismissed()) == ([id], [])
    workspace.candidates.dismiss(id)
    assert store(workspace, range(79)) == {}
    assert store(workspace, range(80)) == {80: id}
