"""What the policy can look at when it examines a window: its flows, its service's other states, its past."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firstseen.cohorts.schema import PACKETS
from firstseen.cohorts.sketches import packet_weights
from firstseen.cohorts.windows import Windows
from firstseen.detection import thresholds
from firstseen.flows.schema import FLOW, SECOND
from firstseen.history import traits as trait
from firstseen.history.sensor import EntryPasts, SensorHistory, ServicePast
from firstseen.history.signature import Sample
from firstseen.history.table import ENTRY
from firstseen.history.traits import traits_of

MOSTLY = 0.7
"""The share of a window's packets from which a trait describes the whole window."""


@dataclass(frozen=True)
class SensorWindows:
    """One sensor's windows in order of time, beside their past. A `place` is an index into that order."""

    windows: Windows
    """The whole step, with every sensor's windows."""
    rows: np.ndarray
    """For each place, its row in `windows`."""
    entries: np.ndarray
    past: EntryPasts
    history: SensorHistory

    @cached_property
    def _seconds(self) -> np.ndarray:
        return self.entries["second"].copy()

    @cached_property
    def _target_keys(self) -> np.ndarray:
        return self.entries["low"] ^ self.entries["high"]

    def of_same_service(self, place: int, by_port: bool) -> np.ndarray:
        """The places with the same second, target and service, in every state. This one is among them."""
        entry = self.entries[place]
        first, end = self._seconds.searchsorted([entry["second"], entry["second"] + 1])
        places = first + np.flatnonzero(self._target_keys[first:end] == self._target_keys[place])
        others = self.entries.take(places)
        alike = (others["scope"] == entry["scope"]) & (others["protocol"] == entry["protocol"])
        if by_port:
            alike &= others["port"] == entry["port"]
        return places[alike]


class Traffic:
    """The traffic of one window. Its flows and its past are read only when a question needs them."""

    def __init__(self, sensor: SensorWindows, place: int) -> None:
        self.sensor, self.place = sensor, place
        self.row = int(sensor.rows[place])
        self.window: np.void = sensor.windows.windows[self.row]
        self.load: np.ndarray = sensor.windows.loads[self.row]
        self.usual: np.ndarray = sensor.past.usual[place]
        self.protocol, self.state = int(self.window["protocol"]), int(self.window["state"])
        self.port, self.scope = int(self.window["port"]), int(self.window["scope"])

    @property
    def is_sampled(self) -> bool:
        return bool(self.window["observed"] < self.window["packets"])

    def newest_flows(
        self, by_packets: bool, at_least: int = thresholds.SURGE_SAMPLE_FLOWS
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample flows of the last seconds, and the share of the packets or flows that each stands for."""
        return self.sensor.windows.latest_flows(self.row, at_least, by_packets)

    @cached_property
    def _by_packets(self) -> tuple[np.ndarray, np.ndarray]:
        return self.newest_flows(by_packets=True)

    @property
    def flows(self) -> np.ndarray:
        return self._by_packets[0]

    @property
    def shares(self) -> np.ndarray:
        """The share of the packets that each of `flows` stands for."""
        return self._by_packets[1]

    def mostly(self, chosen: np.ndarray) -> bool:
        """Whether the chosen ones of `flows` carry most of the packets."""
        return bool(self.shares @ chosen >= MOSTLY)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each flow's mean packet, in IP bytes."""
        return self.flows["src_bytes"] / np.maximum(self.flows["src_packets"], 1)

    @cached_property
    def flow_rates(self) -> np.ndarray:
        """Each flow's packets per second, scaled up for sampling."""
        seconds = np.maximum((self.flows["end"] - self.flows["start"]) / SECOND, 1)
        return self.flows["src_packets"] / seconds * self.flows["sampling"]

    @property
    def lifetime_rates(self) -> np.ndarray:
        """The same over each flow's whole life. A flow that was seen only once has no rate."""
        packets = self.flows["src_packets"].astype(float) + self.flows["earlier_packets"]
        return np.maximum(packets - 1, 0) / np.maximum(self.flows["age"], 1) * self.flows["sampling"]

    @property
    def repeated(self) -> np.ndarray:
        """The flows that were seen to have several packets. Forged packets make a new flow each."""
        return self.flows["src_packets"] + self.flows["earlier_packets"] > 1

    def from_ports(self, ports: tuple[int, ...]) -> np.ndarray:
        return (self.flows["src_port"][:, None] == ports).any(axis=1)

    def to_ports(self, ports: tuple[int, ...]) -> np.ndarray:
        return (self.flows["dst_port"][:, None] == ports).any(axis=1)

    @cached_property
    def distinct_flows(self) -> int:
        """How many flows the sensor saw in the window, up to SAMPLE_FLOWS."""
        [sample] = self.sensor.windows[np.array([self.row])].samples()
        return int(np.count_nonzero(sample["sampling"]))

    @cached_property
    def senders(self) -> float:
        return self.sensor.windows.count_senders(self.row)

    @cached_property
    def past(self) -> ServicePast:
        """What the window's service, in all its states, usually receives at this target."""
        return self.sensor.history.service_past(self.sensor.entries[self.place], thresholds.MIN_PAST_FLOWS)

    @cached_property
    def replies_visible(self) -> bool:
        """Silence is evidence only where the sensor would have seen this target answer each flow."""
        if self.flows["sampling"].max() > 1:
            return False
        return bool(self.window["target_sent"] > 0 or answered_share(self.past.sample) > 0)

    def in_every_state(self) -> list["Traffic"]:
        """The traffic of the same second, target and service. This window is among it."""
        by_port = self.past.by_port or not len(self.past.series)
        places = self.sensor.of_same_service(self.place, by_port).tolist()
        return [self if place == self.place else Traffic(self.sensor, place) for place in places]

    def excess(self, measure: int = PACKETS) -> float:
        """How far the load is above the usual peak."""
        return max(float(self.load[measure] - self.usual[measure]), 0)


def answered_share(sample: Sample) -> float:
    return float(sample.shares @ (sample.traits[:, trait.REPLY_PERCENT] > 0))


def compile_ahead() -> None:
    """Compiles the loops that only a surge over a past reaches, so that the first real one need not wait."""
    history, flows = SensorHistory(), np.zeros(1, FLOW)
    entries = np.zeros(1, ENTRY)
    list(history.follow(entries, np.zeros(1, bool))[1])
    history.look_up(entries)
    history.reserve(len(history.table.series))
    history.service_past(entries[0], 0)
    for writeable in (True, False):  # numba compiles once for each.
        flows.flags.writeable = writeable
        traits_of(flows)
        packet_weights(flows, False)
