import numpy as np
import pytest

from firstseen.flows.meter import Meter
from firstseen.flows.schema import ACK, FIRST, ICMP, PSH, RST, SECOND, TCP, UDP
from firstseen.flows.state import State
from tests import traffic
from tests.captured import CONVERSATION, conversation, counts, pcap, read, segment, timed


def flows_of(folder, frames, whole_flows=True):
    return read(folder, pcap(frames, 101), whole_flows=whole_flows)[0]


def metered(packets, block, **options):
    meter = Meter(**options)
    batches = [
        batch for at in range(0, len(packets), block) for batch in meter.feed(packets[at : at + block])
    ]
    return np.concatenate([batch.flows for batch in (*batches, *meter.finish())])


def test_the_client_stays_the_client_when_its_syn_is_stored_late(tmp_path):
    frames = timed(conversation())
    flows = flows_of(tmp_path, [frames[1], frames[0], *frames[2:]])
    assert counts(flows) == CONVERSATION
    assert flows["end"] - flows["start"] == 70_000


def test_a_late_reset_joins_its_flow_and_a_fresh_syn_starts_another(tmp_path):
    frames = [*timed(conversation(), 100), (104, segment("R")), (105, segment("S"))]
    assert counts(flows_of(tmp_path, frames)) == [(40000, 80, 6, 340, 3, 620), (40000, 80, 1, 40, 0, 0)]


@pytest.mark.parametrize("whole_flows", [True, False])
def test_time_may_jump_either_way(tmp_path, whole_flows):
    starts = [0, 1_700_000_000, 1_600_000_000, 4_000_000_000, 5]
    flows = flows_of(
        tmp_path, [frame for start in starts for frame in timed(conversation(), start)], whole_flows
    )
    assert counts(flows) == 5 * CONVERSATION
    assert (flows["start"] // SECOND).tolist() == starts


def test_a_handshake_across_a_second_is_not_reported_as_half_open(tmp_path):
    frames = [*timed(conversation(), 100.95, every=0.05), (110, segment("A", port=1))]
    assert flows_of(tmp_path, frames, whole_flows=False)["state"].tolist() == [
        State.ESTABLISHED,
        State.STRAY_ACK,
    ]


def test_an_open_connection_is_reported_every_second(tmp_path):
    frames = [*timed(conversation()[:4], 100), (110.2, segment("A", port=1))]
    flows = flows_of(tmp_path, frames, whole_flows=False)
    assert (flows["start"][flows["state"] == State.HELD] // SECOND).tolist() == list(range(102, 110))


def test_neither_the_hash_seed_nor_the_block_size_changes_the_records():
    packets = traffic.together(traffic.visits(300, 5), traffic.syn_flood(3000, 5))
    first, second = (metered(packets, block, capacity=1024) for block in (997, 50_000))
    assert first.tolist() == second.tolist()


def test_a_full_table_loses_no_packet_and_keeps_its_conversations():
    held = traffic.held_connections(100, 6, every=1)
    flows = metered(
        traffic.together(held, flood := traffic.syn_flood(20_000, 4, start=1.5)), 10_000, capacity=4096
    )
    assert flows["src_packets"].sum() + flows["dst_packets"].sum() == len(held) + len(flood)
    assert np.sum(flows["marks"] & FIRST != 0) == 100 + len(flood)


@pytest.mark.parametrize("delay", [0.1, 5])
@pytest.mark.parametrize(("protocol", "ports"), [(ICMP, (8, 0)), (UDP, (40000, 53)), (UDP, (40000, 27015))])
def test_a_sampled_request_shows_who_the_client_is_though_a_reply_came_first(protocol, ports, delay):
    request = traffic.packets(1, 1, protocol, 100, start=10, src_port=ports[0], port=ports[1])
    later = [traffic.then(request, 0.01, 100), traffic.then(request, 0.02, 100, reply=True)]
    packets = traffic.together(traffic.then(request, -delay, 100, reply=True), request, *later)
    flows = np.concatenate([batch.flows for batch in traffic.batches(packets, sampling=100)])
    assert flows[["src_port", "dst_port", "src_packets"]][-1].tolist() == (*ports, 2)
    assert flows["dst_packets"].sum() + flows["src_packets"].sum() == 4


@pytest.mark.parametrize("delay", [0.1, 5])
@pytest.mark.parametrize(("flags", "target_port"), [(PSH | ACK, 443), (RST, 40000)])
def test_a_sampled_connection_is_toward_the_service_unless_it_is_refused(flags, target_port, delay):
    from_service = traffic.packets(1, 1, TCP, 1500, ACK, start=10, src_port=443, port=40000)
    packets = traffic.together(from_service, traffic.then(from_service, delay, 40, flags, reply=True))
    flows = np.concatenate([batch.flows for batch in traffic.batches(packets, sampling=100)])
    assert flows["dst_port"][-1] == target_port
    assert flows["state"][-1] in (State.ESTABLISHED, State.STRAY_ACK)
