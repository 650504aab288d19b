"""firstseen serve"""

from ipaddress import ip_address
from urllib.parse import urlencode

from firstseen.app.settings import load_settings
from firstseen.app.workspace import Workspace
from firstseen.cli.options import Config, Flag, WorkspaceOption
from firstseen.cli.reporting import announce
from firstseen.outputs.terminal import err, note, say
from firstseen.service.token import find_token


def serve(
    *,
    host: str = "127.0.0.1",
    port: int = 8470,
    show_token: Flag = False,
    config: Config = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Serve the analyst's console and the HTTP API.

    Both need the token: FIRSTSEEN_TOKEN, or else one made at the first start and kept in the workspace.

    Example: `firstseen serve --port 8470`

    Parameters
    ----------
    host
        The address to listen on. Beyond loopback, put a proxy with TLS in front.
    port
        0 takes any free port.
    show_token
        Print the token, and exit.
    """
    settings = load_settings(config)
    with Workspace(workspace) as store:
        token = find_token(store)
        if show_token:
            return say(token)
        from firstseen.console.app import make_app
        from firstseen.console.server import address_of, listen, run_server

        with listen(host, port) as listener:
            app = make_app(store, settings, token)
            announce(store, store.models.active_version())
            if not ip_address(listener.getsockname()[0]).is_loopback:
                note("This is plain HTTP, which shows the token to the network: put TLS in front.", "yellow")
            if err.is_terminal:  # A log is read by more people than a terminal.
                note(f"The console is at {address_of(listener)}/login#{urlencode({'token': token})}", "bold")
            else:
                note(f"The console is at {address_of(listener)}")
                note("To see the token, run `firstseen serve --show-token` with the same --workspace.")
            return run_server(app, listener)
