"""Joins the reports that scans, restarts and sensors make of one attack, and counts nothing twice."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firstseen.incidents.incident import SEVERITIES, Incident, to_datetime
from firstseen.incidents.totals import MAX_CHART_POINTS
from firstseen.rows import UNKNOWN
from firstseen.workspace.packing import to_microseconds


class Sighting(NamedTuple):
    """What one run of the pipeline reported."""

    id: str
    sensors: list[str]
    start: int
    end: int
    open: bool
    flows: int
    packets: int
    bytes: int

    @classmethod
    def of(cls, it: Incident) -> "Sighting":
        start, end = to_microseconds(it.start), to_microseconds(it.end)
        return cls(it.id, sorted(it.sensors), start, end, it.open, it.flows, it.packets, it.bytes)

    def covers(self, other: "Sighting") -> bool:
        return set(other.sensors) <= set(self.sensors) and self.start <= other.start and other.end <= self.end

    def continues(self, other: "Sighting") -> bool:
        return other.open and self.id == other.id and set(other.sensors) <= set(self.sensors)


def add_sighting(earlier: Sequence[Sighting], new: Sighting) -> list[Sighting]:
    kept = [old for old in earlier if not (new.covers(old) or (new.continues(old) and new.end >= old.end))]
    if any(old.covers(new) for old in kept):
        return [old._replace(open=new.open) if new.continues(old) else old for old in kept]
    return [*kept, new]


def _totals(sightings: Sequence[Sighting]) -> dict[str, int]:
    """Counts add up over time. Sensors may see the same packets, so the one that saw most stands for all."""
    totals: dict[tuple[str, ...], np.ndarray] = defaultdict(lambda: np.zeros(3))
    counted_until: dict[tuple[str, ...], int] = {}
    for it in sorted(sightings, key=lambda it: it.start):
        sensors = tuple(it.sensors)
        fresh_from = max(it.start, counted_until.get(sensors, it.start))
        share = max(it.end - fresh_from, 0) / (it.end - it.start) if it.end > it.start else 1
        totals[sensors] += share * np.array([it.flows, it.packets, it.bytes], float)
        counted_until[sensors] = max(it.end, fresh_from)
    return dict(zip(("flows", "packets", "bytes"), map(round, np.max([*totals.values()], 0)), strict=True))


def _joined_rates(main: np.ndarray, other: np.ndarray) -> np.ndarray:
    if len(main):
        other = other[(other[:, 0] < main[0, 0]) | (other[:, 0] > main[-1, 0])]
    rates = np.concatenate([main, other])
    rates = rates[np.argsort(rates[:, 0])]
    return rates[np.linspace(0, len(rates) - 1, min(len(rates), MAX_CHART_POINTS)).astype(int)]


def join(stored: Incident, new: Incident, sightings: Sequence[Sighting]) -> Incident:
    """The largest sighting describes the attack, and all of them give its extent."""
    new_leads = new.packets >= max(it.packets for it in sightings) or stored.attack == UNKNOWN != new.attack
    main, other = (new, stored) if new_leads else (stored, new)
    sensors = sorted({*stored.sensors, *new.sensors})
    totals = _totals(sightings)
    return replace(
        main,
        id=stored.id,
        start=to_datetime(min(it.start for it in sightings)),
        end=to_datetime(max(it.end for it in sightings)),
        open=any(it.open for it in sightings),
        flows=totals["flows"],
        packets=totals["packets"],
        bytes=totals["bytes"],
        peak_pps=max(stored.peak_pps, new.peak_pps),
        peak_bps=max(stored.peak_bps, new.peak_bps),
        sources=max(stored.sources, new.sources),
        severity=max(stored.severity, new.severity, key=SEVERITIES.index),
        sensors=sensors,
        sensor_pps={name: max(it.sensor_pps.get(name, 0) for it in (stored, new)) for name in sensors},
        rates=_joined_rates(main.rates, other.rates),
    )
