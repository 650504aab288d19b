"""A watch's only tie to the workspace. On its own thread, so detection goes on while the database is away."""

import secrets
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from firstseen.app.recent import RecentTraffic
from firstseen.app.settings import Retention, Settings
from firstseen.app.workspace import Workspace
from firstseen.detection.builtin import builtin_model
from firstseen.detection.local import LocalKnowledge
from firstseen.history.history import History
from firstseen.history.sensor import SensorHistory
from firstseen.incidents.incident import Incident
from firstseen.service.health import HEARTBEAT_SECONDS, QueueHealth, WatchHealth
from firstseen.service.home import Home
from firstseen.service.knowledge import Knowledge
from firstseen.service.spool import MAX_ITEMS, OPEN_ATTACKS, TO_RECORD, Item
from firstseen.service.triggers import BackgroundDiscovery
from firstseen.workspace.database import UnavailableError
from firstseen.workspace.evidence import DamagedEvidenceError, unpack_incident
from firstseen.workspace.packing import wall_time
from firstseen.workspace.versions import BUILT_IN
from firstseen.workspace.watches import TRAFFIC_KEPT, TRAFFIC_STEP, WatchStore

POLL_SECONDS, PRUNE_SECONDS, REMIND_SECONDS, PARTING_SECONDS = 0.5, 600, 600, 25
HISTORY_SECONDS, HISTORY_SHARE = 30, 0.02
"""History is saved this often, unless that would take more than this share of the time."""
INCIDENTS_AT_ONCE = 200


def apply_retention(workspace: Workspace, retention: Retention) -> None:
    before = datetime.now(UTC) - timedelta(days=retention.days) if retention.days else None
    workspace.incidents.prune(before, retention.max_incidents)
    WatchStore(workspace.database).prune()


class Recorder:
    def __init__(
        self,
        workspace: Workspace | None,
        home: Home,
        settings: Settings,
        sensors: list[str],
        note: Callable[[str], None],
    ) -> None:
        """`workspace` is None if its server is away."""
        self.settings = settings
        self.health: WatchHealth | None = None
        """The watch puts its latest here."""
        self.losses = 0
        """How often the workspace was found empty, so that the watch must record its open incidents again."""
        self._stored_history: dict[str, SensorHistory] = {}
        self.history = History(lambda sensor: self._stored_history.pop(sensor, None), resume=True)
        self.recent = RecentTraffic(sensors, home.sensor_prefix)
        self._workspace, self._home, self._note = workspace, home, note
        self._discovery = BackgroundDiscovery(home.location, settings.triggers, note)
        self._identity: str | None = None
        self._changes: tuple[int, int] | None = None
        self._volumes: dict[int, tuple[int, int]] = {}
        self._sent = self._failures = 0
        self._remind_at: float | None = None
        self._report_at = self._prune_at = 0.0
        self._stopping = threading.Event()
        # Saving a large history takes long, and must not hold up incidents or a new model.
        self._threads = [
            threading.Thread(target=work, daemon=True) for work in (self._run, self._keep_traffic)
        ]
        if workspace:
            self._meet(workspace)
            self._refresh(workspace)
        else:
            self._recall_knowledge()
        for thread in self._threads:
            thread.start()

    def use(self, settings: Settings) -> None:
        self.settings = settings
        self._discovery.use(settings.triggers)

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(PARTING_SECONDS)
        self._discovery.stop()
        if self._workspace:
            self._workspace.close()
        if waiting := self._home.spool.waiting[TO_RECORD]:
            self._note(f"{waiting:,} incidents are not yet in the workspace; they wait for the next start")

    def count_traffic(self, packets: int, size: int) -> None:
        step = wall_time() // TRAFFIC_STEP * TRAFFIC_STEP
        so_far = self._volumes.get(step, (0, 0))
        self._volumes[step] = (so_far[0] + packets, so_far[1] + size)
        self._volumes.pop(step - TRAFFIC_KEPT, None)

    def queue_health(self) -> QueueHealth:
        waiting, dropped = self._home.spool.waiting[TO_RECORD], self._home.spool.dropped[TO_RECORD]
        return QueueHealth(
            name=TO_RECORD, waiting=waiting, dropped=dropped, sent=self._sent, failures=self._failures
        )

    def _recall_knowledge(self) -> None:
        copy = Knowledge.load_copy(self._home.folder)
        self.knowledge = copy or Knowledge(
            BUILT_IN, builtin_model(), LocalKnowledge(), secrets.token_urlsafe()
        )
        model = f"the last model, version {copy.version}" if copy else "the built-in model and no exceptions"
        self._note(f"detection starts with {model}, and the workspace will catch up")
        self._remind_at = time.monotonic() + REMIND_SECONDS

    def _run(self) -> None:
        while not self._stopping.wait(POLL_SECONDS):
            self._attempt(self._report, self._store_incidents, self._refresh, self._tidy)
        self._report_at = 0
        self._attempt(self._store_incidents, self._report)

    def _attempt(self, *steps: Callable[[Workspace], None]) -> None:
        trouble = ""
        for step in steps:
            try:
                self._home.make_again_if_removed()
                step(self._workspace or self._connect())
            except UnavailableError as error:
                trouble = str(error)
                self._disconnect()
                break
            except Exception as error:  # Whatever fails, the other steps and the next round must come.
                trouble = str(error) or repr(error)
        self._failures += bool(trouble)
        if trouble and time.monotonic() >= (self._remind_at or 0):
            self._remind_at = time.monotonic() + REMIND_SECONDS
            self._note(f"{trouble}; detection and alerts go on, and the workspace will catch up")
        elif not trouble and self._remind_at is not None and self._report_at > time.monotonic():
            self._remind_at = None
            self._note("the workspace is back, and has caught up")

    def _connect(self) -> Workspace:
        """A workspace that was removed is made again."""
        workspace = Workspace(self._home.location)
        try:
            self._meet(workspace)
        except BaseException:
            workspace.close()
            raise
        self._workspace = workspace
        return workspace

    def _disconnect(self) -> None:
        if self._workspace:
            self._workspace.close()
        self._workspace = None

    def _meet(self, workspace: Workspace) -> None:
        identity = workspace.database.setting("identity", secrets.token_hex)
        if self._identity is None:
            self._close_forgotten(workspace)
            self._load_history(workspace)
            self._discovery.move_lessons_if_due(workspace)
        elif identity != self._identity:
            self._note(
                f"the workspace {workspace.name} was removed, and has been made again; its closed incidents, "
                "models and exceptions are lost, and the open incidents are recorded anew"
            )
            self._changes, self.losses = None, self.losses + 1
        self._identity = identity

    def _close_forgotten(self, workspace: Workspace) -> None:
        """Closes what this watch left open and cannot resume, because its own file was lost."""
        self._store_incidents(workspace)
        for health in WatchStore(workspace.database).healths():
            if health["name"] == self._home.name:
                resumed = {item.subject for item in self._home.spool.peek(OPEN_ATTACKS, MAX_ITEMS)}
                workspace.incidents.close_open([sensor["label"] for sensor in health["sensors"]], resumed)

    def _load_history(self, workspace: Workspace) -> None:
        prefix = self._home.sensor_prefix
        watches = tuple(f"{health['name']}/" for health in WatchStore(workspace.database).healths())
        for name in workspace.history.sensors():
            is_ours = name.startswith(prefix) if prefix else not name.startswith(watches)
            if is_ours and (stored := workspace.history.load(name, self._note)) is not None:
                # What was learned while the database was away is far less than what it holds.
                sensor = name.removeprefix(prefix)
                (self.history.sensors if sensor in self.history.sensors else self._stored_history)[sensor] = (
                    stored
                )

    def _keep_traffic(self) -> None:
        save_at, is_last, trouble = time.monotonic() + HISTORY_SECONDS, False, ""
        while not is_last:
            is_last = self._stopping.wait(POLL_SECONDS)
            if not (workspace := self._workspace):
                continue
            try:
                if (began := time.monotonic()) >= save_at or is_last:
                    save_at = began + HISTORY_SECONDS
                    workspace.history.save(self.history, self._home.sensor_prefix)
                    save_at = max(save_at, began + (time.monotonic() - began) / HISTORY_SHARE)
                self.recent.flush(workspace.recent, final=is_last)
            except UnavailableError:  # The other thread says so, and connects again.
                pass
            except Exception as error:
                if repr(error) != trouble:
                    self._note(f"history and recent traffic could not be stored: {error}")
                trouble = repr(error)

    def _store_incidents(self, workspace: Workspace) -> None:
        while items := self._home.spool.peek(TO_RECORD, INCIDENTS_AT_ONCE):
            workspace.incidents.record(list(self._readable(items)))
            self._home.spool.remove(TO_RECORD, items)
            self._sent += len(items)
            if len(items) < INCIDENTS_AT_ONCE:
                return

    def _readable(self, items: list[Item]) -> Iterator[Incident]:
        for item in items:
            try:
                yield unpack_incident(item.body)
            except DamagedEvidenceError:
                self._home.spool.dropped[TO_RECORD] += 1
                self._note(f"incident {item.subject} was damaged while it waited on disk, and is not stored")

    def _report(self, workspace: Workspace) -> None:
        if self.health and time.monotonic() >= self._report_at:
            volumes = dict(sorted(self._volumes.copy().items())[:1000])
            WatchStore(workspace.database).report(self.health.name, self.health.model_dump(), volumes)
            self._report_at = time.monotonic() + HEARTBEAT_SECONDS
            for step in [step for step in volumes if step < self.health.reported - 2 * TRAFFIC_STEP]:
                if self._volumes.get(step) == volumes[step]:
                    del self._volumes[step]

    def _refresh(self, workspace: Workspace) -> None:
        changes = workspace.changes()
        if (changes["models"], changes["local"]) != self._changes:
            self.knowledge = Knowledge.of(workspace)
            self._changes = changes["models"], changes["local"]
            if not self._home.location.file:
                self.knowledge.save_copy(self._home.folder)

    def _tidy(self, workspace: Workspace) -> None:
        if self.health:
            self._discovery.poll(workspace, self.health.judged, self.health.unknown)
        if time.monotonic() >= self._prune_at:
            apply_retention(workspace, self.settings.retention)
            self._prune_at = time.monotonic() + PRUNE_SECONDS
