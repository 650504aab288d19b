"""What the policy makes of a step's windows."""

from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from firstseen.cohorts.schema import MEASURES, split_port
from firstseen.cohorts.scopes import prefix_around
from firstseen.cohorts.windows import Windows
from firstseen.flows.addresses import network_text, protocol_name
from firstseen.flows.state import STATE_NAMES
from firstseen.rows import BENIGN


class Reason(IntEnum):
    """Why a window did or did not alert. Workspaces store these numbers: add to the end only."""

    SMALL = 0
    HEALTHY = auto()
    USUAL = auto()
    IN_BASELINE = auto()
    EXCEPTION = auto()
    CROWD = auto()
    TRANSFER = auto()
    OUTAGE = auto()
    NEW_SERVICE = auto()
    FEW_TARGETS = auto()
    PACKET = auto()
    MODEL = auto()
    SIGNATURE = auto()
    FEWER_ANSWERS = auto()
    OVER_BASELINE = auto()
    CEILING = auto()
    NETWORK_CEILING = auto()
    MANY_TARGETS = auto()
    AT_ANOTHER_SENSOR = auto()
    CONTINUING = auto()
    SAME_REQUEST = auto()
    NO_REQUESTS = auto()

    @cached_property
    def alerts(self) -> bool:
        """The reasons from PACKET on alert."""
        return self >= Reason.PACKET


SENTENCES = {
    Reason.SMALL: "it is too small to judge",
    Reason.HEALTHY: "it is no surge over a known past, and the model does not take it for an attack",
    Reason.USUAL: "it is within twice the target's usual load",
    Reason.IN_BASELINE: "it is within twice the load in the baseline",
    Reason.EXCEPTION: "an exception covers it",
    Reason.CROWD: "it surged, but looks like the target's usual users",
    Reason.TRANSFER: "it is large, but looks like downloads, a backup or calls that the target asked for",
    Reason.OUTAGE: "the usual clients are retrying at a service that has failed",
    Reason.NEW_SERVICE: "it is new, but answered, and there is too little past to compare it with",
    Reason.FEW_TARGETS: "it goes to a few addresses of the prefix, which are judged by themselves",
    Reason.PACKET: "its packets are malformed",
    Reason.MODEL: "the model takes it for an attack",
    Reason.SIGNATURE: "it surged, and differs from the target's usual traffic",
    Reason.FEWER_ANSWERS: "it surged, and the share of flows that are answered has halved",
    Reason.OVER_BASELINE: "it is at least five times the load in the baseline",
    Reason.CEILING: "it is over the ceiling, and the target did not ask for it",
    Reason.NETWORK_CEILING: "the network's total is over its ceiling",
    Reason.MANY_TARGETS: "many addresses or subnets of the prefix are attacked in the same way",
    Reason.AT_ANOTHER_SENSOR: "another sensor sees an attack of this kind at the same target",
    Reason.CONTINUING: "an attack on this cohort goes on",
    Reason.SAME_REQUEST: "it surged, and its requests have one size, which the usual ones do not",
    Reason.NO_REQUESTS: "it surged, and its connections send no request, which the usual ones do",
}
"""Each reason as `explain` words it."""

DECIDERS = {
    Reason.PACKET: "packet",
    Reason.MODEL: "model",
    Reason.SIGNATURE: "history",
    Reason.FEWER_ANSWERS: "history",
    Reason.SAME_REQUEST: "history",
    Reason.NO_REQUESTS: "history",
    Reason.OVER_BASELINE: "history",
    Reason.CEILING: "ceiling",
    Reason.NETWORK_CEILING: "ceiling",
}
"""The reasons that can raise an attack, and the `decided_by` of its incident."""

SAMPLED_CONNECTIONS = (Reason.SAME_REQUEST, Reason.NO_REQUESTS)
"""The reasons for a flood of whole connections, which a sample shows as SYNs and ACKs in different states."""


class Standing(IntEnum):
    """How far the alerts on a cohort have got. `tracks.py` has the transitions."""

    QUIET = 0
    SUSPECTED = 1
    PROBABLE = 2
    """If the traffic stops now, it was a short attack."""
    CONFIRMED = 3


class Findings(NamedTuple):
    """Each array has a row for each window."""

    windows: Windows
    reasons: np.ndarray
    standings: np.ndarray
    causes: np.ndarray
    """The reason for which the window's cohort is suspected or was confirmed: a key of DECIDERS."""
    judged: np.ndarray
    """Whether the model saw it, or it was over one of history's floors and had a past."""
    carpet_rows: np.ndarray
    """For one of many alerting windows inside a prefix that alerts too, the prefix's row. Otherwise -1."""
    names: np.ndarray
    """BENIGN unless it alerts."""
    votes: np.ndarray
    """How much the name should count toward the incident's, from 0 to 1."""
    nearest: np.ndarray
    """The known kind that the window is most like."""
    novelty: np.ndarray
    usual: np.ndarray
    """(windows, MEASURES). NaN with no past."""
    signatures: np.ndarray
    """A Signature, or None."""

    @property
    def alerting(self) -> np.ndarray:
        return self.reasons >= Reason.PACKET

    @property
    def in_carpet(self) -> np.ndarray:
        """The windows whose packets a wider prefix's incident counts."""
        return self.carpet_rows >= 0


def no_findings(windows: Windows) -> Findings:
    count = len(windows)
    benign = np.empty(count, object)
    benign.fill(BENIGN)
    return Findings(
        windows,
        reasons=np.zeros(count, np.uint8),
        standings=np.zeros(count, np.uint8),
        causes=np.zeros(count, np.uint8),
        judged=np.zeros(count, bool),
        carpet_rows=np.full(count, -1, np.int32),
        names=benign,
        votes=np.ones(count, np.float32),
        nearest=benign.copy(),
        novelty=np.zeros(count),
        usual=np.empty((count, len(MEASURES))),
        signatures=np.empty(count, object),
    )


def _port_text(cohort_port: int) -> str:
    port, is_source = split_port(cohort_port)
    if port is None:
        return "any"
    return f"from {port}" if is_source else str(port)


def verdict_columns(findings: Findings) -> dict[str, np.ndarray]:
    """The table of `scan --verdicts`."""
    rows = np.flatnonzero(findings.judged | findings.alerting)
    rows = rows[np.argsort(findings.windows.windows["second"][rows], kind="stable")]
    windows = findings.windows.windows[rows]
    targets = windows[["target_high", "target_low", "scope"]].tolist()
    columns = {
        "time": [f"{time}+00:00" for time in (windows["second"] + 1).astype("datetime64[s]")],
        "target": [network_text(prefix_around(*target)) for target in targets],
        "protocol": [protocol_name(protocol) for protocol in windows["protocol"].tolist()],
        "state": [STATE_NAMES[state] for state in windows["state"].tolist()],
        "port": [_port_text(port) for port in windows["port"].tolist()],
        "verdict": findings.names[rows],
        "nearest": findings.nearest[rows],
    }
    texts = {name: np.array(column, str) for name, column in columns.items()}
    return texts | {"novelty": findings.novelty[rows]}
