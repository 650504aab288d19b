"""Routes each sensor's flows to its clock and its lane, and passes the lanes' incidents to the registry."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from firstseen.detection.thresholds import QUIET_SECONDS
from firstseen.flows.numbering import rows_by_number
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.incidents.incident import Incident
from firstseen.pipeline import Pipeline
from firstseen.service.attacks.registry import AttackRegistry
from firstseen.service.attacks.sensor_view import SensorKey
from firstseen.service.clocks import PACKETS, RECORDS, Jump, SensorClock
from firstseen.service.lanes import FileLane, Lane, MakePipeline, PacketLane, RecordLane
from firstseen.service.live.source import NO_FLOWS, Delivery, Source

FEW_LANES, MAX_LANES = 8, 64
"""Each step of a lane has a fixed cost. So once there are FEW_LANES, the further sensors of a source share a
lane if their clocks agree. Once there are MAX_LANES, they share it even if their clocks do not."""
CLOCKS_AGREE_WITHIN = 120 * SECOND
MAX_DELAY_SECONDS = 330
"""A lane waits no longer than this for late records. Those that come even later are judged on their own."""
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
    numbers = flows["sensor"].copy()
    if len(flows) and numbers.min() == numbers.max():
        yield int(numbers[0]), flows
        return
    for number, rows in enumerate(rows_by_number(numbers)):
        if len(rows):
            yield number, flows.take(rows)


def _delay(source: Source, name: str) -> int:
    return int(min(source.reading.delays.get(name, 0), MAX_DELAY_SECONDS) * SECOND)


class Intake:
    def __init__(
        self,
        sources: list[Source],
        registry: AttackRegistry,
        make_pipeline: MakePipeline,
        prefix: str,
        began: float,
    ) -> None:
        """`prefix` goes before each sensor's name in incidents. `began` is the watch's monotonic start."""
        self.sensors: dict[SensorKey, ClockedSensor] = {}
        self._sources = {source.name for source in sources}
        self._registry, self._make_pipeline = registry, make_pipeline
        self._prefix, self._began = prefix, began
        self._lanes: defaultdict[Lane, dict[str, ClockedSensor]] = defaultdict(dict)
        """The sensors of each lane, by their names in incidents."""
        self._shared_lanes: dict[tuple[str, bool], Lane] = {}
        """By the source's name, and whether the lane is for a sensor's own records."""

    @property
    def pipelines(self) -> list[Pipeline]:
        return [pipeline for lane in self._lanes for pipeline in lane.pipelines]

    @property
    def settled_pipelines(self) -> list[Pipeline]:
        """Each record goes through exactly one of these."""
        return [lane.pipelines[0] for lane in self._lanes]

    def take(self, delivery: Delivery, arrival: float) -> Iterator[tuple[ClockedSensor, np.ndarray]]:
        """Yields each sensor's flows, after its clock and its lane have taken them."""
        source, batch = delivery.source, delivery.batch
        updated_lanes: set[Lane] = set()
        for number, flows in _by_sensor(batch.flows):
            name = source.reading.sensors[number]
            sensor = self._find_sensor(source, SensorKey(source.name, name, delivery.of_records), flows)
            if isinstance(sensor.lane, RecordLane) and sensor.lane not in updated_lanes:
                updated_lanes.add(sensor.lane)
                names = (member.key.name for member in self._lanes[sensor.lane].values())
                sensor.lane.delay = max(_delay(source, name) for name in names)
            self._take_from(sensor, flows, arrival)
            yield sensor, flows
        # A file's lane takes the batch whole. Another shared lane has its flows, and needs only the time.
        if lane := self._shared_lanes.get((source.name, delivery.of_records)):
            lane.take(batch if isinstance(lane, FileLane) else batch._replace(flows=NO_FLOWS), arrival)

    def _find_sensor(self, source: Source, key: SensorKey, flows: np.ndarray) -> ClockedSensor:
        if key not in self.sensors:
            clock = SensorClock(RECORDS if key.sends_records else PACKETS)
            self._add_to_lane(ClockedSensor(key, clock, self._choose_lane(source, key, flows)))
        return self.sensors[key]

    def _add_to_lane(self, sensor: ClockedSensor) -> None:
        self.sensors[sensor.key] = self._lanes[sensor.lane][self._prefix + sensor.key.name] = sensor
        sensor.lane.clocks.append(sensor.clock)

    def _choose_lane(self, source: Source, key: SensorKey, flows: np.ndarray) -> Lane:
        """Packets and samples are timed where they arrive, so all their sensors in a source share a lane."""
        kind: type[Lane] = RecordLane if key.sends_records else PacketLane
        if not source.reading.live:
            kind = FileLane
        place = (key.source, key.sends_records)
        shared = self._shared_lanes.get(place)
        if kind is RecordLane and len(self._lanes) < MAX_LANES:
            disagrees = shared is not None and abs(np.median(flows["end"]) - shared.now) > CLOCKS_AGREE_WITHIN
            if len(self._lanes) < FEW_LANES or disagrees:
                return RecordLane(self._make_pipeline)
        if shared is None:
            shared = self._shared_lanes[place] = kind(self._make_pipeline)
        return shared

    def _split_lane_if_apart(self, sensor: ClockedSensor) -> None:
        """A sensor whose clock has jumped away from the others in its lane gets a lane of its own."""
        lane = sensor.lane
        others = [clock for clock in lane.clocks if clock is not sensor.clock]
        may_leave = others and isinstance(lane, RecordLane) and len(self._lanes) < MAX_LANES
        if may_leave and abs(sensor.clock.now - max(clock.now for clock in others)) > CLOCKS_AGREE_WITHIN:
            lane.clocks, sensor.lane = others, RecordLane(self._make_pipeline)
            lane.finish()
            self._report(lane)
            del self._lanes[lane][self._prefix + sensor.key.name]
            self._add_to_lane(sensor)
            sensor.lane.delay = lane.delay

    def _take_from(self, sensor: ClockedSensor, flows: np.ndarray, arrival: float) -> None:
        was_live, is_file = sensor.is_live, isinstance(sensor.lane, FileLane)
        if jump := sensor.clock.see(flows["end"], arrival):
            self._split_lane_if_apart(sensor)
        lane = sensor.lane
        if jump and jump.before is None:
            self._adopt_attacks(sensor, jump, arrival, lambda gone: gone.name == sensor.key.name)
        if jump and jump.is_back and not is_file:
            # A pipeline's time cannot run backwards, so the old stretch of time is finished first.
            lane.take(FlowBatch(flows[: jump.first_record]), arrival)
            lane.finish()
            self._report(lane)
            flows = flows[jump.first_record :]
        if jump and (jump.before is None or not is_file):
            self._registry.after_break(sensor.key, jump, was_live, arrival)
        self._registry.check(sensor.key, flows, sensor.clock.now)
        if not is_file:
            lane.take(FlowBatch(flows), arrival)

    def _adopt_attacks(
        self, sensor: ClockedSensor, jump: Jump, arrival: float, is_suitable: Callable[[SensorKey], bool]
    ) -> None:
        """After a restart with other sources, the sensor takes over open attacks from those now gone."""
        for gone in self._registry.reporting_sensors():
            if gone.source not in self._sources and is_suitable(gone):
                self._registry.hand_over(gone, sensor.key, jump, arrival)

    def judge(self, arrival: float) -> None:
        """Lets each lane do the work that is due, and tells the registry how far each sensor is judged."""
        for lane in self._lanes:
            lane.work(arrival)
            self._report(lane)
        for key, sensor in self.sensors.items():
            self._registry.judged_until(key, min(sensor.clock.now, sensor.lane.judged_until), arrival)
        if self.sensors and arrival >= self._began + QUIET_SECONDS:
            # No sensor of the same name has come for these attacks, and they need one in order to close.
            sensor = next(iter(self.sensors.values()))
            self._adopt_attacks(sensor, Jump(None, sensor.clock.now), arrival, lambda gone: True)

    def end(self, source: Source, is_whole: bool) -> None:
        """When a recording has been read whole, its attacks are over. Those of a live source stay open."""
        sensors = [sensor for key, sensor in self.sensors.items() if key.source == source.name]
        is_recording = is_whole and not any(sensor.is_live for sensor in sensors)
        for lane in dict.fromkeys(sensor.lane for sensor in sensors):
            if is_recording:
                lane.finish()
            else:
                lane.flush()
            self._report(lane)
        if is_recording:
            for sensor in sensors:
                self._registry.judged_until(sensor.key, _END_OF_TIME, float("inf"))

    def when_settled(self, source: Source) -> Callable[[], bool]:
        """Returns a test of whether all that the source has delivered so far has had its final judgement."""
        times = [
            (sensor, sensor.clock.now) for key, sensor in self.sensors.items() if key.source == source.name
        ]
        # A clock that is now earlier has jumped back, and that has finished its lane.
        return lambda: all(
            sensor.lane.settled_until > time or sensor.clock.now < time for sensor, time in times
        )

    def _report(self, lane: Lane) -> None:
        for reports in lane.reports():
            labelled = list(map(self._with_prefix, reports.incidents))
            self._registry.take(reports._replace(incidents=labelled), self._lanes[lane])

    def _with_prefix(self, incident: Incident) -> Incident:
        rates = {self._prefix + name: rate for name, rate in incident.sensor_pps.items()}
        return replace(incident, sensors=[self._prefix + name for name in incident.sensors], sensor_pps=rates)
