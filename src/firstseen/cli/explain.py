"""firstseen explain"""

import shlex
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from firstseen.app.explaining import Explanation, explain_inputs
from firstseen.app.options import as_prefix
from firstseen.app.scanning import Scanner, make_reading
from firstseen.app.workspace import Workspace
from firstseen.cli.options import Config, Inputs, Sampling, Since, Until, WorkspaceOption
from firstseen.cli.reporting import account, announce, showing_progress
from firstseen.outputs.explanation import print_explanation
from firstseen.outputs.json_lines import print_json
from firstseen.outputs.terminal import note
from firstseen.rows import UNKNOWN
from firstseen.workspace.location import locate

Target = Annotated[str, Parameter(metavar="PREFIX", help="An address, or a prefix.")]


def explain(
    inputs: Inputs,
    /,
    *,
    target: Target,
    since: Since = None,
    until: Until = None,
    format: Literal["table", "json"] = "table",
    sampling: Sampling = None,
    config: Config = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Show one target's traffic by vector, what changed, and why each did or did not become an incident.

    The input is judged as `scan` would judge it, and nothing is recorded.

    Example: `firstseen explain capture.pcap --target 192.0.2.10`

    Parameters
    ----------
    format
        json prints the whole explanation as one line.
    """
    location = locate(workspace)
    scanner = Scanner(reading=make_reading(since, until, sampling)).choose(config, None)
    with Workspace(location) if location.exists else nullcontext() as store:
        explanation = read_explanation(store, scanner, inputs, target)
    if format == "json":
        print_json([explanation.summary()])
    else:
        print_explanation(explanation.summary())
        note("")
        if any(it.changed and it.attack in (None, UNKNOWN) for it in explanation.vectors):
            given = {"--target": target, "--since": since, "--until": until, "--workspace": workspace}
            options = [
                *(("--input", str(path)) for path in inputs),
                *(("--sampling", it) for it in sampling or ()),
            ]
            words = [
                word for option, value in (*options, *given.items()) if value for word in (option, value)
            ]
            note(f"If what changed is an attack, teach it: firstseen learn {shlex.join(words)} --name NAME")
    account(scanner.reading)


def read_explanation(
    store: Workspace | None, scanner: Scanner, inputs: list[Path], target: str
) -> Explanation:
    network = as_prefix(target)
    scanner.store, scanner.on_model = store, lambda name: announce(store, name)
    with showing_progress(scanner.reading, inputs):
        return explain_inputs(scanner, inputs, network)
