"""Windows to rows. Totals give the size of a cohort and its sample gives the shape.

Addresses, TTLs and capture lengths are never features. What a sensor cannot see is NaN.
"""

import numpy as np

from firstseen.cohorts.schema import ANY_PORT, SAMPLE_FLOWS, SOURCE_PORT, window_seconds
from firstseen.cohorts.services import service_group
from firstseen.flows import schema as flow
from firstseen.flows.state import STATE_NAMES, State
from firstseen.rows import Rows, Schema

MIN_REFLECTORS = 8

TRAFFIC = Schema(
    "traffic",
    numeric=(
        "packets_per_second", "flows_per_second", "flows", "seconds", "sampling",
        "packet_size", "small_packet_size", "size_spread", "packets_per_flow", "flow_age",
        "senders", "sender_spread", "sender_network_spread", "target_spread",
        "source_port_spread", "port_spread", "low_source_port_share", "ephemeral_source_port_share",
        "low_port_share", "ephemeral_port_share",
        "repeat_percent", "extra_packet_percent",
        "answered_share", "closed_share", "data_share", "fragmented_share",
        "percent_of_target_packets", "percent_of_target_flows", "percent_of_target_handshakes",
        "target_data_percent", "target_syn_percent", "target_midstream_percent", "target_sent_percent",
    ),
    categorical=("protocol", "service", "state", "reflector"),
    hierarchy=("protocol", "service", "state"),
    binding=("protocol", "state", "reflector"),
)  # fmt: skip

_PROTOCOLS = {flow.TCP: "tcp", flow.UDP: "udp", flow.ICMP: "icmp", flow.ICMP6: "icmp"}


class _Sample:
    """Statistics over each row's flows, leaving the padding out."""

    def __init__(self, flows: np.ndarray) -> None:
        self.present = flows["sampling"] > 0
        self.size = self.present.sum(axis=1)

    def share(self, values: np.ndarray) -> np.ndarray:
        return (values.astype(bool) & self.present).sum(axis=1) / self.size

    def distinct(self, values: np.ndarray) -> np.ndarray:
        filled = np.sort(np.where(self.present, values, values[:, :1]), axis=1)
        return 1 + (np.diff(filled, axis=1) != 0).sum(axis=1)

    def spread(self, values: np.ndarray) -> np.ndarray:
        """0 if all flows share the value, 1 if none do."""
        return (self.distinct(values) - 1) / np.maximum(self.size - 1, 1)

    def quantiles(self, values: np.ndarray, *levels: float) -> list[np.ndarray]:
        ordered = np.sort(np.where(self.present, values, np.nan), axis=1)
        last = np.maximum(np.isfinite(ordered).sum(axis=1) - 1, 0)
        return [ordered[np.arange(len(last)), np.rint(level * last).astype(int)] for level in levels]


def _as_ipv4(sizes: np.ndarray, address_high: np.ndarray) -> np.ndarray:
    """Neither IPv6's longer header nor a sensor that reassembles fragments makes a new kind."""
    return np.clip(sizes - 20 * (address_high != 0), 20, 1500)


def _shape(flows: np.ndarray) -> dict[str, np.ndarray]:
    sample, marks = _Sample(flows), flows["marks"].copy()
    senders = flows["src_low"] ^ flows["src_high"] * 31
    networks = np.where(flows["src_high"] == 0, flows["src_low"] >> 8, flows["src_high"] >> 16)
    sizes = flows["src_bytes"] / np.where(flows["src_packets"] > 0, flows["src_packets"], np.nan)
    small, large = sample.quantiles(_as_ipv4(sizes, flows["dst_high"]), 0.1, 0.9)
    packets = np.minimum(flows["earlier_packets"].astype(float) + flows["src_packets"], 1000)
    per_flow = np.expm1(np.log1p(packets).sum(axis=1) / sample.size)
    no_flags, no_packets = (sample.share(marks & mark) > 0.5 for mark in (flow.NO_FLAGS, flow.NO_PACKETS))
    reassembled = (sizes > 1500) & (flows["protocol"] != flow.TCP)
    fragmented = sample.share((marks & flow.FRAGMENTED != 0) | reassembled)
    closed = sample.share((flows["src_flags"] | flows["dst_flags"]) & (flow.FIN | flow.RST))
    return {
        "sampling": flows["sampling"].max(axis=1),
        "small_packet_size": small,
        "size_spread": np.sqrt(1 - small / large),
        "packets_per_flow": per_flow,
        # Thinly sampled conversations are seen twice now and then, and forged packets never.
        "extra_packet_percent": np.clip(100 * per_flow - 100, 0, 100).round(2),
        "flow_age": np.minimum(sample.quantiles(flows["age"], 0.75)[0], 20),
        "senders": sample.distinct(senders),
        "sender_spread": sample.spread(senders),
        "sender_network_spread": sample.spread(networks),
        "target_spread": sample.spread(flows["dst_low"]),
        "source_port_spread": sample.spread(flows["src_port"]),
        "port_spread": sample.spread(flows["dst_port"]),
        "low_source_port_share": sample.share(flows["src_port"] < 1024),
        "ephemeral_source_port_share": sample.share(flows["src_port"] >= 32768),
        "low_port_share": sample.share(flows["dst_port"] < 1024),
        "ephemeral_port_share": sample.share(flows["dst_port"] >= 32768),
        "answered_share": sample.share(marks & flow.ANSWERED),
        "closed_share": np.where(no_flags & (flows["protocol"][:, 0] == flow.TCP), np.nan, closed),
        "data_share": sample.share(marks & flow.SRC_DATA),
        "fragmented_share": np.where(no_packets & (fragmented == 0), np.nan, fragmented),
    }


def _size(windows: np.ndarray) -> dict[str, np.ndarray]:
    seconds = window_seconds(windows)
    packets, reports = windows["packets"], windows["target_flow_seconds"]
    received = np.maximum(windows["target_packets"], 1)
    opens = np.isin(windows["state"], (State.HALF_OPEN, State.EMPTY, State.HELD))
    handshakes = 100 * windows["flow_seconds"] / np.maximum(windows["target_opened"], 1)
    return {
        "packets_per_second": packets / seconds,
        "flows_per_second": windows["flows"] / seconds,
        "flows": windows["flows"],
        "seconds": seconds,
        "packet_size": _as_ipv4(
            windows["bytes"] / np.where(packets > 0, packets, np.nan), windows["target_high"]
        ),
        # The model takes logarithms, and in percent a rare thing stays apart from an absent one.
        "repeat_percent": 100 - 100 * windows["new_flows"] / windows["flow_seconds"],
        "percent_of_target_packets": 100 * packets / received,
        "percent_of_target_flows": 100 * windows["flow_seconds"] / reports,
        "percent_of_target_handshakes": np.where(opens, np.minimum(handshakes, 100), np.nan),
        "target_data_percent": 100 * windows["target_with_data"] / reports,
        "target_syn_percent": 100 * windows["target_opened"] / reports,
        "target_midstream_percent": 100 - 100 * windows["target_opened"] / reports,
        "target_sent_percent": 100 * windows["target_sent"] / (windows["target_sent"] + received),
    }


def _categories(windows: np.ndarray, ports: np.ndarray) -> np.ndarray:
    kinds, inverse = np.unique(
        np.column_stack([windows["protocol"], ports, windows["state"]]), axis=0, return_inverse=True
    )
    names = [
        (
            _PROTOCOLS.get(protocol, str(protocol)),
            service_group(protocol, port),
            STATE_NAMES[state],
            str(port - SOURCE_PORT) if port >= SOURCE_PORT else "none",
        )
        for protocol, port, state in kinds.tolist()
    ]
    return np.array(names, str).reshape(-1, 4)[inverse]


def reads_traffic(schema: Schema) -> bool:
    """Features are only ever appended, so the model of an earlier release reads the first of them."""
    return schema.name == TRAFFIC.name and schema.numeric == TRAFFIC.numeric[: len(schema.numeric)]


def to_rows(windows: np.ndarray, samples: np.ndarray, schema: Schema = TRAFFIC) -> Rows:
    """`samples` holds SAMPLE_FLOWS flow records for each window, padded with zeroed ones."""
    values = _shape(samples.reshape(-1, SAMPLE_FLOWS)) | _size(windows)
    # A few senders with one source port are one tool, not reflectors.
    one_tool = (windows["port"] >= SOURCE_PORT) & (values["senders"] < MIN_REFLECTORS)
    ports = np.where(one_tool, ANY_PORT, windows["port"])
    # A reflector's port is a category. Its range must not make a new service look like clients.
    for name in ("low_source_port_share", "ephemeral_source_port_share"):
        values[name] = np.where(ports >= SOURCE_PORT, np.nan, values[name])
    numbers = np.column_stack([values[name] for name in schema.numeric]).astype(np.float32)
    return Rows(schema, numbers, _categories(windows, ports))
