"""Gives every report of one attack the same id, and says when the attack is over."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Protocol

import numpy as np
from pydantic import BaseModel

from firstseen.flows.schema import SECOND
from firstseen.incidents.incident import Incident
from firstseen.service.attacks.attack import Attack, Traits
from firstseen.service.attacks.witness import QUIET, Phase, SensorKey, Witness
from firstseen.service.clocks import Jump
from firstseen.service.lanes import FileLane, Lane, Reports
from firstseen.workspace.packing import key_of, to_microseconds

MAX_OPEN, MAX_CLOSED = 8192, 4096
CHECK_SECONDS = 3
"""An exporter sends a batch in any order, so the first records after a break do not speak for all of it."""
_BENIGN_SLACK = 10 * SECOND
_NEAR = timedelta(microseconds=QUIET)


class Sensing(Protocol):
    """What the register must know of a sensor."""

    key: SensorKey

    @property
    def is_live(self) -> bool: ...


class Closed(BaseModel):
    """A closed attack is remembered, so that a log which is read again or comes late does not reopen it."""

    id: str
    traits: Traits
    start: int
    end: int
    benign: bool

    def covers(self, start: int, end: int, traits: Traits) -> bool:
        within = start <= self.end and self.start <= end <= self.end + (
            _BENIGN_SLACK if self.benign else QUIET
        )
        return within and self.traits.fits(traits)


def _is_apart(attack: Attack, report: Incident, reports: Reports, beside: list[Incident]) -> bool:
    """What one pipeline reports side by side is distinct. `beside` are its reports of this attack."""
    if isinstance(reports.lane, FileLane):
        own = attack.stages.get((reports.lane, False))
        return own is not None and bool(own.all())
    if not reports.is_early and (reports.lane, True) in attack.stages:
        return False  # The early stage has already said what belongs together.
    return any(report.start <= other.end + _NEAR and other.start <= report.end + _NEAR for other in beside)


class Register:
    def __init__(self, resumed: Iterable[Attack] = (), closed: Iterable[Closed] = ()) -> None:
        self.open: dict[str, Attack] = {}
        self._closed = deque(closed, MAX_CLOSED)
        self._owners: dict[tuple[Lane, bool], dict[str, Attack]] = {}
        """For each stage of each lane, the attack that each of its open reports belongs to."""
        self._witnessed: defaultdict[SensorKey, dict[Attack, Witness]] = defaultdict(dict)
        for attack in resumed:
            self._add(attack)

    def _add(self, attack: Attack) -> Attack:
        self.open[attack.id] = attack
        for witness in attack.state.witnesses:
            self._witnessed[witness.sensor][attack] = witness
        return attack

    def take(self, reports: Reports, sensors: Mapping[str, Sensing]) -> None:
        """`sensors` are the lane's, by the names that its reports give them."""
        stage = reports.lane, reports.is_early
        before, found = self._owners.get(stage, {}), reports.incidents
        vanished = {id: before[id] for id in before.keys() - {report.id for report in found}}
        for id, owner in vanished.items():
            del owner.stages[stage].open[id]
        owners: dict[str, Attack] = {}
        taken: defaultdict[Attack, list[Incident]] = defaultdict(list)
        # Reports that have an attack go first, so that no new report can take it from them.
        for report in sorted(found, key=lambda report: report.id not in before):
            seers = [sensors[name] for name in report.sensors]
            if attack := before.get(report.id) or self._attack_for(report, reports, seers, taken):
                attack.take(stage, report)
                taken[attack].append(report)
                for sensor in seers:
                    self._witness(attack, sensor.key).see(report, reports.lane.delay)
                if report.open:
                    owners[report.id] = attack
        self._owners[stage] = owners
        for owner in taken:
            owner.state.merged_into = None
            owner.add_up()
        for owner in set(vanished.values()) - set(taken):
            heirs = (heir.id for heir in taken if heir.traits.fits(owner.traits))
            owner.state.merged_into = next(heirs, None)

    def _attack_for(
        self, report: Incident, reports: Reports, seers: list[Sensing], taken: dict[Attack, list[Incident]]
    ) -> Attack | None:
        traits = Traits.of(report)
        fitting = [
            attack
            for attack in self.open.values()
            if attack.traits.fits(traits)
            and not _is_apart(attack, report, reports, taken.get(attack, []))
            and self._goes_on_in(attack, report, seers)
        ]
        if fitting:
            return min(
                fitting,
                key=lambda it: (
                    it.traits.target != traits.target,
                    it.traits.vectors[:1] != traits.vectors[:1],
                    abs(it.incident.start - report.start),
                ),
            )
        start, end = to_microseconds(report.start), to_microseconds(report.end)
        if any(closed.covers(start, end, traits) for closed in self._closed):
            return None
        return self._add(Attack(replace(report, id=self._free_id(report))))

    def _goes_on_in(self, attack: Attack, report: Incident, seers: list[Sensing]) -> bool:
        """Clocks may differ, so only a sensor's own earlier reports can show that this is a later attack.

        That happens only in a replay, where the earlier attack has had no time to close.
        """
        for sensor in seers:
            witness = self._witnessed[sensor.key].get(attack)
            if not witness or sensor.is_live or to_microseconds(report.start) <= witness.joins_until:
                return True
        return False

    def _free_id(self, report: Incident) -> str:
        id = report.id
        while id in self.open or any(closed.id == id for closed in self._closed):
            id = f"{key_of(f'{id} {report.end}'):016x}"[:8]
        return id

    def _witness(self, attack: Attack, sensor: SensorKey) -> Witness:
        if attack not in self._witnessed[sensor]:
            self._witnessed[sensor][attack] = Witness(sensor)
            attack.state.witnesses.append(self._witnessed[sensor][attack])
        return self._witnessed[sensor][attack]

    def witnessing_sensors(self) -> list[SensorKey]:
        return [sensor for sensor, attacks in self._witnessed.items() if attacks]

    def hand_over(self, gone: SensorKey, heir: SensorKey, jump: Jump, arrival: float) -> None:
        """Another sensor speaks for one that the watch no longer has."""
        for attack, witness in self._witnessed.pop(gone).items():
            if attack in self._witnessed[heir]:
                attack.state.witnesses.remove(witness)
            else:
                witness.sensor, self._witnessed[heir][attack] = heir, witness
                witness.after_break(jump)
                attack.checked_at = arrival

    def after_break(self, sensor: SensorKey, jump: Jump, is_live: bool, arrival: float) -> None:
        """A gap in a replay is time without traffic, as in a scan, unless the attack was stale in it."""
        if jump.is_back:
            self._closed = deque((closed for closed in self._closed if closed.benign), MAX_CLOSED)
        for attack, witness in self._witnessed[sensor].items():
            if jump.before is None or jump.is_back or is_live or attack.state.stale_since is not None:
                witness.after_break(jump)
                if witness.phase is Phase.CHECKING:
                    attack.checked_at = arrival

    def check(self, sensor: SensorKey, flows: np.ndarray, now: int) -> None:
        for attack, witness in self._witnessed[sensor].items():
            if witness.phase is Phase.CHECKING:
                witness.check(flows, now, attack.incident)

    def judged_until(self, sensor: SensorKey, time: int, arrival: float) -> None:
        for attack, witness in self._witnessed[sensor].items():
            is_checking = witness.phase is Phase.CHECKING and arrival < attack.checked_at + CHECK_SECONDS
            witness.says_over |= time >= witness.over_at and not is_checking

    def over(self) -> Iterator[Attack]:
        for attack in list(self.open.values()):
            agreed = all(witness.says_over for witness in attack.state.witnesses)
            if agreed and not attack.is_reported and attack.state.merged_into not in self.open:
                yield attack

    def surplus(self) -> list[Attack]:
        """Past the limit, the smallest of those that no pipeline is reporting on."""
        if len(self.open) <= MAX_OPEN:
            return []
        ranked = sorted(self.open.values(), key=lambda attack: (attack.is_reported, attack.incident.peak_pps))
        return ranked[: len(self.open) - MAX_OPEN]

    def close(self, attack: Attack, benign: bool) -> Closed:
        del self.open[attack.id]
        for witness in attack.state.witnesses:
            del self._witnessed[witness.sensor][attack]
        for stage, reports in attack.stages.items():
            for id in reports.open:
                del self._owners[stage][id]
        start, end = to_microseconds(attack.incident.start), to_microseconds(attack.incident.end)
        self._closed.append(Closed(id=attack.id, traits=attack.traits, start=start, end=end, benign=benign))
        return self._closed[-1]
