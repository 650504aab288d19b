"""The quick limits, from both sides. `python -m benchmarks.faults.limits` tries the slow ones too."""

from pathlib import Path

import pytest

from benchmarks.faults.limit_probes import LIMITS


@pytest.mark.parametrize("limit", [limit for limit in LIMITS if not limit.slow], ids=lambda limit: limit.name)
def test_it_holds_as_stated(limit, tmp_path_factory):
    assert limit.holds(limit.within, tmp_path_factory.mktemp("within"))
    assert not limit.holds(limit.past, tmp_path_factory.mktemp("past"))


def test_the_manual_lists_the_limits_that_are_tried():
    sizes = (Path(__file__).parents[1] / "docs" / "limits.md").read_text().partition("## Sizes")[2]
    listed = {
        line.split(" | ")[0][2:]
        for line in sizes.partition("## Other bounds")[0].splitlines()
        if " | " in line
    }
    assert listed - {"What"} == {limit.name for limit in LIMITS}
