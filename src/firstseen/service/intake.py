"""Leads each sensor's flows past its own clock into its lane, and the lanes' reports to the register."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from firstseen.detection.thresholds import QUIET_SECONDS
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.incidents.incident import Incident
from firstseen.pipeline import Pipeline
from firstseen.service.attacks.register import Register
from firstseen.service.attacks.witness import SensorKey
from firstseen.service.clocks import PACKETS, RECORDS, Jump, SensorClock
from firstseen.service.lanes import FileLane, Lane, MakePipeline, PacketLane, RecordLane
from firstseen.service.live.source import NO_FLOWS, Delivery, Source

FEW_LANES, MAX_LANES = 8, 64
"""Each step of a lane has a fixed cost. Past the first number, the sensors of a source share a lane if their
clocks agree, and past the second they all do."""
AGREEING = 120 * SECOND
MAX_DELAY_SECONDS = 330
"""A settled stage waits no longer than this. It judges later records too, but apart from the rest."""
_END_OF_TIME = 1 << 62


@dataclass
class ClockedSensor:
    key: SensorKey
    clock: SensorClock
    lane: Lane

    @property
    def is_live(self) -> bool:
        return self.clock.is_live and not isinstance(self.lane, FileLane)


def _by_sensor(flows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    numbers = flows["sensor"]
    if len(flows) and numbers.min() == numbers.max():
        yield int(numbers[0]), flows
    elif len(flows):
        order = np.argsort(numbers, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            yield int(numbers[rows[0]]), flows.take(rows)


def _delay(source: Source, name: str) -> int:
    return int(min(source.reading.delays.get(name, 0), MAX_DELAY_SECONDS) * SECOND)


class Intake:
    def __init__(
        self,
        sources: list[Source],
        register: Register,
        make_pipeline: MakePipeline,
        prefix: str,
        began: float,
    ) -> None:
        self.sensors: dict[SensorKey, ClockedSensor] = {}
        self._sources = {source.name for source in sources}
        self._register, self._make_pipeline, self._prefix, self._began = (
            register,
            make_pipeline,
            prefix,
            began,
        )
        self._lanes: defaultdict[Lane, dict[str, ClockedSensor]] = defaultdict(dict)
        """The sensors of each, by their names in incidents."""
        self._shared_lanes: dict[tuple[str, bool], Lane] = {}

    @property
    def pipelines(self) -> list[Pipeline]:
        return [pipeline for lane in self._lanes for pipeline in lane.pipelines]

    @property
    def settled_pipelines(self) -> list[Pipeline]:
        """Between them they see each record once."""
        return [lane.pipelines[0] for lane in self._lanes]

    def take(self, delivery: Delivery, arrival: float) -> Iterator[tuple[ClockedSensor, np.ndarray]]:
        """Yields each sensor's part, once that has been taken."""
        source, batch = delivery.source, delivery.batch
        for number, flows in _by_sensor(batch.flows):
            name = source.reading.sensors[number]
            sensor = self._sensor(source, SensorKey(source.name, name, delivery.of_records), flows)
            if isinstance(sensor.lane, RecordLane):
                sensor.lane.delay = max(
                    _delay(source, it.key.name) for it in self._lanes[sensor.lane].values()
                )
            self._take_from(sensor, flows, arrival)
            yield sensor, flows
        if lane := self._shared_lanes.get((source.name, delivery.of_records)):
            lane.take(batch if isinstance(lane, FileLane) else batch._replace(flows=NO_FLOWS), arrival)

    def _sensor(self, source: Source, key: SensorKey, flows: np.ndarray) -> ClockedSensor:
        if key not in self.sensors:
            clock = SensorClock(RECORDS if key.sends_records else PACKETS)
            self._enter(ClockedSensor(key, clock, self._lane(source, key, flows)))
        return self.sensors[key]

    def _enter(self, sensor: ClockedSensor) -> None:
        self.sensors[sensor.key] = self._lanes[sensor.lane][self._prefix + sensor.key.name] = sensor
        sensor.lane.clocks.append(sensor.clock)

    def _lane(self, source: Source, key: SensorKey, flows: np.ndarray) -> Lane:
        """Samples are timed when they arrive, so all the agents on one port have the same clock."""
        kind = FileLane if not source.reading.live else RecordLane if key.sends_records else PacketLane
        shared = self._shared_lanes.get(place := (key.source, key.sends_records))
        if kind is RecordLane and len(self._lanes) < MAX_LANES:
            disagrees = shared is not None and abs(np.median(flows["end"]) - shared.now) > AGREEING
            if len(self._lanes) < FEW_LANES or disagrees:
                return RecordLane(self._make_pipeline)
        return self._shared_lanes.setdefault(place, shared or kind(self._make_pipeline))

    def _leave_if_apart(self, sensor: ClockedSensor) -> None:
        """A sensor whose clock has stepped away from those in its lane gets a lane of its own."""
        lane = sensor.lane
        others = [clock for clock in lane.clocks if clock is not sensor.clock]
        may_leave = others and isinstance(lane, RecordLane) and len(self._lanes) < MAX_LANES
        if may_leave and abs(sensor.clock.now - max(clock.now for clock in others)) > AGREEING:
            lane.clocks, sensor.lane = others, RecordLane(self._make_pipeline)
            lane.finish()
            self._report(lane)
            del self._lanes[lane][self._prefix + sensor.key.name]
            self._enter(sensor)
            sensor.lane.delay = lane.delay

    def _take_from(self, sensor: ClockedSensor, flows: np.ndarray, arrival: float) -> None:
        was_live, is_file = sensor.is_live, isinstance(sensor.lane, FileLane)
        if jump := sensor.clock.see(flows["end"], arrival):
            self._leave_if_apart(sensor)
        lane = sensor.lane
        if jump and jump.before is None:
            self._inherit(sensor, jump, arrival, lambda gone: gone.name == sensor.key.name)
        if jump and jump.is_back and not is_file:
            lane.take(FlowBatch(flows[: jump.first_record]), arrival)
            lane.finish()
            self._report(lane)
            flows = flows[jump.first_record :]
        if jump and (jump.before is None or not is_file):
            self._register.after_break(sensor.key, jump, was_live, arrival)
        self._register.check(sensor.key, flows, sensor.clock.now)
        if not is_file:
            lane.take(FlowBatch(flows), arrival)

    def _inherit(
        self, heir: ClockedSensor, jump: Jump, arrival: float, is_suitable: Callable[[SensorKey], bool]
    ) -> None:
        """The watch may have been started again with other sources than those that saw an attack."""
        for gone in self._register.witnessing_sensors():
            if gone.source not in self._sources and is_suitable(gone):
                self._register.hand_over(gone, heir.key, jump, arrival)

    def judge(self, arrival: float) -> None:
        for lane in self._lanes:
            lane.work(arrival)
            self._report(lane)
        for key, sensor in self.sensors.items():
            self._register.judged_until(key, min(sensor.clock.now, sensor.lane.judged_until), arrival)
        if self.sensors and arrival >= self._began + QUIET_SECONDS:
            heir = next(iter(self.sensors.values()))
            self._inherit(heir, Jump(None, heir.clock.now), arrival, lambda gone: True)

    def end(self, source: Source, is_whole: bool) -> None:
        """The end of a recording is the end of its attacks. When a live source ends, nobody knows."""
        sensors = [sensor for key, sensor in self.sensors.items() if key.source == source.name]
        is_recording = is_whole and not any(sensor.is_live for sensor in sensors)
        for lane in dict.fromkeys(sensor.lane for sensor in sensors):
            lane.finish() if is_recording else lane.flush()
            self._report(lane)
        for sensor in sensors if is_recording else ():
            self._register.judged_until(sensor.key, _END_OF_TIME, float("inf"))

    def when_settled(self, source: Source) -> Callable[[], bool]:
        """Gives a test of whether all that the source has delivered so far has been judged for good."""
        times = [(it, it.clock.now) for key, it in self.sensors.items() if key.source == source.name]
        return lambda: all(it.lane.settled_until > time or it.clock.now < time for it, time in times)

    def _report(self, lane: Lane) -> None:
        for reports in lane.reports():
            labelled = list(map(self._labelled, reports.incidents))
            self._register.take(reports._replace(incidents=labelled), self._lanes[lane])

    def _labelled(self, incident: Incident) -> Incident:
        rates = {self._prefix + name: rate for name, rate in incident.sensor_pps.items()}
        return replace(incident, sensors=[self._prefix + name for name in incident.sensors], sensor_pps=rates)
