"""firstseen scan"""

import os
from collections import Counter
from contextlib import ExitStack, nullcontext
from pathlib import Path
from typing import Literal

from firstseen.app.options import as_networks
from firstseen.app.scanning import Scanner, TableScan, TrafficScan, make_reading
from firstseen.app.workspace import Workspace
from firstseen.cli.cluster_option import ClusterOption
from firstseen.cli.options import Flag, Inputs, Own, Sampling, Since, Until, WorkspaceOption, protect_inputs
from firstseen.cli.reporting import account, announce, showing_progress
from firstseen.errors import InputError
from firstseen.outputs.csv_files import csv_writer
from firstseen.outputs.incidents import print_incidents
from firstseen.outputs.json_lines import print_json
from firstseen.outputs.terminal import counted, make_table, note, out, printable, say
from firstseen.rows import UNKNOWN
from firstseen.workspace.location import Location, locate

_VERDICT_COLUMNS = ("verdict", "nearest", "novelty")


def scan(
    inputs: Inputs,
    /,
    *,
    format: Literal["table", "json", "eve"] = "table",
    verdicts: Path | None = None,
    report: Path | None = None,
    model: Path | None = None,
    no_record: Flag = False,
    own: Own = None,
    since: Since = None,
    until: Until = None,
    sampling: Sampling = None,
    cluster: ClusterOption = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Find attacks in captures, flow logs or tables.

    Incidents and whatever was unknown are recorded in the workspace. For a table it prints counts by verdict.

    Example: `firstseen scan capture.pcap --own 192.0.2.0/24`

    Parameters
    ----------
    format
        json prints one incident a line; eve prints Suricata's alert events.
    verdicts
        Write the verdict on each cohort or table row to this CSV file.
    report
        Write the incidents as one offline HTML page.
    model
        Use this model file instead of the workspace's active model.
    no_record
        Leave the workspace as it is.
    """
    protect_inputs([*inputs, *filter(None, [model])], verdicts, report)
    scanner = Scanner(None, model, as_networks(own or ()), make_reading(since, until, sampling))
    scanner.cluster, location = cluster, locate(workspace)
    record = not no_record and _may_record(location)
    with ExitStack() as stack:
        store = stack.enter_context(Workspace(location)) if record or location.exists else None
        scanner.store, scanner.on_model = store, lambda name: announce(store, name)
        outcome = None
        try:
            with csv_writer(verdicts, _VERDICT_COLUMNS) if verdicts else nullcontext() as scanner.on_verdicts:
                outcome = _read(scanner, inputs, traffic_only=bool(report) or format == "eve")
                if store and record:
                    outcome.record(store)
            if report and isinstance(outcome, TrafficScan):
                from firstseen.outputs.report import write_report

                write_report(report, outcome.incidents)
        finally:  # A full disk must not hide an attack.
            if outcome and str(verdicts) != "-":
                print_outcome(outcome, format)
        _conclude(scanner, outcome, record and format == "table")


def _may_record(location: Location) -> bool:
    """A scan needs no home folder. A workspace that was asked for by name must work, though."""
    nearest = next(path for path in (location.folder, *location.folder.parents) if os.access(path, os.F_OK))
    if location.is_default and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        note(
            f"{nearest} is read-only, so nothing is recorded. Name another folder with --workspace.", "yellow"
        )
        return False
    return True


def _read(scanner: Scanner, inputs: list[Path], traffic_only: bool) -> TrafficScan | TableScan:
    with showing_progress(scanner.reading, inputs):
        outcome = scanner.scan(inputs)
    if traffic_only and isinstance(outcome, TableScan):
        raise InputError("--report and --format eve are for traffic; for a table, use `evaluate --report`")
    return outcome


def print_outcome(outcome: TrafficScan | TableScan, format: str = "table") -> None:
    if isinstance(outcome, TableScan):
        _print_counts(Counter(outcome.verdicts.verdict.tolist()), format)
    elif format == "eve":
        from firstseen.outputs.eve import eve_event

        print_json(map(eve_event, outcome.incidents))
    elif format == "json":
        print_json(incident.summary() for incident in outcome.incidents)
    elif not print_incidents(incident.summary() for incident in outcome.incidents):
        say("No incidents.", "green")


def _print_counts(counts: Counter[str], format: str) -> None:
    total = counts.total()
    if format == "json":
        print_json(
            {"verdict": name, "rows": count, "share": count / total} for name, count in counts.most_common()
        )
        return
    table = make_table("Verdict", "Rows", "Share", right=("Rows", "Share"))
    for name, count in counts.most_common():
        table.add_row(
            printable(name), f"{count:,}", f"{count / total:.1%}", style="bold magenta" * (name == UNKNOWN)
        )
    out.print(table)


def _conclude(scanner: Scanner, outcome: TrafficScan | TableScan, with_hint: bool) -> None:
    is_table = isinstance(outcome, TableScan)
    unknown = outcome.unknown_count()
    if with_hint:
        note("")
    if with_hint and unknown:
        note(f"{counted(unknown, 'row' if is_table else 'incident')} unknown. Next: firstseen discover")
    if isinstance(outcome, TableScan):
        scanner.reading.rows, scanner.reading.files = len(outcome.table), len(outcome.table.inputs)
        account(scanner.reading)
    else:
        account(
            scanner.reading,
            f"found {counted(len(outcome.incidents), 'incident')}",
            dropped=outcome.pipeline.dropped,
        )
