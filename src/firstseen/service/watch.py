"""The watch loop: deliveries from live sources are judged, and what becomes of each attack is told."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from queue import Empty
from threading import Event as Flag

from firstseen.app.settings import Settings
from firstseen.cohorts.networks import NetworkMap
from firstseen.detection.limits import Limits
from firstseen.detection.local import LocalKnowledge
from firstseen.errors import InputError
from firstseen.flows.schema import SECOND
from firstseen.openset.detector import Detector
from firstseen.pipeline import Pipeline
from firstseen.service.alerts.channels import Channels, make_senders
from firstseen.service.attacks.announcer import Announcer, load_register
from firstseen.service.attacks.attack import Attack
from firstseen.service.events import Event, Reason
from firstseen.service.health import WatchHealth
from firstseen.service.home import Home
from firstseen.service.intake import Intake
from firstseen.service.lanes import EARLY_MEMORY_SECONDS
from firstseen.service.live.source import Delivery, Source
from firstseen.service.live.waiting_bookmarks import WaitingBookmarks
from firstseen.service.network_loads import NetworkLoads
from firstseen.service.recorder import Recorder
from firstseen.service.sensors import Sensors
from firstseen.workspace.packing import wall_time

LOOK_SECONDS = 0.05
LOOKING_SHARE_WHEN_BUSY, LOOKING_SHARE_WHEN_IDLE = 0.2, 0.5
"""With thousands of incidents open, the watch looks at them less often, so as to keep reading."""
LONGEST_STALE = 24 * 3600 * SECOND
CLOSED_EARLY = "incidents closed early, past the limit"
RECENT_LOST = "half minutes of recent traffic that were not stored"


@dataclass
class Operator:
    """Whoever runs the watch: what it shows them, and what they ask of it."""

    show: Callable[[Event], None]
    note: Callable[[str], None]
    load_settings: Callable[[], Settings]
    stopping: Flag = field(default_factory=Flag)
    wants_reload: bool = False


class Watch:
    def __init__(
        self, sources: list[Source], home: Home, recorder: Recorder, channels: Channels, operator: Operator
    ) -> None:
        self._sources, self._home, self._recorder = sources, home, recorder
        self._channels, self._operator, self._running = channels, operator, set(sources)
        began, prefix = time.monotonic(), home.sensor_prefix
        self._register = load_register(home.spool, operator.note)
        self._announcer = Announcer(home.spool, channels, operator.show)
        self._intake = Intake(sources, self._register, self._make_pipeline, prefix, began)
        self._sensors = Sensors(sources, prefix, began)
        self._bookmarks = {source: WaitingBookmarks() for source in sources}
        self._sampling = dict.fromkeys(sources, 1)
        self._knowledge, self._local = recorder.knowledge, LocalKnowledge()
        self._loads = NetworkLoads(NetworkMap(recorder.settings.named_networks()))
        self._dropped: Counter[str] = Counter()
        self._losses, self._refresh = recorder.losses, True
        self._error: Exception | None = None
        self._apply_knowledge()
        self.health = recorder.health = self._health(began)

    @property
    def detector(self) -> Detector:
        return self._knowledge.detector

    def run(self) -> None:
        """Returns when the sources have ended or the operator has stopped it. What is still open is stale."""
        self.look(time.monotonic())  # What a killed watch left open is stale until its sensors speak.
        for source in self._sources:
            source.start()
        deliveries = self._sources[0].inlet.deliveries
        looked, cost = 0.0, 0.0
        while self._running:
            with suppress(Empty):
                self.take(deliveries.get(timeout=LOOK_SECONDS), time.monotonic())
            share = LOOKING_SHARE_WHEN_IDLE if deliveries.empty() else LOOKING_SHARE_WHEN_BUSY
            if (now := time.monotonic()) >= looked + max(LOOK_SECONDS, cost / share) or not self._running:
                self.look(now)
                looked, cost = now, time.monotonic() - now
        if self._error:
            raise self._error

    def take(self, delivery: Delivery, arrival: float) -> None:
        source = delivery.source
        if len(delivery.batch.flows):
            self._recorder.count_traffic(*self._sensors.count(source, delivery.batch.flows, arrival))
        for sensor, flows in self._intake.take(delivery, arrival):
            self._sensors.set_time(source.name, sensor.key.name, sensor.clock.now)
            self._loads.count(sensor.key, flows, sensor.clock.now, arrival)
        if delivery.bookmark:
            self._bookmarks[source].add(delivery.bookmark, self._intake.when_settled(source), arrival)
        if delivery.error:
            self._stop(delivery.error)
        if delivery.ended:
            self._running.discard(source)
            self._sensors.end(source)
            self._intake.end(source, is_whole=not self._operator.stopping.is_set())

    def look(self, arrival: float) -> None:
        if self._operator.wants_reload:
            self._reload()
        self._take_up_knowledge()
        self._intake.judge(arrival)
        self._announcer.of_sensors(
            self._sensors.changes(arrival, self._recorder.settings.silent_after_seconds)
        )
        self._close_finished()
        self._announce_open(arrival)
        try:
            self._announcer.commit()
        except OSError as error:  # Nobody reads standard output any more.
            self._stop(error)
        self._save_bookmarks()
        self._note_sources()
        self.health = self._recorder.health = self._health(arrival)

    def _close_finished(self) -> None:
        for attack in self._register.over():
            self._close(attack, "over")
        for attack in list(self._register.open.values()):
            if attack.state.stale_since and wall_time() > attack.state.stale_since + LONGEST_STALE:
                reasons = [
                    *attack.incident.reasons,
                    "it was taken to be over after its sensors were silent for a day",
                ]
                attack.incident = replace(attack.incident, reasons=reasons)
                self._close(attack, "over")
        for attack in self._register.surplus():
            self._dropped[CLOSED_EARLY] += 1
            self._close(attack, "over")

    def _close(self, attack: Attack, reason: Reason) -> None:
        closed = self._register.close(attack, benign=reason == "benign")
        # Only a followed log gives the same rows again after a restart.
        logs = {source.name for source in self._sources if source.is_read_again}
        may_return = any(witness.sensor.source in logs for witness in attack.state.witnesses)
        self._announcer.of_closed(attack, reason, remember=closed if may_return else None)

    def _announce_open(self, arrival: float) -> None:
        losses, self._losses = self._losses, self._recorder.losses
        for attack in self._register.open.values():
            undecided = [it.sensor for it in attack.state.witnesses if not it.says_over]
            sensors = undecided or [it.sensor for it in attack.state.witnesses]
            stale = not any(self._sensors.is_sending(sensor.source, sensor.name) for sensor in sensors)
            self._announcer.of_open(attack, stale, arrival, self._refresh)
            if losses != self._losses or not self._running:
                self._announcer.save(attack)
        self._refresh = False

    def _stop(self, error: Exception) -> None:
        self._error = self._error or error
        self._operator.stopping.set()

    def _make_pipeline(self, is_early: bool) -> Pipeline:
        names, history = self._sources[0].reading.sensors, self._recorder.history
        detector, local = self._knowledge.detector, self._local
        if is_early:
            return Pipeline(
                detector, names, local, history=history, learning=False, memory_seconds=EARLY_MEMORY_SECONDS
            )
        pipeline = Pipeline(detector, names, local, history=history)
        pipeline.observe(self._recorder.recent.observe)
        return pipeline

    def _reload(self) -> None:
        """All is checked before anything changes."""
        self._operator.wants_reload, old = False, self._recorder.settings
        try:
            settings = self._operator.load_settings()
            senders = make_senders(settings, self._home.name)
            for source in self._sources:
                source.check(settings)
            self._home.use(settings)
        except (InputError, OSError) as error:
            self._operator.note(f"the new settings are refused, and the old ones stay: {error}")
            return
        for source in self._sources:
            source.use(settings)
        self._channels.use(senders)
        self._recorder.use(settings)
        self._loads, self._refresh = NetworkLoads(NetworkMap(settings.named_networks())), True
        self._apply_knowledge()
        fixed = [key for key in ("name", "metrics") if getattr(settings, key) != getattr(old, key)]
        self._operator.note(
            "reloaded the settings" + "".join(f"; a new {key} needs a restart" for key in fixed)
        )

    def _take_up_knowledge(self) -> None:
        previous, self._knowledge = self._knowledge, self._recorder.knowledge
        if self._knowledge is not previous:
            self._apply_knowledge()
        if self._knowledge.version != previous.version:
            self._operator.note(f"now using traffic model version {self._knowledge.version}")

    def _apply_knowledge(self) -> None:
        """Also closes the attacks that an analyst has since called benign."""
        previous, own, networks = self._local, self._recorder.settings.own, self._loads.networks.networks
        self._local = replace(self._knowledge.local, own=list(own), networks=networks)
        for pipeline in self._intake.pipelines:
            pipeline.detector, pipeline.local = self._knowledge.detector, self._local
        if self._register.open:
            before, now = Limits(previous), Limits(self._local)
            for attack in list(self._register.open.values()):
                if attack.is_excused(now) and not attack.is_excused(before):
                    self._close(attack, "benign")

    def _note_sources(self) -> None:
        for text in self._sensors.clock_notes():
            self._operator.note(text)
        for source in self._sources:
            if (one_in := source.keep_one_in) != self._sampling[source]:
                self._sampling[source] = one_in
                sampling = f"overloaded: sampling 1 in {one_in}, with counts scaled to match"
                self._operator.note(f"{source.name}: {sampling if one_in > 1 else 'no longer sampling'}")

    def _save_bookmarks(self) -> None:
        for source, bookmarks in self._bookmarks.items():
            try:
                bookmarks.save(finished=source not in self._running)
            except InputError as error:
                source.reading.note(f"the place in a log is not saved: {error}")

    def _health(self, arrival: float) -> WatchHealth:
        pipelines, attacks = self._intake.settled_pipelines, self._register.open.values()
        self._dropped[RECENT_LOST] = self._recorder.recent.dropped
        return WatchHealth(
            name=self._home.name,
            reported=wall_time(),
            running=bool(self._running),
            model_version=self._knowledge.version,
            sensors=self._sensors.health(),
            sources=[source.health() for source in self._sources],
            queues=[self._recorder.queue_health(), *self._channels.health()],
            dropped=sum((pipeline.dropped for pipeline in pipelines), +self._dropped),
            judged=sum(pipeline.judged for pipeline in pipelines),
            unknown=sum(pipeline.unknown for pipeline in pipelines),
            open_incidents=[attack.id for attack in attacks],
            stale_incidents=[attack.id for attack in attacks if attack.state.stale_since],
            open_by_network=Counter(filter(None, (attack.incident.network for attack in attacks))),
            load_by_network=self._loads.busiest(arrival),
        )
