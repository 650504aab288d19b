"""firstseen learn"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from cyclopts import Parameter

from firstseen.app.teaching import CheckFailedError, Learned
from firstseen.app.workspace import Workspace
from firstseen.cli.options import Flag, WorkspaceOption
from firstseen.cli.reporting import announce
from firstseen.openset.training.parts import Progress
from firstseen.outputs.teaching import print_check, print_exceptions
from firstseen.outputs.terminal import counted, note, paragraph, progress_bar, say


def learn(
    id: str,
    /,
    *,
    name: Annotated[str | None, Parameter(metavar="NAME")] = None,
    benign: Flag = False,
    workspace: WorkspaceOption = None,
) -> None:
    """Name a candidate or an incident, or call it benign.

    The new model becomes active only if it recognises held-out rows of the lesson, and no old class
    loses more than one point of recall.

    Example: `firstseen learn c-4f09a1 --name isakmp-amplification`

    Parameters
    ----------
    id
        A candidate's id from `firstseen discover`, or an incident's.
    name
        A new class, or a known one that gains a variant.
    benign
        It is no attack. Traffic gets an exception for its target, up to twice the rate seen.
    """
    with Workspace(workspace) as store:
        move_lessons(store)
        with teaching() as progress:
            learned = store.learn(id, name, benign=benign, progress=progress)
        announce(store, learned.version or store.models.active_version())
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
