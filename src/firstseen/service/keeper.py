"""A watch's only tie to the workspace. On its own thread, so detection goes on while the database is away."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from firstseen.app.settings import Retention, Settings
from firstseen.app.workspace import Workspace
from firstseen.detection.local import LocalKnowledge
from firstseen.incidents.incident import SEVERITIES, Incident
from firstseen.openset.detector import Detector
from firstseen.service.health import HEARTBEAT_SECONDS, QueueHealth, WatchHealth
from firstseen.service.spool import MAX_ITEMS, Spool
from firstseen.service.triggers import BackgroundDiscovery
from firstseen.workspace.database import UnavailableError
from firstseen.workspace.evidence import pack_incident, unpack_incident
from firstseen.workspace.packing import wall_time
from firstseen.workspace.watches import TRAFFIC_KEPT, TRAFFIC_STEP, WatchStore

QUEUE = "workspace"
SENSORS = "sensors"
"""Those that may have an incident open, for the next start to close if this one is killed."""
POLL_SECONDS, PRUNE_SECONDS, PARTING_SECONDS = 0.5, 600, 20
INCIDENTS_AT_ONCE = 200


@dataclass(frozen=True)
class Knowledge:
    version: int
    detector: Detector
    local: LocalKnowledge


def apply_retention(workspace: Workspace, retention: Retention) -> None:
    before = datetime.now(UTC) - timedelta(days=retention.days) if retention.days else None
    workspace.incidents.prune(before, retention.max_incidents)
    WatchStore(workspace.database).prune()


class Keeper:
    def __init__(
        self, workspace: Workspace, spool: Spool, settings: Settings, note: Callable[[str], None]
    ) -> None:
        self.health: WatchHealth | None = None
        """The watch puts its latest here."""
        self._workspace, self._spool, self._settings, self._note = workspace, spool, settings, note
        self._watches = WatchStore(workspace.database)
        self._discovery = BackgroundDiscovery(workspace, settings.triggers, note)
        self._changes = workspace.changes()
        self.knowledge = self._load_knowledge()
        self._volumes: dict[int, tuple[int, int]] = {}
        self._sensors: set[str] = set()
        self._sent = self._failures = 0
        self._trouble = ""
        self._reported = self._pruned = float("-inf")
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="keeper", daemon=True)

    def start(self) -> None:
        """First settles what this watch left behind when it was killed."""
        self._store_incidents()
        if sensors := self._spool.peek(SENSORS, MAX_ITEMS):
            self._workspace.incidents.close_open([json.loads(item.body) for item in sensors])
            self._spool.remove(SENSORS, sensors)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(PARTING_SECONDS)
        self._discovery.stop()
        if waiting := self._spool.waiting[QUEUE]:
            self._note(f"{waiting:,} incidents are not yet in the workspace; they wait for the next start")

    def keep(self, incident: Incident) -> None:
        for name in set(incident.sensors) - self._sensors if incident.open else ():
            self._sensors.add(name)
            self._spool.put(SENSORS, json.dumps(name), json.dumps(name).encode())
        self._spool.put(
            QUEUE, incident.id, pack_incident(incident), SEVERITIES.index(incident.severity), replace=True
        )

    def count_traffic(self, packets: int, size: int) -> None:
        step = wall_time() // TRAFFIC_STEP * TRAFFIC_STEP
        so_far = self._volumes.get(step, (0, 0))
        self._volumes[step] = (so_far[0] + packets, so_far[1] + size)
        self._volumes.pop(step - TRAFFIC_KEPT, None)

    def queue_health(self) -> QueueHealth:
        waiting, dropped = self._spool.waiting[QUEUE], self._spool.dropped[QUEUE]
        return QueueHealth(
            name=QUEUE, waiting=waiting, dropped=dropped, sent=self._sent, failures=self._failures
        )

    def _run(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            self._attempt(self._report, self._store_incidents, self._refresh, self._tidy)
        self._reported = float("-inf")
        self._attempt(self._store_incidents, self._report)

    def _attempt(self, *steps: Callable[[], None]) -> None:
        trouble = ""
        for step in steps:
            try:
                step()
            except Exception as error:  # Whatever fails, the other steps and the next round must come.
                trouble = str(error) or repr(error)
                if isinstance(error, UnavailableError):
                    break
        self._failures += bool(trouble)
        if trouble and not self._trouble:
            self._note(f"{trouble}; detection and alerts go on, and the workspace will catch up")
        elif self._trouble and not trouble:
            self._note("the workspace is back, and has caught up")
        self._trouble = trouble

    def _store_incidents(self) -> None:
        while items := self._spool.peek(QUEUE, INCIDENTS_AT_ONCE):
            self._workspace.incidents.record([unpack_incident(item.body) for item in items])
            self._spool.remove(QUEUE, items)
            self._sent += len(items)
            if len(items) < INCIDENTS_AT_ONCE:
                return

    def _report(self) -> None:
        if self.health and time.monotonic() >= self._reported + HEARTBEAT_SECONDS:
            volumes = dict(sorted(self._volumes.copy().items())[:1000])
            self._watches.report(self.health.name, self.health.model_dump(), volumes)
            self._reported = time.monotonic()
            for step in [step for step in volumes if step < self.health.reported - 2 * TRAFFIC_STEP]:
                if self._volumes.get(step) == volumes[step]:
                    del self._volumes[step]

    def _load_knowledge(self) -> Knowledge:
        model = self._workspace.models.active()
        local = self._workspace.local(self._settings.own, self._settings.named_networks())
        return Knowledge(model.version.number, model.detector, local)

    def _refresh(self) -> None:
        changes = self._workspace.changes()
        if any(changes[topic] != self._changes[topic] for topic in ("models", "local")):
            self.knowledge = self._load_knowledge()
        self._changes = changes

    def _tidy(self) -> None:
        if self.health:
            self._discovery.poll(self.health.judged, self.health.unknown)
        if time.monotonic() >= self._pruned + PRUNE_SECONDS:
            apply_retention(self._workspace, self._settings.retention)
            self._pruned = time.monotonic()
