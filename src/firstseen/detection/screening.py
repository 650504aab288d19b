"""Is this new here? What can be said of all a step's windows at once, from their numbers alone."""

import numpy as np

from firstseen.cohorts.schema import BITS, MEASURES, NEW_FLOWS, OPEN_FLOWS, PACKETS, WINDOW_SECONDS
from firstseen.cohorts.scopes import Scope
from firstseen.cohorts.windows import Windows
from firstseen.detection import thresholds
from firstseen.detection.findings import Reason
from firstseen.detection.limits import Limits
from firstseen.flows.state import State

SIGNS = np.dtype(
    [
        ("may_alert", "?"),  # It might, given the right past.
        ("alerts", "?"),  # It does, unless a closer look says otherwise.
        ("malformed", "?"),
        ("model_alerts", "?"),
        ("decisive", "?"),
        ("doubtful", "?"),
        ("calm", "?"),  # The model judged it benign,
        ("calm_before", "u1"),  # and so many of its cohort's windows in the last ten seconds.
        ("over_floors", "?", len(MEASURES)),
        ("surge", "?"),
        ("is_usual", "?"),
        ("over_ceiling", "?"),
        ("over_baseline", "?"),
        ("excuse", "u1"),  # A Reason, if an exception or the baseline vouches for it.
        ("baseline_pps", "f8"),
        ("evidence", "f8"),  # What the sensor saw in the window,
        ("newest_observed", "f8"),  # and in its last second.
    ],
    align=True,
)

_TYPICAL_BITS = 8 * 1500


class CalmVerdicts:
    """Remembers the model's benign verdicts for as long as a window lasts."""

    def __init__(self) -> None:
        self._moments = np.zeros(0, np.int64)

    def count_before(self, windows: np.ndarray, calm: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        # One sortable number stands for a cohort and a second.
        moments = (windows["key"] >> 33 << 32) + (windows["second"] & 0xFFFFFFFF)
        known = np.sort(np.concatenate([self._moments, moments[calm]]))
        counts = known.searchsorted(moments[wanted]) - known.searchsorted(
            moments[wanted] - WINDOW_SECONDS + 1
        )
        if len(windows):
            oldest = (int(windows["second"].max()) & 0xFFFFFFFF) - WINDOW_SECONDS
            self._moments = known[known & 0xFFFFFFFF >= oldest]
        return np.minimum(counts, WINDOW_SECONDS)


def _over_surge_floors(windows: Windows, unsampled: np.ndarray) -> np.ndarray:
    """bool, (windows, MEASURES)."""
    states, over = windows.windows["state"], windows.loads >= thresholds.SURGE_FLOORS
    # In a sample nearly every packet is a flow of its own, so flows say no more than packets do.
    over[:, NEW_FLOWS] &= unsampled
    over[:, OPEN_FLOWS] &= unsampled & ((states == State.HELD) | (states == State.EMPTY))
    return over


def screen(windows: Windows, verdicts: np.ndarray, limits: Limits, calm: CalmVerdicts) -> np.ndarray:
    """SIGNS records, but for those that depend on history."""
    counts, signs = windows.windows, np.zeros(len(windows), SIGNS)
    for name in ("malformed", "decisive", "doubtful"):
        signs[name] = verdicts[name]
    signs["model_alerts"], signs["calm"] = verdicts["alerts"], verdicts["judged"] & ~verdicts["alerts"]
    unsampled = windows.newest("sampling") == 1
    signs["evidence"] = np.maximum(counts["observed"], counts["flow_seconds"] * unsampled)
    signs["newest_observed"] = windows.newest("observed")
    enough = signs["evidence"] >= thresholds.MIN_OBSERVED_TO_SUSPECT
    signs["over_floors"] = _over_surge_floors(windows, unsampled) & enough[:, None]
    signs["doubtful"] &= (signs["evidence"] >= thresholds.MIN_OBSERVED) & (
        counts["whole_prefix"] != Scope.BLOCK
    )
    large = (windows.newest("packets") >= thresholds.CEILING_PPS) | (
        8 * windows.newest("bytes") >= thresholds.CEILING_BPS
    )
    # A few samples in one second may be chance, but not a mean of a hundred that is half as high.
    steady = (2 * windows.loads[:, PACKETS] >= thresholds.CEILING_PPS) | (
        2 * windows.loads[:, BITS] >= thresholds.CEILING_BPS
    )
    signs["over_ceiling"] = large & steady & (counts["observed"] >= thresholds.MIN_OBSERVED)
    signs["baseline_pps"] = limits.surges(counts)
    signs["over_baseline"] = np.isfinite(signs["baseline_pps"])
    signs["alerts"] = signs["malformed"] | signs["over_ceiling"] | signs["over_baseline"]
    signs["alerts"] |= counts["whole_prefix"] == Scope.NETWORK
    signs["may_alert"] = (
        signs["alerts"] | verdicts["alerts"] | verdicts["doubtful"] | signs["over_floors"].any(axis=1)
    )
    wide = (counts["whole_prefix"] != Scope.ADDRESS) & verdicts["judged"]
    signs["may_alert"] |= wide
    rows = np.flatnonzero(signs["may_alert"] | verdicts["judged"])
    signs["calm_before"][rows] = calm.count_before(counts, signs["calm"], rows)
    signs["excuse"][rows[limits.in_baseline(counts[rows])]] = Reason.IN_BASELINE
    signs["excuse"][rows[limits.excepted(windows[rows])]] = Reason.EXCEPTION
    return signs


def compare(signs: np.ndarray, loads: np.ndarray, usual: np.ndarray, unseen_pps: np.ndarray) -> np.ndarray:
    """Adds what history says. Where there is no past, `usual` is NaN and every comparison with it is
    false."""
    signs["is_usual"] = np.all(loads <= thresholds.HEADROOM * usual, axis=1)
    signs["model_alerts"] &= ~signs["is_usual"]
    unseen = unseen_pps[:, None] * np.array([1, _TYPICAL_BITS, 1, 1])
    surges = loads >= thresholds.SURGE * np.maximum(usual, unseen)
    over_floors = signs["over_floors"] | (signs["doubtful"] | signs["model_alerts"])[:, None]
    signs["surge"] = np.any(surges & over_floors & (loads > 0), axis=1)
    signs["alerts"] |= signs["surge"] | signs["model_alerts"]
    return signs
