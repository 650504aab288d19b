import numpy as np
import polars as pl
import pytest

from firstseen.errors import InputError
from firstseen.flows.schema import CARRIER, FIRST, FLOW, ICMP6, OPENED, SYN, TCP, FlowBatch
from firstseen.flows.state import State
from firstseen.sources.flow_table import to_frame, write_flows
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading
from tests.sources.reading_aids import COUNTS, ENDS, rows

SENSORS = ["=cmd()", "edge, first floor"]


@pytest.fixture
def flows():
    flows = np.zeros(2, FLOW)
    flows["start"], flows["end"], flows["age"] = 1_700_000_000_000_001, 1_700_000_002_500_000, 2.5
    flows["src_high"], flows["src_low"] = (0, 0x2001_0DB8 << 32), (0xFFFF_C000_0201, -1)
    flows["dst_high"], flows["dst_low"] = 0, (0xFFFF_C633_6407, 1)
    flows["protocol"], flows["src_port"], flows["dst_port"] = (TCP, ICMP6), (40000, 128), (80, 129)
    flows["src_packets"], flows["src_bytes"], flows["sampling"], flows["sensor"] = 2, 120, (100, 1), (0, 1)
    flows["src_flags"], flows["marks"] = (SYN, 0), (FIRST | OPENED, FIRST)
    flows["state"] = State.HALF_OPEN, State.ICMP
    return flows


def test_columns(flows):
    frame = to_frame(flows, SENSORS)
    assert frame.columns[:12] == ["start", "end", *ENDS, *COUNTS, "state"]
    assert rows(frame, *ENDS, *COUNTS, "state") == [
        ("192.0.2.1", 40000, "198.51.100.7", 80, "tcp", 200, 12_000, 0, 0, "half-open"),
        ("2001:db8::ffff:ffff:ffff:ffff", 128, "::1", 0, "icmp6", 2, 120, 0, 0, "icmp"),
    ]


def test_each_packet_counts_once(flows):
    flows["marks"][0], flows["src_packets"][1] = CARRIER, 0
    assert to_frame(flows, SENSORS).is_empty()


@pytest.mark.parametrize("name", ["flows.csv", "flows.parquet"])
def test_reads_back_as_it_was(flows, tmp_path, name):
    assert (
        write_flows([FlowBatch(flows[:1]), FlowBatch(flows[1:])], Reading(sensors=SENSORS), tmp_path / name)
        == 2
    )
    reading = Reading()
    [batch] = read_inputs([tmp_path / name], reading)
    assert (batch.flows.tolist(), reading.sensors) == (flows.tolist(), SENSORS)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_documented_columns_alone_keep_their_states(flows, tmp_path):
    to_frame(flows, SENSORS)[:, :12].write_csv(tmp_path / "flows.csv")
    [batch] = read_inputs([tmp_path / "flows.csv"], Reading())
    assert batch.flows["state"].tolist() == flows["state"].tolist()


def test_a_spreadsheet_sees_a_sensor_as_text(flows, tmp_path):
    write_flows([FlowBatch(flows)], Reading(sensors=SENSORS), tmp_path / "flows.csv")
    assert pl.read_csv(tmp_path / "flows.csv")["sensor"][0] == "'=cmd()"


def test_a_failed_run_leaves_the_old_file(flows, tmp_path):
    def batches():
        yield FlowBatch(flows)
        raise InputError("cut")

    (tmp_path / "flows.csv").write_text("old")
    with pytest.raises(InputError, match="cut"):
        write_flows(batches(), Reading(sensors=SENSORS), tmp_path / "flows.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="cannot be written"):
        write_flows([], Reading(), tmp_path / "missing" / "flows.csv")
