"""Puts a watch together from its settings, and takes it apart in order."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from firstseen.app.settings import Settings
from firstseen.app.workspace import Workspace
from firstseen.detection.examination import compile_ahead
from firstseen.openset.detector import Detector
from firstseen.pipeline import Pipeline, run
from firstseen.service.alerts.channels import Channels, make_senders
from firstseen.service.hangup import handling_hangup
from firstseen.service.health import WatchHealth
from firstseen.service.home import Home
from firstseen.service.live.choose import open_source
from firstseen.service.live.source import Inlet, Source
from firstseen.service.recorder import Recorder
from firstseen.service.watch import Operator, Watch
from firstseen.simulation.demo import demo_captures
from firstseen.sources.inputs import read_inputs
from firstseen.sources.reading import Reading
from firstseen.workspace.database import UnavailableError
from firstseen.workspace.location import Location


@contextmanager
def obeying_signals(operator: Operator) -> Iterator[None]:
    numbers = (signal.SIGTERM, signal.SIGINT)
    previous = {number: signal.signal(number, lambda *_: operator.stopping.set()) for number in numbers}
    try:
        with handling_hangup(lambda: setattr(operator, "wants_reload", True), operator.stopping.set):
            yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _warm_up(detector: Detector) -> None:
    """Loads, or the first time compiles, the code that only an attack reaches. A real one must not wait."""
    sensors = (reading := Reading()).sensors
    batches = list(read_inputs(demo_captures()[1:], reading))
    for learning in (True, False):
        run(Pipeline(detector, sensors, learning=learning), batches)
    compile_ahead()


def _open_workspace(location: Location, note: Callable[[str], None]) -> Workspace | None:
    """None if its server is away, which is no reason to leave the network unwatched."""
    try:
        workspace = Workspace(location)
    except UnavailableError as error:
        if location.file:
            raise
        note(str(error))
        return None
    note(f"Workspace {workspace.name}; model {workspace.models.active_version()}")
    return workspace


OpenSource = Callable[[str, Reading, Inlet, Settings, Home], Source]


@contextmanager
def assembled(
    names: Sequence[str], location: Location, operator: Operator, open_source: OpenSource = open_source
) -> Iterator[Watch]:
    settings, note, names = operator.load_settings(), operator.note, list(dict.fromkeys(names))
    with ExitStack() as stack:
        stack.callback(operator.stopping.set)
        if workspace := _open_workspace(location, note):
            stack.callback(workspace.close)
        home = Home(location, names, settings, note)
        stack.callback(home.close)
        senders = make_senders(settings, home.name)
        inlet, sensors, sources = Inlet(operator.stopping), list[str](), list[Source]()
        for name in names:
            reading = Reading(sampling=settings.sampling, live=True, on_note=note, sensors=sensors)
            sources.append(open_source(name, reading, inlet, settings, home))
            stack.callback(sources[-1].close)
        recorder = Recorder(workspace, home, settings, sensors, note)
        stack.callback(recorder.stop)
        channels = Channels(home.spool, note)
        stack.callback(channels.stop)
        channels.use(senders)
        watch = Watch(sources, home, recorder, channels, operator)
        if settings.metrics:
            from firstseen.service.metrics import serve_metrics
            from firstseen.service.token import given_token

            server = serve_metrics(
                settings.metrics.listen,
                lambda: given_token() or recorder.knowledge.token,
                lambda: watch.health,
            )
            stack.callback(server.server_close)
            stack.callback(server.shutdown)
        yield watch


def run_watch(names: Sequence[str], location: Location, operator: Operator) -> WatchHealth:
    """Watches until the sources end or the operator stops it, and returns the last account of it."""
    with assembled(names, location, operator) as watch:
        _warm_up(watch.detector)
        watched = ", ".join(source.name for source in watch.health.sources)
        operator.note(f"{watch.health.name} is watching {watched}")
        watch.run()
    return watch.health
