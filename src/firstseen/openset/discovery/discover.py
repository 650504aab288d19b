"""Groups unknown rows into candidate new kinds: stage II of the stage-wise framework."""

from dataclasses import dataclass
from itertools import count

import numpy as np

from firstseen.openset.binding import combinations_of
from firstseen.openset.detector import Detector
from firstseen.openset.discovery.clustering import PASSES, cluster_progressively
from firstseen.openset.discovery.description import describe
from firstseen.openset.discovery.merging import merge_across_groups, merge_within_group
from firstseen.openset.discovery.representation import Strangeness
from firstseen.openset.encoding import as_text
from firstseen.openset.fingerprints import fingerprints
from firstseen.openset.hierarchy import members
from firstseen.rows import Rows


@dataclass(frozen=True)
class Discovery:
    """The switches of the paper's ablations."""

    passes: int = len(PASSES)
    first_merge: bool = True
    second_merge: bool = True
    least_rows: int = 10


@dataclass(frozen=True)
class Cluster:
    members: np.ndarray
    """Indexes into the rows, in order."""
    description: str
    nearest: str
    suggested_name: str


def discover(detector: Detector, rows: Rows, settings: Discovery | None = None) -> list[Cluster]:
    """Largest first. Scattered rows join no cluster. The order of the rows does not matter."""
    settings = settings or Discovery()
    if len(rows) < settings.least_rows:
        return []
    order = np.argsort(fingerprints(rows), kind="stable")
    strangeness = Strangeness.of(detector, rows[order])
    bindings = np.unique(combinations_of(strangeness.rows), return_inverse=True)[1]
    groups = _semantic_groups(strangeness)
    found = [
        cluster
        for _, bound_alike in members(bindings)
        if len(bound_alike) >= settings.least_rows
        for cluster in _clusters(strangeness, bound_alike, groups, settings)
        if len(cluster) >= settings.least_rows
    ]
    clusters, taken = [], set(detector.classes)
    for cluster in sorted(found, key=len, reverse=True):
        nearest = detector.classes[np.bincount(strangeness.nearest[cluster]).argmax()]
        description, stem = describe(strangeness, cluster, nearest)
        name = stem if stem not in taken else next(n for i in count(2) if (n := f"{stem}-{i}") not in taken)
        taken.add(name)
        clusters.append(Cluster(np.sort(order[cluster]), description, nearest, name))
    return clusters


def _semantic_groups(strangeness: Strangeness) -> np.ndarray:
    """By protocol, service and state. A table of categories alone is grouped by all of them."""
    rows, groups = strangeness.rows, np.zeros(len(strangeness.rows), np.int64)
    for name in rows.schema.hierarchy if rows.schema.numeric else rows.schema.categorical:
        values, codes = np.unique(
            as_text(rows.categories[:, rows.schema.categorical.index(name)]), return_inverse=True
        )
        groups = np.unique(groups * len(values) + codes, return_inverse=True)[1]
    return groups


def _clusters(
    strangeness: Strangeness, rows: np.ndarray, groups: np.ndarray, settings: Discovery
) -> list[np.ndarray]:
    """The kinds among rows that share their binding values, which no merge crosses."""
    # Small groups are pooled: a kind that is spread over many services has few rows in each.
    sizes = np.bincount(groups[rows])[groups[rows]]
    clusters = []
    for _, group in members(np.where(sizes >= settings.least_rows, groups[rows], -1)):
        fragments = cluster_progressively(strangeness.directions, rows[group], settings.passes)
        clusters += merge_within_group(strangeness, fragments) if settings.first_merge else fragments
    return merge_across_groups(strangeness, clusters) if settings.second_merge else clusters
