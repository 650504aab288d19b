"""Tables of incidents on healthy traffic, each figure beside the number of windows that were judged."""

import numpy as np

from benchmarks.accuracy.detectors import FASTNETMON, WHOLE, describe, scan_with_each
from benchmarks.processes import print_table

_LISTED = 12


def print_quiet(title, cases, variants):
    """`cases` gives each row's name, and its inputs by name, each as batches."""
    rows, alarms = [], []
    for name, inputs in cases:
        counts, over = np.zeros((len(variants), 2), int), 0
        for input_name, batches in inputs:
            outcomes, hosts = scan_with_each(batches, variants)
            counts += [(len(outcome.attacks), outcome.judged) for outcome in outcomes.values()]
            over += len(hosts)
            alarms += [
                [name, input_name, _account(incident)] for incident in outcomes[WHOLE].attacks[:_LISTED]
            ]
        rows.append([name, *(f"{attacks:,} ({judged:,})" for attacks, judged in counts), over])
    print_table(title, ["Incidents (windows judged)", *variants, FASTNETMON], rows)
    if alarms:
        print_table(f"{title}: false alarms", ["View", "Input", "Incident"], alarms)


def _account(incident):
    seconds = (incident.end - incident.start).total_seconds()
    return f"{describe(incident)}, {incident.start:%H:%M:%S} for {seconds:.0f} s: {incident.reasons[0]}"
