"""The detectors that every scorecard compares, and the options that the scorecards share."""

import argparse
import os
from pathlib import Path
from typing import NamedTuple

from benchmarks.accuracy.fastnetmon import Thresholds
from firstseen.detection.builtin import builtin_model
from firstseen.pipeline import Pipeline

TUNING_SEED, PUBLISHED_SEED = 1, 2027
"""Detection is tuned with the first. Only figures from the second are published."""

VARIANTS = WHOLE, WITHOUT_HISTORY, WITHOUT_MODEL = "firstseen", "Without history", "Without the model"
FASTNETMON = "FastNetMon's thresholds"


def new_pipeline(variant, sensors=("sensor",)):
    pipeline = Pipeline(builtin_model(), list(sensors))
    if variant == WITHOUT_HISTORY:
        pipeline.policy.history = None
    pipeline.policy.ask_model = variant != WITHOUT_MODEL
    return pipeline


class Outcome(NamedTuple):
    incidents: list
    judged: int
    """How many windows were judged."""

    @property
    def attacks(self):
        """Scanning is everywhere on the Internet, and no denial of service."""
        return [incident for incident in self.incidents if incident.attack != "port-scan"]


def scan_with_each(batches, variants=VARIANTS, sensors=("sensor",)):
    """Each variant's outcome, and the hosts over FastNetMon's thresholds, from one pass over the batches."""
    pipelines = {variant: new_pipeline(variant, sensors) for variant in variants}
    closed, thresholds = {variant: [] for variant in variants}, Thresholds()
    for batch in batches:
        thresholds.feed(batch.flows)
        for variant, pipeline in pipelines.items():
            closed[variant] += pipeline.feed_recorded(batch)
    outcomes = {
        variant: Outcome(closed[variant] + pipeline.finish(), pipeline.judged)
        for variant, pipeline in pipelines.items()
    }
    return outcomes, thresholds.finish()


def describe(incident):
    return f"{incident.attack} at {incident.target} by {incident.decided_by}"


def scorecard_parser(description, parts):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--only", nargs="+", choices=list(parts), default=list(parts), help="the parts to run"
    )
    data = os.environ.get("FIRSTSEEN_DATA", "../shared/data")
    parser.add_argument("--data", type=Path, default=data, help="the folder of public data sets")
    parser.add_argument("--lab", type=Path, default="build/lab", help="the folder of the lab's recordings")
    parser.add_argument("--share", type=float, default=1.0, help="the share of the whole run to make")
    parser.add_argument("--seed", type=int, default=TUNING_SEED, help=f"published: {PUBLISHED_SEED}")
    parser.add_argument(
        "--alone",
        dest="variants",
        action="store_const",
        const=(WHOLE,),
        default=VARIANTS,
        help="leave out the runs without history and without the model",
    )
    return parser


def run_parts(description, parts):
    options = scorecard_parser(description, parts).parse_args()
    for name in options.only:
        parts[name](options)
