"""firstseen learn"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from firstseen.app.names import class_name
from firstseen.app.scanning import Scanner, make_reading
from firstseen.app.teaching import CheckFailedError, Learned, require_one_verdict
from firstseen.app.workspace import Workspace
from firstseen.cli.explain import read_explanation
from firstseen.cli.options import Config, Flag, Sampling, Since, Until, WorkspaceOption
from firstseen.cli.reporting import announce
from firstseen.errors import InputError
from firstseen.openset.training.parts import Progress
from firstseen.outputs.explanation import print_taken
from firstseen.outputs.teaching import print_check, print_exceptions
from firstseen.outputs.terminal import counted, note, paragraph, progress_bar, say
from firstseen.workspace.unknown_traffic import TRAFFIC


def learn(
    id: str | None = None,
    /,
    *,
    name: Annotated[str | None, Parameter(metavar="NAME")] = None,
    benign: Flag = False,
    input: Annotated[list[Path] | None, Parameter(metavar="INPUT", consume_multiple=True)] = None,
    target: Annotated[str | None, Parameter(metavar="PREFIX")] = None,
    since: Since = None,
    until: Until = None,
    vector: Annotated[str | None, Parameter(metavar="WORDS")] = None,
    sampling: Sampling = None,
    config: Config = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Name a candidate, an incident or a target's traffic, or call it benign.

    The new model becomes active only if it recognises held-out rows of the lesson, and no old class
    loses more than one point of recall.

    Example: `firstseen learn c-4f09a1 --name isakmp-amplification`

    Example: `firstseen learn --input missed.pcap --target 192.0.2.53 --name dns-query-flood`

    Parameters
    ----------
    id
        A candidate's id from `firstseen discover`, or an incident's.
    name
        A new class, or a known one that gains a variant.
    benign
        It is no attack. Traffic gets an exception for its target, up to twice the rate seen.
    input
        In place of an id: captures or flow logs that hold the traffic, whether or not it raised anything.
    target
        With --input, the address or prefix that received it. The vector that changed there is taken.
    vector
        With --input, take this vector instead, in the words of `firstseen explain`.
    """
    require_one_verdict(name, benign)
    if (id is None) != bool(input and target) or (
        id and any((input, target, since, until, vector, sampling))
    ):
        raise InputError("give either an ID, or --input INPUT and --target PREFIX with their options")
    with Workspace(workspace) as store:
        move_lessons(store)
        if id is not None:
            with teaching() as progress:
                learned = store.learn(id, name, benign=benign, progress=progress)
            announce(store, learned.version or store.models.active_version())
        else:
            if name is not None:
                class_name(name, TRAFFIC, ())  # A bad name is refused before a long input is read.
            scanner = Scanner(reading=make_reading(since, until, sampling)).choose(config, None)
            explanation = read_explanation(store, scanner, input or [], str(target))
            with teaching() as progress:
                learned = store.learn_explained(
                    explanation, name, benign=benign, vector=vector, progress=progress
                )
            print_taken(explanation.summary(), [it.vector for it in learned.taken])
        print_learned(learned)


def move_lessons(store: Workspace) -> None:
    """After an upgrade, with progress and notes."""
    if store.models.should_move():
        with progress_bar("Learning") as progress:
            store.move_lessons(progress, lambda text: note(text, "yellow"))


@contextmanager
def teaching() -> Iterator[Progress]:
    """Shows progress, and the table of a check that fails."""
    try:
        with progress_bar("Learning") as progress:
            yield progress
    except CheckFailedError as error:
        print_check(error.check.before, error.check.after)
        raise


def print_learned(learned: Learned) -> None:
    if (version := learned.version) and learned.check:
        print_check(learned.check.before, learned.check.after)
        say()
        paragraph(f"Learned {learned.name}: {learned.check.reason}.", style="bold")
        say(f"Version {version.number} is active. To undo: firstseen models use {version.parent}")
    else:
        print_exceptions(learned.exceptions)
        say()
        made = counted(len(learned.exceptions), "exception")
        paragraph(f"Recorded {made}. The same traffic still alerts above that rate, or at another target.")
