"""Counts what each sensor sends, and notices when one falls silent."""

from collections.abc import Iterator

import numpy as np

from firstseen.flows.schema import CARRIER, SECOND
from firstseen.service.events import SensorEvent
from firstseen.service.health import SensorHealth
from firstseen.service.live.source import Source
from firstseen.workspace.packing import wall_time

QUIET_AFTER = 5 * SECOND
"""No incident closes on the word of a sensor that has said nothing for this long."""


class Sensors:
    """Until a source has named a sensor it stands for one, so that one that never speaks is missed too."""

    def __init__(self, names: list[str], sources: list[Source], prefix: str, silent_after: int) -> None:
        self._names, self._prefix, self._silent_after = names, prefix, silent_after
        self._sources = {source.name: source for source in sources}
        self._unheard = {source.name: self._new(source.name, source) for source in sources}
        self._heard: dict[str, SensorHealth] = {}

    def count(self, source: Source, flows: np.ndarray, now: int) -> tuple[int, int]:
        """Returns the packets and bytes that the records stand for."""
        numbers = flows["sensor"]
        sampling = np.where(flows["marks"] & CARRIER, 0, flows["sampling"]).astype(float)
        packets = np.bincount(numbers, (flows["src_packets"] + flows["dst_packets"]) * sampling)
        sizes = np.bincount(numbers, (flows["src_bytes"] + flows["dst_bytes"]) * sampling)
        records = np.bincount(numbers)
        rates = np.zeros(len(records), np.int64)
        rates[numbers] = flows["sampling"]
        for number in np.flatnonzero(packets):  # Reports of idle connections hold no packets.
            sensor = self._sensor(self._names[number], source)
            sensor.last_record, sensor.sampling = now, int(rates[number])
            sensor.records += int(records[number])
            sensor.packets += int(packets[number])
            sensor.bytes += int(sizes[number])
        return int(packets.sum()), int(sizes.sum())

    def _new(self, name: str, source: Source) -> SensorHealth:
        return SensorHealth(name=name, label=self._prefix + name, source=source.name, last_record=wall_time())

    def _sensor(self, name: str, source: Source) -> SensorHealth:
        if name not in self._heard:
            silent = source.name in self._unheard and self._unheard.pop(source.name).silent
            self._heard[name] = self._new(name, source).model_copy(update={"silent": silent})
        return self._heard[name]

    def quiet(self, now: int) -> dict[str, bool]:
        limit = min(QUIET_AFTER, self._silent_after)
        return {name: now - sensor.last_record > limit for name, sensor in self._heard.items()}

    def silent(self) -> set[str]:
        return {sensor.label for sensor in self._heard.values() if sensor.silent}

    def changes(self, now: int) -> Iterator[SensorEvent]:
        for sensor in [*self._heard.values(), *self._unheard.values()]:
            age = now - sensor.last_record
            was_silent, sensor.silent = sensor.silent, age > self._silent_after
            if sensor.silent and not was_silent:
                message = f"Sensor {sensor.label} is silent: no record for {age / SECOND:.0f} s"
                yield SensorEvent("sensor-silent", sensor.label, message)
            elif was_silent and not sensor.silent:
                yield SensorEvent("sensor-back", sensor.label, f"Sensor {sensor.label} is sending again")

    def health(self) -> list[SensorHealth]:
        return [
            sensor.model_copy(update={"sequence_gaps": self._sources[sensor.source].gaps.get(sensor.name, 0)})
            for sensor in [*self._heard.values(), *self._unheard.values()]
        ]
