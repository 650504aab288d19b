"""A flat map of the unknown rows, beside the known classes that lie nearest to them."""

from dataclasses import dataclass

import numpy as np

from firstseen.app.workspace import Workspace
from firstseen.rows import Rows

WIDTH, HEIGHT, MARGIN = 640, 400, 36
KNOWN_CLASSES, CANDIDATES, ROWS_EACH = 6, 12, 30
LETTER_WIDTH, LINE_HEIGHT = 8, 18


@dataclass
class Island:
    name: str
    """Empty for unknown rows that belong to no candidate."""
    candidate: str | None
    """Its id, or None for a known class."""
    points: np.ndarray
    label_at: tuple[float, float] = (0, 0)


def _some(indexes: np.ndarray) -> np.ndarray:
    return indexes[:: -(-len(indexes) // ROWS_EACH)]


def _flatten(groups: list[np.ndarray]) -> list[np.ndarray]:
    """Multidimensional scaling, along the directions in which the groups' centres differ.

    A class varies far more in rate and size than it differs from its neighbours, which would hide them all.
    """
    from scipy.spatial.distance import pdist, squareform
    from sklearn.manifold import smacof

    centres = np.array([group.mean(axis=0) for group in groups])
    directions = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False).Vh[
        : max(len(groups) - 1, 2)
    ]
    points = np.concatenate(groups) @ directions.T
    start = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    flat = smacof(squareform(pdist(points)), init=(start.U * start.S)[:, :2], n_init=1, max_iter=60)[0]
    shares = (flat - flat.min(axis=0)) / np.maximum(np.ptp(flat, axis=0), 1e-9)
    placed = MARGIN + shares * (WIDTH - 2 * MARGIN, HEIGHT - 2 * MARGIN)
    return np.split(placed, np.cumsum([len(group) for group in groups]))


def _place_labels(islands: list[Island]) -> None:
    """Each goes above its island, or on the nearest free line."""
    placed: list[tuple[float, float, float]] = []
    for island in (island for island in islands if island.name):
        half = LETTER_WIDTH * len(island.name) / 2
        x = float(np.clip(np.median(island.points[:, 0]), half, WIDTH - half))
        top = float(np.quantile(island.points[:, 1], 0.3)) - 10
        for shift in sorted(range(-8, 9), key=abs):
            y = float(np.clip(top + shift * LINE_HEIGHT, LINE_HEIGHT, HEIGHT - 4))
            if not any(
                abs(x - at) < half + reach and abs(y - line) < LINE_HEIGHT for at, line, reach in placed
            ):
                break
        placed.append((x, y, half))
        island.label_at = (x, y)


def draw_map(workspace: Workspace, schema: str) -> list[Island]:
    rows, owners = workspace.unknown_rows(schema)
    if not len(rows):
        return []
    detector = workspace.models.active(schema).detector
    names = {it.id: it.suggested_name for it in workspace.candidates.list(schema)[:CANDIDATES]} | {"": ""}
    unknown = {id: rows[_some(np.flatnonzero(owners == id))] for id in names if np.any(owners == id)}
    labels = detector.replay.labels
    known = {
        detector.classes[label]: detector.replay.rows[_some(np.flatnonzero(labels == label))]
        for label in set(labels)
    }

    def encoded(part: Rows) -> np.ndarray:
        return detector.encoder.encode(part).inputs

    centres = np.array([encoded(part).mean(axis=0) for part in unknown.values()])
    distances = {
        name: np.linalg.norm(centres - encoded(part).mean(axis=0), axis=1).min()
        for name, part in known.items()
    }
    nearest = sorted(known, key=distances.__getitem__)[:KNOWN_CLASSES]
    flat = iter(_flatten([encoded(part) for part in (*unknown.values(), *(known[name] for name in nearest))]))
    islands = [Island(names[id], id, next(flat)) for id in unknown]
    islands += [Island(name, None, next(flat)) for name in nearest]
    _place_labels(islands)
    return islands
