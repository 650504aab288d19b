import threading

import httpx
import pytest
import uvicorn

from firstseen.app.recent import RecentTraffic
from firstseen.app.settings import Settings
from firstseen.console.app import make_app
from firstseen.console.server import address_of, listen
from firstseen.detection.builtin import builtin_model
from firstseen.history.history import History
from firstseen.pipeline import Pipeline, run
from tests.traffic import batches
from tests.watching import isolated, receiver, start_watch  # noqa: F401
from tests.workspaces import location, postgres, workspace  # noqa: F401


@pytest.fixture
def console():
    """Serves a workspace on loopback, and returns a client that sends no token by itself."""
    running = []

    def serve(served, **settings):
        app, listener = make_app(served, Settings(**settings), "sesame"), listen("127.0.0.1", 0)
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        client = httpx.Client(base_url=address_of(listener), trust_env=False, timeout=120)
        client.app = app
        thread.start()
        running.append((client, server, thread))
        return client

    yield serve
    for client, server, thread in running:
        client.close()
        server.should_exit = True
        thread.join()


@pytest.fixture
def watched():
    """Leaves in a workspace what a watch would have kept of some packets: history and recent traffic."""

    def watch(into, packets):
        history, recent = History(), RecentTraffic(["edge"])
        pipeline = Pipeline(builtin_model(), ["edge"], history=history)
        pipeline.observe(recent.observe)
        into.incidents.record(run(pipeline, batches(packets)))
        recent.flush(into.recent, final=True)
        into.history.save(history)

    return watch
