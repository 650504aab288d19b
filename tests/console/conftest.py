import threading

import httpx
import pytest
import uvicorn

from firstseen.app.settings import Settings
from firstseen.console.app import make_app
from firstseen.console.server import address_of, listen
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
