"""The `firstseen` command: finds the subcommand, and turns every way of ending into a line and a status."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter

import firstseen
from firstseen.errors import FirstseenError
from firstseen.outputs.terminal import discard, note

BAD_INPUT, INTERRUPTED, TERMINATED = 2, 130, 143

# Each is the function of that name in the file of that name, imported only when it is run.
COMMANDS = {
    "Detect": {
        "demo": "Run the whole loop on a bundled sample.",
        "scan": "Find attacks in captures, flow logs or tables.",
        "incidents": "List recorded incidents, or show one.",
        "rules": "Print firewall rules for an incident.",
        "flows": "Write the flows in captures or logs as CSV or Parquet.",
        "watch": "Detect attacks in live traffic.",
        "serve": "Serve the analyst's console and the HTTP API.",
    },
    "Teach": {
        "discover": "Group what was unknown into candidate new kinds.",
        "learn": "Name a candidate or an incident, or call it benign.",
        "baseline": "Learn what is usual on this network.",
        "exceptions": "List or remove what was called benign.",
        "models": "List, roll back, export or import model versions.",
    },
    "Research": {
        "train": "Train a model on labelled tables.",
        "evaluate": "Measure a model on labelled tables.",
        "compare": "Compare recipes at finding and learning withheld labels.",
        "reproduce": "Rerun a paper's experiments.",
    },
}


def make_app(chosen: str = "") -> App:
    app = App(
        name="firstseen",
        help=f"{firstseen.__doc__}\n\nStart with `firstseen demo`, then `firstseen scan capture.pcap`.",
        group_commands=Group("Options", sort_key=float("inf")),
        version=lambda: str(firstseen.__version__),
        default_parameter=Parameter(negative=()),
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
        result_action="return_int_as_exit_code_else_zero",
    )
    for title, commands in COMMANDS.items():
        group = Group.create_ordered(title)
        for order, (name, summary) in enumerate(commands.items()):
            listed = None if name == chosen else summary  # Its own help is its docstring.
            app.command(f"firstseen.cli.{name}:{name}", name=name, help=listed, group=group, sort_key=order)
    app.register_install_completion_command(help="Install completion for bash, zsh or fish.")
    return app


def _workspace_after_command(words: list[str]) -> list[str]:
    count = 2 if words[:1] == ["--workspace"] else int("".join(words[:1]).startswith("--workspace="))
    return [*words[count : count + 1], *words[:count], *words[count + 1 :]]


def _fail(message: object, status: int = BAD_INPUT) -> int:
    note(f"firstseen: {message}", "red")
    return status


def run(words: Sequence[str]) -> int:
    try:
        words = _workspace_after_command(list(words))
        status = make_app(*words[:1])(words)
        sys.stdout.flush()
    except CycloptsError as error:
        return _fail(f"{' '.join(str(error).split())} See --help.")
    except FirstseenError as error:
        return _fail(error)
    except BrokenPipeError:  # Commands do their work before they print, so the reader has just seen enough.
        return 0
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
    except MemoryError:
        return _fail("out of memory: split the input")
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    return status


def main() -> NoReturn:
    # Collecting while numba and SQLAlchemy are imported, and again at exit, took a third of a small scan.
    gc.set_threshold(100_000)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))  # So that temporary files are removed.
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:  # `run` has said why.
        discard(sys.stdout.fileno())
    gc.freeze()
    sys.exit(status)
