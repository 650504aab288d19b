"""The watch loop: deliveries from live sources go through the pipeline, and what it finds is told."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from queue import Empty

from firstseen.errors import InputError
from firstseen.flows.schema import SECOND, FlowBatch
from firstseen.incidents.incident import Incident
from firstseen.pipeline import Pipeline
from firstseen.service.alerts.courier import Courier
from firstseen.service.events import Event, News
from firstseen.service.health import WatchHealth
from firstseen.service.keeper import Keeper
from firstseen.service.live.source import Delivery, Source
from firstseen.service.progress import Progress
from firstseen.service.sensors import Sensors
from firstseen.workspace.packing import wall_time

LOOK_SECONDS = 0.1
LOOKING_SHARE = 0.2
"""With thousands of incidents open, the watch looks at them less often, so as to keep reading."""
STORE_SECONDS = 5


@dataclass(frozen=True)
class Audience:
    show: Callable[[Event], None]
    note: Callable[[str], None]


@dataclass(frozen=True)
class Post:
    """Who a watch is, and where what it finds goes."""

    name: str
    sensor_prefix: str
    keeper: Keeper
    couriers: list[Courier]
    audience: Audience


class Watch:
    def __init__(self, sources: list[Source], post: Post, silent_after_seconds: float) -> None:
        self._sources, self._post, self._inlet = sources, post, sources[0].inlet
        names, self._knowledge = sources[0].reading.sensors, post.keeper.knowledge
        self._pipeline = Pipeline(self._knowledge.detector, names, self._knowledge.local)
        self._sensors = Sensors(names, sources, post.sensor_prefix, int(silent_after_seconds * SECOND))
        self._progress, self._news = Progress(sources), News()
        self._open: list[Incident] = []
        self._kept: dict[str, tuple[float, int]] = {}
        self._sampling = dict.fromkeys(sources, 1)
        self._fed = False
        self._error: Exception | None = None
        self.health = post.keeper.health = self._health()

    def run(self) -> None:
        """Returns when the sources have ended or the inlet was told to stop, with every incident closed."""
        for source in self._sources:
            source.start()
        next_look, looked_until = 0.0, None
        while self._progress.running:
            with suppress(Empty):
                self._take(self._inlet.deliveries.get(timeout=LOOK_SECONDS / 2))
            has_news = self._progress.time != looked_until and self._inlet.deliveries.empty()
            if (began := time.monotonic()) >= next_look or has_news:
                self._look()
                looked_until = self._progress.time
                next_look = began + max(LOOK_SECONDS, (time.monotonic() - began) / LOOKING_SHARE)
        self._close(self._pipeline.finish())
        self._open = []
        self._save_bookmarks(finished=True)
        self.health = self._post.keeper.health = self._health()
        if self._error:
            raise self._error

    def _take(self, delivery: Delivery) -> None:
        before, flows = self._progress.time, delivery.batch.flows
        self._progress.take(delivery)
        if len(flows):
            self._post.keeper.count_traffic(*self._sensors.count(delivery.source, flows, wall_time()))
        if len(flows) or self._progress.time != before:
            self._fed = True
            self._close(self._pipeline.feed(FlowBatch(flows, self._progress.time)))
        if delivery.error:
            self._stop(delivery.error)

    def _look(self) -> None:
        now = wall_time()
        self._take_up_knowledge()
        self._note_overload()
        for name, quiet in self._sensors.quiet(now).items():
            self._pipeline.hold(name, quiet)
        self._tell(self._sensors.changes(now))
        if self._fed:
            self._open, self._fed = [self._labelled(it) for it in self._pipeline.open_incidents()], False
        events = list(self._news.of_open(self._open, self._sensors.silent()))
        self._keep_open({event.subject for event in events})
        self._tell(events)
        self._save_bookmarks()
        self.health = self._post.keeper.health = self._health()

    def _keep_open(self, changed: set[str]) -> None:
        now = time.monotonic()
        for incident in self._open:
            kept_at, packets = self._kept.get(incident.id, (now, 0))
            if incident.id in changed or (packets != incident.packets and now >= kept_at + STORE_SECONDS):
                self._post.keeper.keep(incident)
                self._kept[incident.id] = (now, incident.packets)

    def _close(self, incidents: list[Incident]) -> None:
        for incident in map(self._labelled, incidents):
            self._post.keeper.keep(incident)
            self._kept.pop(incident.id, None)
            self._tell(self._news.of_closed([incident]))

    def _labelled(self, incident: Incident) -> Incident:
        prefix = self._post.sensor_prefix
        rates = {prefix + name: rate for name, rate in incident.sensor_pps.items()}
        return replace(incident, sensors=[prefix + name for name in incident.sensors], sensor_pps=rates)

    def _tell(self, events: Iterable[Event]) -> None:
        for event in events:
            for courier in self._post.couriers:
                courier.post(event)
            try:
                self._post.audience.show(event)
            except OSError as error:  # Standard output is closed or full.
                self._stop(error)

    def _stop(self, error: Exception) -> None:
        self._error = self._error or error
        self._inlet.stopping.set()

    def _take_up_knowledge(self) -> None:
        previous, self._knowledge = self._knowledge, self._post.keeper.knowledge
        if self._knowledge is not previous:
            self._pipeline.detector, self._pipeline.local = self._knowledge.detector, self._knowledge.local
        if self._knowledge.version != previous.version:
            self._post.audience.note(f"now using traffic model version {self._knowledge.version}")

    def _note_overload(self) -> None:
        for source in self._sources:
            if (one_in := source.keep_one_in) != self._sampling[source]:
                self._sampling[source] = one_in
                sampling = f"overloaded: sampling 1 in {one_in}, with counts scaled to match"
                self._post.audience.note(f"{source.name}: {sampling if one_in > 1 else 'no longer sampling'}")

    def _save_bookmarks(self, finished: bool = False) -> None:
        try:
            self._progress.save_bookmarks(finished)
        except InputError as error:
            self._sources[0].reading.note(f"the place in a log is not saved: {error}")

    def _health(self) -> WatchHealth:
        silent = self._sensors.silent()
        return WatchHealth(
            name=self._post.name,
            reported=wall_time(),
            running=bool(self._progress.running),
            model_version=self._knowledge.version,
            sensors=self._sensors.health(),
            sources=[source.health() for source in self._sources],
            queues=[self._post.keeper.queue_health(), *(courier.health() for courier in self._post.couriers)],
            dropped=dict(self._pipeline.dropped),
            judged=self._pipeline.judged,
            unknown=self._pipeline.unknown,
            open_incidents=[incident.id for incident in self._open],
            stale_incidents=[incident.id for incident in self._open if silent.issuperset(incident.sensors)],
        )
