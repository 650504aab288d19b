"""An episode: one cohort, for as long as it is judged to be an attack. Its size is bounded."""

from collections import Counter

import numpy as np

from firstseen.cohorts.schema import PACKETS, SAMPLE_FLOWS, WINDOW, Cells
from firstseen.cohorts.scopes import Scope, prefix_around, target_of
from firstseen.cohorts.sketches import REGISTERS, describe, heaviest, lowest
from firstseen.cohorts.windows import sample_indexes
from firstseen.detection.findings import Findings, Reason, Standing
from firstseen.flows.addresses import Network
from firstseen.flows.schema import FLOW, SECOND, join_records
from firstseen.flows.state import State
from firstseen.history.signature import Signature, matching
from firstseen.incidents.samples import narrowest_prefix

SCAN = "port-scan"
MAX_SECONDS = 4096
MAX_WINDOWS = 1024
_BEYOND_STRETCHES = 6
"""Room for the two ends, two peaks, and stretches that straddle the ends."""
HEADER_BYTES = 52
"""A record does not give the size of its flow's earlier packets, so they count as their headers."""
PAUSE_SECONDS = 3
"""Traffic that has paused for this long has stopped."""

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
        self.scope, self.prefix = Scope(window["scope"]), target_of(window)
        self.block = prefix_around(window["target_high"], window["target_low"], Scope.BLOCK)
        self.first_second = self.last_second = self._judged_second = int(window["second"])
        self.start, self.end = int(window["last"]), int(window["first"])
        self.packets = self.bytes = self.new_flows = 0.0
        self.rates = np.zeros(0, RATE)
        self.sketch = np.zeros(REGISTERS, np.uint8)
        self._all_sample = self.heavy = self.bystanders = np.zeros(0, FLOW)
        self._sample: np.ndarray | None = None
        self.windows = np.zeros(0, WINDOW)
        self.names: Counter[str] = Counter()
        self.nearest: Counter[str] = Counter()
        self.usual_pps: float | None = None
        self.signature: Signature = {}
        self.cause = Reason.MODEL
        self.standing = Standing.SUSPECTED
        self.confirmed_at: int | None = None
        self.joint_peaks = (0.0, 0.0)
        """The packets/s and bits/s that it reached together with the other vectors at its target."""
        self._narrowest: Network | None = None
        self.is_echo = False
        """It is another incident's victim answering."""

    @property
    def name(self) -> str:
        return max(sorted(self.names), key=self.names.__getitem__)

    @property
    def flows(self) -> float:
        return max(self.new_flows, float(self.rates["flow_seconds"].max()))

    @property
    def sample(self) -> np.ndarray:
        """The attack's flows. With a signature, the healthy ones of the same cohort are left out."""
        if self._sample is None:
            self._sample = self._all_sample
            if self.signature:
                even = self._all_sample[matching(self.signature, self._all_sample)]
                # A few heavy flows among many light ones are missing from an even sample.
                heavy = lowest(self.heavy[matching(self.signature, self.heavy)])
                self._sample = max(even, heavy if 2 * len(even) < len(self._all_sample) else even, key=len)
            if not len(self._sample):
                self._sample = self._all_sample
        return self._sample

    @property
    def sample_has_every_sender(self) -> bool:
        by_even_sample = 2 * len(self.sample) >= len(self._all_sample) and "sender" not in self.signature
        return len(self._all_sample) < SAMPLE_FLOWS or not by_even_sample

    @property
    def healthy_flows(self) -> np.ndarray:
        """The sample flows of the same cohort that lack the signature."""
        return self._all_sample[~matching(self.signature, self._all_sample)]

    @property
    def target(self) -> Network:
        """The address, or the narrowest prefix that holds the attack."""
        if self.scope == Scope.ADDRESS or self.name == SCAN:  # A scan is on its way through the whole prefix.
            return self.prefix
        if self._narrowest is None:
            self._narrowest = narrowest_prefix(
                self.sample, None if self.scope == Scope.NETWORK else self.prefix
            )
            # One heavily attacked address can fill the sample, and hide that others are attacked too.
            if self.scope != Scope.NETWORK and self._narrowest.num_addresses <= 2:
                self._narrowest = self.prefix
        return self._narrowest

    def follow(self, findings: Findings, rows: np.ndarray) -> None:
        """Takes the standing of the cohort at some windows, which are in order of time."""
        seconds, standings = findings.windows.windows["second"][rows], findings.standings[rows]
        self.conclude(int(seconds[0]))
        stops = np.diff(seconds, append=seconds[-1]) > PAUSE_SECONDS
        decided = np.flatnonzero((standings == Standing.CONFIRMED) | stops & (standings == Standing.PROBABLE))
        if self.confirmed_at is None:
            at = decided[0] if len(decided) else -1
            self.standing, self.cause = Standing(standings[at]), Reason(findings.causes[rows[at]])
            if len(decided):
                wait = 0 if self.standing == Standing.CONFIRMED else PAUSE_SECONDS
                self.standing, self.confirmed_at = Standing.CONFIRMED, int(seconds[at]) + wait
        self._judged_second = int(seconds[-1])

    def conclude(self, now_second: float) -> None:
        """An attack too short to be confirmed while it lasts is confirmed when it stops."""
        if self.standing == Standing.PROBABLE and now_second - self._judged_second > PAUSE_SECONDS:
            self.standing, self.confirmed_at = Standing.CONFIRMED, self._judged_second + PAUSE_SECONDS

    def add_windows(self, findings: Findings, rows: np.ndarray) -> None:
        windows = findings.windows.windows.take(rows)
        self.first_second = min(self.first_second, int(windows["second"][0]))
        self.last_second = max(self.last_second, int(windows["second"][-1]))
        # Larger windows say more, so the timid start of a ramp does not give the name.
        weights = np.sqrt(windows["packets"] + windows["flows"]) * findings.votes[rows]
        for votes, ballots in ((self.names, findings.names[rows]), (self.nearest, findings.nearest[rows])):
            votes.update({str(name): weights[ballots == name].sum() for name in sorted(set(ballots))})
        if not len(self.windows) and np.isfinite(usual := findings.usual[rows[0], PACKETS]):
            self.usual_pps = float(usual)
        self.signature = next((it for it in findings.signatures[rows[::-1]] if it), self.signature)
        self._sample = self._narrowest = None
        self.windows = join_records([self.windows, windows], WINDOW)
        if (
            self.last_second - self.first_second >= MAX_WINDOWS - _BEYOND_STRETCHES
            or len(self.windows) > MAX_WINDOWS
        ):
            ordered = self.windows[np.argsort(self.windows["second"], kind="stable")]
            self.windows = ordered[_leaders(ordered["second"], ordered["second"], MAX_WINDOWS)]

    def _add_openings(self, cells: np.ndarray, source: Cells) -> None:
        """A connection shows as held only after some seconds. The packets that opened it are the attack's
        too."""
        most = np.maximum.accumulate([self.rates["flow_seconds"].max(initial=0), *cells["flow_seconds"]])
        for cell, newly_held in zip(cells, np.diff(most), strict=True):
            flows = source.samples[cell["sample_at"] :][: cell["sample_size"] if newly_held else 0]
            if len(flows) and flows["earlier_packets"].any():
                youngest = flows[flows["age"] <= flows["age"].min() + 1]
                packets = newly_held * youngest["earlier_packets"].mean()
                began = int(cell["last"] - youngest["age"].max() * SECOND)
                opening = np.array([(began // SECOND, packets, HEADER_BYTES * packets, 0)], RATE)
                self.rates, self.start = add_rates([self.rates, opening]), min(self.start, began)
                self.packets, self.bytes = self.packets + packets, self.bytes + HEADER_BYTES * packets

    def add_cells(self, cells: np.ndarray, source: Cells) -> None:
        if self.state == State.HELD:
            self._add_openings(cells, source)
        active = cells["packets"] > 0  # An idle connection's reports do not lengthen an attack.
        self.start = min(self.start, int(cells["first"].min()))
        self.end = max(self.start, int(cells["last"].max(initial=self.end, where=active)))
        self.packets += cells["packets"].sum()
        self.bytes += cells["bytes"].sum()
        self.new_flows += cells["new_flows"].sum()
        self.rates = add_rates([self.rates, cells])
        flows = source.samples.take(sample_indexes(cells))
        sketched = cells["sketch"][cells["sketch"] >= 0]
        sketches = source.sketches[sketched]
        self.sketch = np.max([self.sketch, describe(flows)[1], sketches.max(axis=0, initial=0)], axis=0)
        heavy = source.heavy[sketched].ravel()
        self.heavy = heaviest(join_records([self.heavy, flows, heavy]))
        # A record with packets shows their sizes, so it wins over the same flow's idle report.
        flows = join_records([self._all_sample, flows])
        self._all_sample = lowest(flows.take(np.argsort(flows["src_packets"] > 0, kind="stable")))
        self._sample = self._narrowest = None
