"""What commands say on standard error about their workspace, their progress and what they read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from firstseen.app.workspace import Workspace
from firstseen.outputs.terminal import counted, note, progress_bar
from firstseen.sources.inputs import list_files
from firstseen.sources.reading import Reading

SHOWN_PROFILES = 10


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


def _show_profiles(reading: Reading) -> None:
    """Those that needed corrections come first, and then the busiest."""
    ranked = sorted(
        reading.profiles.items(),
        key=lambda pair: (not pair[1].impossible_records, not pair[1].habits, -pair[1].records),
    )
    for name, profile in ranked[:SHOWN_PROFILES]:
        note(f"Sensor {name}: {profile.describe()}.")
    if len(ranked) > SHOWN_PROFILES:
        note(f"And {counted(len(ranked) - SHOWN_PROFILES, 'more sensor')}.")


def account(reading: Reading, *more: str, dropped: Counter[str] | None = None) -> None:
    """The last lines: what was learned of each exporter or log, how much was read and what was skipped."""
    _show_profiles(reading)
    amounts = [
        counted(count, noun) for count, noun in ((reading.packets, "packet"), (reading.rows, "row")) if count
    ]
    skipped = [
        f"{count:,} {what}" for what, count in (reading.skipped + (dropped or Counter())).most_common()
    ]
    read = f"Read {' and '.join(amounts)} in {counted(reading.files, 'file')}"
    note("; ".join([read, *more, f"skipped {', '.join(skipped) or 'nothing'}"]) + ".")
