"""The list of subcommands, and the parsing that picks one."""

from cyclopts import App, CycloptsError, Group, Parameter

import firstseen
from firstseen.errors import InputError
from firstseen.outputs.terminal import out

# Each is the function of that name in the file of that name, imported only when it is run.
COMMANDS = {
    "Detect": {
        "demo": "Run the whole loop on a bundled sample.",
        "scan": "Find attacks in captures, flow logs or tables.",
        "explain": "Show one target's traffic, and why it did or did not alert.",
        "incidents": "List recorded incidents, or show one.",
        "rules": "Print firewall rules for an incident.",
        "flows": "Write the flows in captures or logs as CSV or Parquet.",
        "watch": "Detect attacks in live traffic.",
        "test-alerts": "Send a test alert on every channel.",
        "serve": "Serve the analyst's console and the HTTP API.",
    },
    "Teach": {
        "discover": "Group what was unknown into candidate new kinds.",
        "learn": "Name a candidate, an incident or a target's traffic, or call it benign.",
        "baseline": "Learn what is usual on this network.",
        "exceptions": "List, add or remove what is benign.",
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
        console=out,
        print_error=False,
        exit_on_error=False,
        suppress_keyboard_interrupt=False,
        result_action="return_int_as_exit_code_else_zero",
    )
    for title, commands in COMMANDS.items():
        group = Group.create_ordered(title)
        for order, (name, summary) in enumerate(commands.items()):
            listed = None if name == chosen else summary  # Its own help is its docstring.
            module = name.replace("-", "_")
            app.command(
                f"firstseen.cli.{module}:{module}", name=name, help=listed, group=group, sort_key=order
            )
    app.register_install_completion_command(help="Install completion for bash, zsh or fish.")
    return app


def _workspace_after_command(words: list[str]) -> list[str]:
    count = 2 if words[:1] == ["--workspace"] else int("".join(words[:1]).startswith("--workspace="))
    return [*words[count : count + 1], *words[:count], *words[count + 1 :]]


def dispatch(words: list[str]) -> int:
    words = _workspace_after_command(words)
    try:
        return make_app(*words[:1])(words)
    except CycloptsError as error:
        raise InputError(f"{' '.join(str(error).split())} See --help.") from None
