import json
from ipaddress import ip_address

import numpy as np
import pytest

from firstseen.flows.addresses import to_halves
from firstseen.flows.community_id import community_id
from firstseen.flows.schema import FLOW
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(
    ("protocol", "ends", "expected"),
    [
        (6, [("128.232.110.120", 34855), ("66.35.250.204", 80)], "1:LQU9qZlK+B5F3KDmev6m5PMibrg="),
        (17, [("192.168.1.52", 54585), ("8.8.8.8", 53)], "1:d/FP5EW3wiY1vCndhwleRRKHowQ="),
        (1, [("192.168.0.89", 8), ("192.168.0.1", 0)], "1:X0snYXpgwiv9TZtqg64sgzUn6Dk="),
        (46, [("10.1.12.1", 0), ("10.1.12.2", 0)], "1:KHlLkgoJW7ifUTyTSgyVfkFHzKw="),
    ],
)
def test_the_vectors_of_the_specification_in_both_directions(protocol, ends, expected, step):
    flow = np.zeros(1, FLOW)[0]
    flow["protocol"] = protocol
    for side, (address, port) in zip(("src", "dst"), ends[::step], strict=True):
        flow[f"{side}_high"], flow[f"{side}_low"] = to_halves(ip_address(address))
        flow[f"{side}_port"] = port
    assert community_id(flow) == expected


def test_agrees_with_the_reference_on_its_capture(shared):
    folder = shared / "captures/formats/community-id"
    expected = {row["communityid"] for row in json.loads((folder / "baseline_deflt.json").read_text())}
    batches = read_inputs([folder / "combined.pcap.gz"], Reading())
    assert {community_id(flow) for batch in batches for flow in batch.flows} == expected
