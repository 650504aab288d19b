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
COLLECTOR_PORTS = (162, 514, 1514, 2003, 2055, 2056, 4739, 5140, 5514, 6343, 8125, 9995, 9996, 12201, 25826)
"""Where UDP goes unanswered by design: SNMP traps, syslog, Graphite, flow export, StatsD, GELF, collectd."""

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
        "sensor_sees_replies", "packets_per_flow_second", "young_flow_age",
        "syn_share", "ack_share", "reset_share", "fin_share", "urgent_share",
        "https_port_share", "collector_port_share", "even_port_share",
        "target_served_percent", "target_new_percent", "commonest_size_share", "reply_percent",
    ),
    categorical=("protocol", "service", "state", "reflector"),
    hierarchy=("protocol", "service", "state"),
    binding=("protocol", "state", "reflector"),
)  # fmt: skip

_PROTOCOLS = {flow.TCP: "tcp", flow.UDP: "udp", flow.ICMP: "icmp", flow.ICMP6: "icmp"}
_FLAGS = {"syn": flow.SYN, "ack": flow.ACK, "reset": flow.RST, "fin": flow.FIN, "urgent": 32}
_HIDDEN_BY_MARK = {
    flow.NO_FLAGS: [f"{name}_share" for name in (*_FLAGS, "closed")],
    flow.NO_PORTS: [name for name in TRAFFIC.numeric if "port_" in name],
    flow.NO_SIZES: [
        "packet_size",
        "small_packet_size",
        "size_spread",
        "commonest_size_share",
        "reply_percent",
    ],
}
"""The features that a sensor cannot give, if most of its records bear the mark."""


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

    def commonest_share(self, values: np.ndarray) -> np.ndarray:
        """The longest run of equal values, once they are sorted. NaN equals nothing."""
        ordered, places = np.sort(np.where(self.present, values, np.nan), axis=1), np.arange(1, SAMPLE_FLOWS)
        run_starts = np.maximum.accumulate(np.where(np.diff(ordered, axis=1) != 0, places, 0), axis=1)
        return (1 + (places - run_starts).max(axis=1)) / self.size

    def quantiles(self, values: np.ndarray, *levels: float) -> list[np.ndarray]:
        ordered = np.sort(np.where(self.present, values, np.nan), axis=1)
        last = np.maximum(np.isfinite(ordered).sum(axis=1) - 1, 0)
        return [ordered[np.arange(len(last)), np.rint(level * last).astype(int)] for level in levels]


def _as_ipv4(sizes: np.ndarray, address_high: np.ndarray) -> np.ndarray:
    """Neither IPv6's longer header nor a sensor that reassembles fragments makes a new kind."""
    return np.clip(sizes - 20 * (address_high != 0), 20, 1500)


def _ports(flows: np.ndarray, sample: _Sample) -> dict[str, np.ndarray]:
    source, port = flows["src_port"].copy(), flows["dst_port"].copy()
    udp = flows["protocol"][:, 0] == flow.UDP
    port_spread = sample.spread(port)
    return {
        "source_port_spread": sample.spread(source),
        "port_spread": port_spread,
        "low_source_port_share": sample.share(source < 1024),
        "ephemeral_source_port_share": sample.share(source >= 32768),
        "low_port_share": sample.share(port < 1024),
        "ephemeral_port_share": sample.share(port >= 32768),
        "https_port_share": sample.share(port == 443),
        "collector_port_share": udp * sample.share(np.isin(port, COLLECTOR_PORTS)),
        # Calls run between even ports (RFC 3550, section 11). One port alone is even by chance.
        "even_port_share": udp * (port_spread > 0) * sample.share((source | port) % 2 == 0),
    }


def _flags(flows: np.ndarray, sample: _Sample) -> dict[str, np.ndarray]:
    sent = flows["src_flags"].copy()
    shares = {f"{name}_share": sample.share(sent & flag) for name, flag in _FLAGS.items()}
    return shares | {"closed_share": sample.share((sent | flows["dst_flags"]) & (flow.FIN | flow.RST))}


def _shape(flows: np.ndarray, sample: _Sample) -> dict[str, np.ndarray]:
    marks = flows["marks"].copy()
    senders = flows["src_low"] ^ flows["src_high"] * 31
    networks = np.where(flows["src_high"] == 0, flows["src_low"] >> 8, flows["src_high"] >> 16)
    sizes = flows["src_bytes"] / np.where(flows["src_packets"] > 0, flows["src_packets"], np.nan)
    small, large = sample.quantiles(_as_ipv4(sizes, flows["dst_high"]), 0.1, 0.9)
    packets = np.minimum(flows["earlier_packets"].astype(float) + flows["src_packets"], 1000)
    per_flow = np.expm1(np.log1p(packets).sum(axis=1) / sample.size)
    no_packets = sample.share(marks & flow.NO_PACKETS) > 0.5
    reassembled = (sizes > 1500) & (flows["protocol"] != flow.TCP)
    fragmented = sample.share((marks & flow.FRAGMENTED != 0) | reassembled)
    answered = (flows["dst_bytes"] > 0) & (flows["src_bytes"] > 0)
    reply_percent = 100 * flows["dst_bytes"] / np.where(answered, flows["src_bytes"], np.nan)
    young, old = sample.quantiles(np.minimum(flows["age"], 20), 0.1, 0.75)
    return {
        "sampling": flows["sampling"].max(axis=1),
        "small_packet_size": small,
        "size_spread": np.sqrt(1 - small / large),
        "commonest_size_share": sample.commonest_share(np.rint(sizes)),
        "reply_percent": np.minimum(sample.quantiles(reply_percent, 0.5)[0], 10_000),
        "packets_per_flow": per_flow,
        # Thinly sampled conversations are seen twice now and then, and forged packets never.
        "extra_packet_percent": np.clip(100 * per_flow - 100, 0, 100).round(2),
        "flow_age": old,
        "young_flow_age": young,
        "senders": sample.distinct(senders),
        "sender_spread": sample.spread(senders),
        "sender_network_spread": sample.spread(networks),
        "target_spread": sample.spread(flows["dst_low"]),
        "answered_share": sample.share(marks & flow.ANSWERED),
        "data_share": sample.share(marks & flow.SRC_DATA),
        "fragmented_share": np.where(no_packets & (fragmented == 0), np.nan, fragmented),
    }


def _size(windows: np.ndarray) -> dict[str, np.ndarray]:
    seconds = window_seconds(windows)
    packets, reports = windows["packets"], windows["target_flow_seconds"]
    received = np.maximum(windows["target_packets"], 1)
    opens = np.isin(windows["state"], (State.HALF_OPEN, State.EMPTY, State.HELD))
    handshakes = 100 * windows["flow_seconds"] / np.maximum(windows["target_opened"], 1)
    connected = np.isin(windows["state"], (State.EMPTY, State.HELD, State.CHATTY))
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
        # The target's silence is evidence only where replies can be seen.
        "sensor_sees_replies": np.sign(windows["sensor_answered"]),
        "packets_per_flow_second": packets / windows["flow_seconds"],
        # An overloaded server still answers some requests and gets new ones. A slow attack completes none.
        "target_served_percent": np.where(connected, 100 * windows["target_served"] / reports, np.nan),
        "target_new_percent": np.where(connected, 100 * windows["target_new_flows"] / reports, np.nan),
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
    flows = samples.reshape(-1, SAMPLE_FLOWS)
    sample = _Sample(flows)
    values = _shape(flows, sample) | _ports(flows, sample) | _flags(flows, sample) | _size(windows)
    for mark, names in _HIDDEN_BY_MARK.items():
        hidden = sample.share(flows["marks"] & mark) > 0.5
        if mark == flow.NO_FLAGS:  # Only TCP has flags to lose.
            hidden &= windows["protocol"] == flow.TCP
        values |= {name: np.where(hidden, np.nan, values[name]) for name in names}
    # A few senders with one source port are one tool, not reflectors.
    one_tool = (windows["port"] >= SOURCE_PORT) & (values["senders"] < MIN_REFLECTORS)
    ports = np.where(one_tool, ANY_PORT, windows["port"])
    # A reflector's port is a category. Its range must not make a new service look like clients.
    for name in ("low_source_port_share", "ephemeral_source_port_share"):
        values[name] = np.where(ports >= SOURCE_PORT, np.nan, values[name])
    numbers = np.column_stack([values[name] for name in schema.numeric]).astype(np.float32)
    return Rows(schema, numbers, _categories(windows, ports))
