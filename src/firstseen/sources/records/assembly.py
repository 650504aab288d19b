"""Takes records as a sensor reports them, and releases batches of finished flows."""

from enum import Enum, auto

import numpy as np

from firstseen.flows.schema import NO_PORTS, TCP, UDP, FlowBatch, join_records
from firstseen.flows.state import assign_states
from firstseen.sources.reading import Reading
from firstseen.sources.records import firewall, joining
from firstseen.sources.records.clock import Clocks, clamp_times
from firstseen.sources.records.details import DETAIL, UNDECLARED, gather, select
from firstseen.sources.records.duplicates import Sides, clear_repeated_counters
from firstseen.sources.records.evidence import Evidence
from firstseen.sources.records.limits import TOO_FAST, find_impossible
from firstseen.sources.records.marks import forget_first_flags, infer_marks, settle_ports
from firstseen.sources.records.stretches import Stretches, lengthen_instants

BATCH_RECORDS = 1 << 16
HELD_RECORDS = 1 << 17
"""A one-way record waits for its other half until this many more have come."""
NOTHING_COUNTED = "records that count no packets"

_WILD_TIME = "far in time from its others"


class Shape(Enum):
    WHOLE = auto()
    """One record for each connection."""
    PIECES = auto()
    """Perhaps one for each direction, and for each stretch of time."""
    FINISHED = auto()
    """Records of our own, with their marks and states."""


class Assembly:
    """Corrects what each sensor is found to get wrong, in the same way whatever format its records had."""

    def __init__(self, reading: Reading, delay: int) -> None:
        self.evidence = evidence = Evidence(reading)
        self.clocks, self.sides, self.stretches = Clocks(evidence), Sides(evidence), Stretches(evidence)
        self._reading, self._delay = reading, delay
        self._finished: list[np.ndarray] = []
        self._pieces: list[np.ndarray] = []
        self._connections = np.zeros(joining.REMEMBERED, joining.CONNECTION)
        self._clamped = 0
        self._infers_ports = False

    @property
    def held(self) -> int:
        return sum(map(len, self._pieces))

    @property
    def is_full(self) -> bool:
        return sum(map(len, self._finished)) >= BATCH_RECORDS or self.held >= HELD_RECORDS + 2 * BATCH_RECORDS

    def add(self, flows: np.ndarray, shape: Shape, details: np.ndarray | None = None) -> None:
        """Records whose `sampling` is 0 get the rate that the user gave, or else 1.

        An exporter's records come with a DETAIL record each.
        """
        if not len(flows):
            return
        if not flows["sampling"].all():
            rates = np.array([self._reading.given_sampling(name) or 1 for name in self._reading.sensors])
            flows["sampling"] = np.where(flows["sampling"] > 0, flows["sampling"], rates[flows["sensor"]])
        settle_ports(flows)
        is_export = details is not None
        flows, details = self._possible(flows, np.zeros(len(flows), DETAIL) if details is None else details)
        if is_export:
            flows = self._count_once(flows, details)
        elif shape is not Shape.FINISHED:
            lengthen_instants(flows, details)
        counted = flows["src_packets"] | flows["dst_packets"] > 0
        self._reading.skip(NOTHING_COUNTED, len(flows) - int(np.count_nonzero(counted)))
        flows = select(flows, counted)
        self.evidence.count_records(flows)
        if shape is Shape.WHOLE:
            infer_marks(flows)
            assign_states(flows)
        self._infers_ports |= bool((details["form"][:1] & UNDECLARED).any())
        (self._pieces if shape is Shape.PIECES else self._finished).append(flows)

    def release(self, keep: int = HELD_RECORDS) -> FlowBatch:
        """All that is finished, and all pieces but the newest `keep`."""
        finished, self._finished = self._finished, []
        if self.held > keep:
            finished.append(self._join(self.held - keep))
        flows = gather(finished)
        self.evidence.count_answers(flows)
        self.evidence.publish(self._delay, cuts_flows=bool(self._pieces))
        return FlowBatch(flows)

    def report(self, name: str) -> None:
        if self._clamped:
            self._reading.note(f"{name}: clamped the impossible times of {self._clamped:,} records")

    def _possible(self, flows: np.ndarray, details: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flows, details = self._leave_out(flows, details, self.clocks.correct(flows, details), _WILD_TIME)
        clamped, alone = clamp_times(flows)
        self._clamped += clamped
        flows, details = self._leave_out(flows, details, alone, _WILD_TIME)
        return self._leave_out(flows, details, find_impossible(flows, details), TOO_FAST)

    def _leave_out(
        self, flows: np.ndarray, details: np.ndarray, impossible: np.ndarray, cause: str
    ) -> tuple[np.ndarray, np.ndarray]:
        if not impossible.any():
            return flows, details
        self.evidence.count_impossible(flows["sensor"][impossible], cause)
        return select(flows, ~impossible), select(details, ~impossible)

    def _count_once(self, flows: np.ndarray, details: np.ndarray) -> np.ndarray:
        repeats = self.sides.find_repeats(flows, details, flows["sensor"], flows["end"])
        flows, details = select(flows, ~repeats), select(details, ~repeats)
        clear_repeated_counters(flows, details, self.evidence)
        counted_before = self.stretches.narrow(flows, details)
        firewall.read_events(flows, details, counted_before)
        firewall.complete_counts(flows, details)
        self.evidence.notice(flows["sensor"][details["event"] > 0], "sends firewall events")
        return flows

    def _join(self, count: int) -> np.ndarray:
        """What is learned of a sensor is applied here, since by now many more of its records have come."""
        flows = join_records(self._pieces)
        self.stretches.trim(flows)
        kept = np.ones(len(flows), bool)
        table = np.full(2 << len(flows).bit_length(), -1, np.int32)
        keys, order = joining.connection_keys(flows), np.argsort(flows["start"], kind="stable")
        joining.join_halves(flows, keys, order, table, kept)
        self._reading.joined += len(kept) - int(kept.sum())
        self._pieces = [select(flows[count:], kept[count:])]
        kept[count:], flows = False, flows[:count]
        if self._infers_ports and (portless := self.evidence.lacking_ports()).any():
            flows["marks"][portless[flows["sensor"]] & np.isin(flows["protocol"], (TCP, UDP))] |= NO_PORTS
        if (first_flags := self.evidence.giving_first_flags()).any():
            forget_first_flags(flows, first_flags)
        infer_marks(flows)
        joining.follow_connections(flows, keys, order[kept[order]], self._connections)
        return select(flows, kept[:count])
