"""Progressive HDBSCAN (section 3.4 of the stage-wise framework)."""

import numpy as np
from sklearn.cluster import HDBSCAN

from firstseen.openset.discovery.representation import unit
from firstseen.openset.hierarchy import members

SAMPLE_ROWS = 800
"""HDBSCAN sees at most this many rows at once. Each other row follows the nearest of them."""
LEAST_ROWS = 5
PASSES = ((1 / 20, 0.9), (1 / 100, 0.9), (0, 0.85), (0, 0.8))
"""Per pass: a cluster's least share of the rows left, and a member's least cosine to its centre."""


def cluster_progressively(directions: np.ndarray, rows: np.ndarray, passes: int) -> list[np.ndarray]:
    """Clusters these rows. Early clusters stay fixed, and each later pass asks less of what is left."""
    clusters: list[np.ndarray] = []
    for share, cosine in PASSES[:passes]:
        if len(rows) < LEAST_ROWS:
            break
        for label, inside in members(_labels(directions[rows], share)):
            found = _core(directions, rows[inside], cosine)
            if label >= 0 and len(found) >= LEAST_ROWS:
                clusters.append(found)
        rows = np.setdiff1d(rows, np.concatenate([rows[:0], *clusters]))
    return clusters


def _labels(points: np.ndarray, share: float) -> np.ndarray:
    random = np.random.default_rng(0)
    sample = points[random.permutation(len(points))[:SAMPLE_ROWS]].astype(np.float64)
    # Without a little noise, each set of duplicates is a cluster of infinite density.
    blurred = unit(sample + random.normal(0, 0.03 / np.sqrt(sample.shape[1]), sample.shape))
    distances = np.sqrt(np.maximum(2 - 2 * blurred @ blurred.T, 0))
    np.fill_diagonal(distances, 0)
    size = max(LEAST_ROWS, int(share * len(sample)))
    labels = HDBSCAN(size, metric="precomputed", copy=False).fit_predict(distances)
    if labels.max() < 0:  # HDBSCAN never offers the whole as a cluster. The test of cohesion judges it.
        return np.zeros(len(points), int)
    chunks = np.array_split(points, len(points) // 4096 + 1)
    return labels[np.concatenate([(chunk @ sample.T.astype(np.float32)).argmax(axis=1) for chunk in chunks])]


def _core(directions: np.ndarray, rows: np.ndarray, cosine: float) -> np.ndarray:
    points = directions[rows]
    return rows[points @ unit(np.median(points, axis=0)) >= cosine]
