"""What commands say on standard error about their workspace, their progress and what they read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from firstseen.app.workspace import Workspace
from firstseen.outputs.terminal import counted, note, progress_bar
from firstseen.sources.inputs import list_files
from firstseen.sources.reading import Reading


def announce(workspace: Workspace | None, *models: object) -> None:
    """Names the models given, or else all that are active."""
    if workspace and not models:
        models = tuple(map(workspace.models.active_version, workspace.models.schemas()))
    place = f"Workspace {workspace.name}" if workspace else "No workspace"
    note(f"{place}; model {', '.join(map(str, models))}")


@contextmanager
def showing_progress(reading: Reading, inputs: Sequence[Path]) -> Iterator[None]:
    files = list_files(inputs)
    total = sum(file.stat().st_size for file in files) if all(map(Path.is_file, files)) else None
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        show("Reading", done, total)

    with progress_bar("Reading", total) as show:
        reading.on_note, reading.on_progress = lambda text: note(text, "yellow"), advance
        yield


def account(reading: Reading, *more: str, dropped: Counter[str] | None = None) -> None:
    """The last line: how much was read, and what was skipped."""
    amounts = [
        counted(count, noun) for count, noun in ((reading.packets, "packet"), (reading.rows, "row")) if count
    ]
    skipped = [
        f"{count:,} {what}" for what, count in (reading.skipped + (dropped or Counter())).most_common()
    ]
    read = f"Read {' and '.join(amounts)} in {counted(reading.files, 'file')}"
    note("; ".join([read, *more, f"skipped {', '.join(skipped) or 'nothing'}"]) + ".")
