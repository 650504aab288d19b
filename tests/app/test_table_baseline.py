from collections import Counter

import pytest

from firstseen.app.table_baseline import learn_table_baseline
from firstseen.errors import InputError
from tests.samples import table


def verdicts(workspace, path):
    return Counter(workspace.scan(path, record=False)["verdict"]).most_common(1)[0][0]


def unlabelled(path):
    path.write_text(path.read_text().replace("drip", ""))
    return path


def test_a_baseline_is_a_new_version_that_leaves_out_labelled_attacks(workspace, table_model, tmp_path):
    workspace.models.add(table_model, "trained")
    learned = learn_table_baseline(workspace, [unlabelled(table(tmp_path / "a.csv", 1, drip=300, bulk=40))])
    assert (learned.version.number, learned.rows, learned.left_out) == (2, 300, {"bulk": 40})
    for kind, verdict in {"drip": "benign", "bulk": "unknown", "flood": "flood"}.items():
        assert verdicts(workspace, table(tmp_path / "b.csv", 2, **{kind: 50})) == verdict


def test_too_few_rows_change_nothing(workspace, table_model, tmp_path):
    version = workspace.models.add(table_model, "trained")
    with pytest.raises(InputError, match="at least 100"):
        learn_table_baseline(workspace, [table(tmp_path / "a.csv", 1, normal=50)])
    assert workspace.models.active_version(version.schema).number == version.number
