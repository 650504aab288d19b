import numpy as np
import pytest

from firstseen.history.signature import Sample, find_signature
from firstseen.history.traits import TRAITS


def users(count, seed, **fixed):
    random = np.random.default_rng(seed)
    traits = {
        "state": 0, "sender": random.integers(65536, size=count),
        "src_port": random.integers(1024, 65536, count),
        "dst_port": 53, "flags": 0, "packet_size": random.integers(57, 118, count), "packet_rate": 1,
        "reply_percent": random.integers(100, 700, count),
    } | fixed  # fmt: skip
    columns = [np.broadcast_to(traits[name], count) for name in TRAITS]
    return Sample(np.column_stack(columns).astype(np.uint16), np.full(count, 1 / count))


def signature(surge, past):
    return find_signature(surge, past, 0.6, 0.05)


def test_more_of_the_same_users_have_no_signature():
    assert [seed for seed in range(300) if signature(users(32, seed), users(40, 1000 + seed))] == []


@pytest.mark.parametrize(
    ("fixed", "expected"),
    [
        ({"packet_size": 1428}, {"packet_size": [1428, 1428]}),
        ({"src_port": 123}, {"src_port": [123, 123]}),
        ({"sender": np.arange(64) % 3}, {"sender": [0, 1, 2]}),
    ],
)
def test_what_sets_a_flood_apart_is_found(fixed, expected):
    assert signature(users(64, 0, **fixed), users(40, 1)) == expected


def test_two_common_values_may_be_rare_together():
    past = users(40, 1, packet_size=np.repeat([76, 90], 20), reply_percent=np.repeat([600, 150], 20))
    assert set(signature(users(64, 0, packet_size=76, reply_percent=150), past)) == {
        "packet_size",
        "reply_percent",
    }


def test_a_trait_that_the_sensor_cannot_see_is_left_out():
    assert find_signature(users(64, 0, packet_size=1428), users(40, 1), 0.6, 0.05, ["packet_size"]) == {}
