"""An episode: one cohort, for as long as it is judged to be an attack. Its size is bounded."""

from collections import Counter

import numpy as np

from firstseen.cohorts.schema import WINDOW, Cells
from firstseen.cohorts.sketches import REGISTERS, describe, lowest
from firstseen.cohorts.windows import sample_indexes
from firstseen.flows.addresses import to_network
from firstseen.flows.schema import FLOW, join_records
from firstseen.flows.state import State

MAX_SECONDS = 4096
MAX_WINDOWS = 1024
_BEYOND_STRETCHES = 6
"""Room for the two ends, two peaks, and stretches that straddle the ends."""
MIN_ALERTS = 5
MAX_CALM = 8
PAUSE_SECONDS = 3
CONNECTED = (State.EMPTY, State.HELD, State.CHATTY)

RATE = np.dtype([("second", "i8"), ("packets", "f8"), ("bytes", "f8"), ("flow_seconds", "f8")])


def _leaders(seconds: np.ndarray, merits: np.ndarray, most: int) -> np.ndarray:
    """Marks the first and last of sorted seconds, and the best of each stretch: at most `most` in all.

    Stretches only ever double, so the result does not depend on the steps in which the seconds came.
    """
    stretches = seconds >> (int(seconds[-1] - seconds[0]) // (most - _BEYOND_STRETCHES)).bit_length()
    order = np.lexsort((merits, stretches))
    kept = np.zeros(len(seconds), bool)
    kept[order[np.diff(stretches[order], append=stretches[-1] + 1) != 0]] = kept[0] = kept[-1] = True
    return kept


def add_rates(parts: list[np.ndarray], most: int = MAX_SECONDS) -> np.ndarray:
    """Sums by second. A long series keeps the busiest second of each stretch, and its peaks."""
    seconds, inverse = np.unique(np.concatenate([part["second"] for part in parts]), return_inverse=True)
    rates = np.zeros(len(seconds), RATE)
    rates["second"] = seconds
    for name in ("packets", "bytes", "flow_seconds"):
        rates[name] = np.bincount(inverse, np.concatenate([part[name] for part in parts]))
    if seconds[-1] - seconds[0] < most - _BEYOND_STRETCHES:
        return rates
    kept = _leaders(seconds, rates["packets"], most)
    kept[np.argmax(rates["bytes"])] = kept[np.argmax(rates["flow_seconds"])] = True
    return rates[kept]


class Episode:
    def __init__(self, window: np.void) -> None:
        self.protocol, self.state = int(window["protocol"]), State(window["state"])
        self.port, self.sensor = int(window["port"]), int(window["sensor"])
        self.whole_prefix = bool(window["whole_prefix"])
        self.target = to_network(window["target_high"], window["target_low"], self.whole_prefix)
        self.prefix = to_network(window["target_high"], window["target_low"], True)
        self.first_second = self.last_second = self._judged_second = int(window["second"])
        self.start, self.end = int(window["last"]), int(window["first"])
        self.packets = self.bytes = self.new_flows = 0.0
        self.rates = np.zeros(0, RATE)
        self.sketch = np.zeros(REGISTERS, np.uint8)
        self.sample = np.zeros(0, FLOW)
        self.bystanders = np.zeros(0, FLOW)
        self.windows = np.zeros(0, WINDOW)
        self.names: Counter[str] = Counter()
        self.nearest: Counter[str] = Counter()
        self.usual_pps: float | None = None
        self.alerts = 0
        self.calm = 0
        """Benign verdicts on the same cohort, just before, between or just after the alerts."""
        self.confirmed_at: int | None = None
        self.is_echo = False
        """It is another incident's victim answering."""

    @property
    def name(self) -> str:
        return max(sorted(self.names), key=self.names.__getitem__)

    @property
    def flows(self) -> float:
        return max(self.new_flows, float(self.rates["flow_seconds"].max()))

    def weigh(self, seconds: np.ndarray, alerting: np.ndarray, decisive: np.ndarray) -> None:
        """One decisive verdict confirms an episode. Others must last, and outnumber the benign ones."""
        self.conclude(int(seconds[0]))
        alerts, calm = self.alerts + np.cumsum(alerting), self.calm + np.cumsum(~alerting)
        if self.state in CONNECTED:  # Connections pile up slowly, so a sudden change of mind is no news.
            decisive = decisive & (calm == 0)
        if self.state == State.STRAY_ACK:  # In a sensor's first second, every old connection looks like one.
            decisive = decisive & (alerts > 1)
        enough = decisive | (alerts >= np.maximum(MIN_ALERTS, 2 * np.minimum(calm, MAX_CALM)))
        concluded = (np.diff(seconds, append=seconds[-1]) > PAUSE_SECONDS) & (alerts > 2 * calm)
        if self.confirmed_at is None and np.any(enough | concluded):
            first = np.argmax(enough | concluded)
            self.confirmed_at = int(seconds[first] + PAUSE_SECONDS * (not enough[first]))
        self.alerts, self.calm, self._judged_second = int(alerts[-1]), int(calm[-1]), int(seconds[-1])

    def conclude(self, now_second: float) -> None:
        """An attack too short to last is confirmed when it stops, if it was seldom judged benign."""
        stopped = now_second - self._judged_second > PAUSE_SECONDS
        if self.confirmed_at is None and stopped and self.alerts > 2 * self.calm:
            self.confirmed_at = self._judged_second + PAUSE_SECONDS

    def add_windows(self, windows: np.ndarray, names: np.ndarray, nearest: np.ndarray) -> None:
        self.first_second = min(self.first_second, int(windows["second"][0]))
        self.last_second = max(self.last_second, int(windows["second"][-1]))
        # Larger windows say more, so the timid start of a ramp does not give the name.
        weights = np.sqrt(windows["packets"] + windows["flows"])
        for votes, ballots in ((self.names, names), (self.nearest, nearest)):
            votes.update({str(name): weights[ballots == name].sum() for name in sorted(set(ballots))})
        self.windows = join_records([self.windows, windows], WINDOW)
        if (
            self.last_second - self.first_second >= MAX_WINDOWS - _BEYOND_STRETCHES
            or len(self.windows) > MAX_WINDOWS
        ):
            ordered = self.windows[np.argsort(self.windows["second"], kind="stable")]
            self.windows = ordered[_leaders(ordered["second"], ordered["second"], MAX_WINDOWS)]

    def add_cells(self, cells: np.ndarray, history: Cells) -> None:
        active = cells["packets"] > 0  # An idle connection's reports do not lengthen an attack.
        self.start = min(self.start, int(cells["first"].min()))
        self.end = max(self.start, int(cells["last"].max(initial=self.end, where=active)))
        self.packets += cells["packets"].sum()
        self.bytes += cells["bytes"].sum()
        self.new_flows += cells["new_flows"].sum()
        self.rates = add_rates([self.rates, cells])
        flows = history.samples.take(sample_indexes(cells))
        sketches = history.sketches[cells["sketch"][cells["sketch"] >= 0]]
        self.sketch = np.max([self.sketch, describe(flows)[1], sketches.max(axis=0, initial=0)], axis=0)
        # A record with packets shows their sizes, so it wins over the same flow's idle report.
        flows = join_records([self.sample, flows])
        self.sample = lowest(flows.take(np.argsort(flows["src_packets"] > 0, kind="stable")))
