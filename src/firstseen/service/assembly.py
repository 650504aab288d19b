"""Puts a watch together from its settings, and takes it apart in order."""

import fcntl
import re
import signal
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from threading import Event

from firstseen.app.settings import Settings
from firstseen.app.workspace import Workspace
from firstseen.errors import InputError
from firstseen.openset.detector import Detector
from firstseen.pipeline import Pipeline, run
from firstseen.service.alerts.channels import Sender, SyslogSender, WebhookSender
from firstseen.service.alerts.courier import Courier
from firstseen.service.health import WatchHealth
from firstseen.service.keeper import Keeper
from firstseen.service.live.choose import open_source
from firstseen.service.live.source import Inlet, Source
from firstseen.service.spool import Spool
from firstseen.service.watch import Audience, Post, Watch
from firstseen.simulation.demo import demo_captures
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading
from firstseen.workspace.database import make_private_folder


@contextmanager
def _claim_name(folder: Path, given: str | None) -> Iterator[tuple[str, bool]]:
    """The name, and whether it is this machine's own. Unnamed watches on one machine are numbered."""
    host = re.sub(r"[^A-Za-z0-9._-]", "-", socket.gethostname())[:50]
    for number in count(1):
        name = given or (host if number == 1 else f"{host}-{number}")
        (path := folder / f"{name}.lock").touch(0o600)
        with path.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if given:
                    raise InputError(f"a watch named {name} is already running on this workspace") from None
                continue
            yield name, not given and number == 1
            return


@contextmanager
def stopping_on_signals() -> Iterator[Event]:
    stopping = Event()
    signals = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    previous = {number: signal.getsignal(number) for number in signals}
    for number in signals:
        if previous[number] != signal.SIG_IGN or number == signal.SIGINT:  # nohup ignores SIGHUP on purpose.
            signal.signal(number, lambda *_: stopping.set())
    try:
        yield stopping
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _warm_up(detector: Detector) -> None:
    """Loads, or the first time compiles, the code that only an attack reaches. A real one must not wait."""
    run(Pipeline(detector, (reading := Reading()).sensors), read_inputs(demo_captures()[1:], reading))


def _senders(settings: Settings, name: str) -> Iterator[Sender]:
    if settings.syslog:
        yield SyslogSender(settings.syslog, name)
    if settings.webhook:
        yield WebhookSender(settings.webhook, name)


def _open_post(
    stack: ExitStack, workspace: Workspace, folder: Path, settings: Settings, audience: Audience
) -> Post:
    name, is_host = stack.enter_context(_claim_name(folder, settings.name))
    spool = Spool(folder / f"{name}.sqlite", audience.note)
    stack.callback(spool.close)
    keeper = Keeper(workspace, spool, settings, audience.note)
    keeper.start()
    stack.callback(keeper.stop)
    couriers = [Courier(sender, spool, audience.note) for sender in _senders(settings, name)]
    for courier in couriers:
        stack.callback(courier.stop)
    alone = is_host and workspace.database.location.file is not None
    return Post(name, "" if alone else f"{name}/", keeper, couriers, audience)


def run_watch(
    names: Sequence[str], workspace: Workspace, settings: Settings, audience: Audience, stopping: Event
) -> WatchHealth:
    """Watches until the sources end or `stopping` is set, and returns the last account of it."""
    folder = make_private_folder(workspace.folder / "watches")
    inlet = Inlet(stopping)
    sensors: list[str] = []
    sources: list[Source] = []
    with ExitStack() as stack:
        stack.callback(stopping.set)
        for name in dict.fromkeys(names):
            reading = Reading(sampling=settings.sampling, live=True, on_note=audience.note, sensors=sensors)
            sources.append(open_source(name, reading, inlet, settings.exporters, folder))
            stack.callback(sources[-1].close)
        post = _open_post(stack, workspace, folder, settings, audience)
        _warm_up(post.keeper.knowledge.detector)
        watch = Watch(sources, post, settings.silent_after_seconds)
        if settings.metrics:
            from firstseen.service.metrics import serve_metrics
            from firstseen.service.token import find_token

            server = serve_metrics(settings.metrics.listen, find_token(workspace), lambda: watch.health)
            stack.callback(server.server_close)
            stack.callback(server.shutdown)
        watched = ", ".join(source.name for source in sources)
        audience.note(f"{post.name} is watching {watched}")
        watch.run()
    return watch.health
