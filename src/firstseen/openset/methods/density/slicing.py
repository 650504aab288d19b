"""Fits a sliced flow one layer at a time (Gaussianizing iterative slicing), with no backpropagation."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from firstseen.openset.methods.density.sliced_flow import SlicedFlow, bend, normal_log_density


@dataclass(frozen=True)
class Slicing:
    layers: int = 30
    """At most. Fitting stops when held-out points have gained nothing for `patience` layers."""
    patience: int = 5
    slices: int = 8
    knots: int = 40
    damping: float = 0.3
    """The share of the identity in each map. Small steps keep sampling noise out of the density."""
    most_points: int = 20_000
    search_points: int = 2_000
    search_steps: int = 15


def fit_flow(points: np.ndarray, settings: Slicing, generator: np.random.Generator) -> SlicedFlow:
    points = points[generator.permutation(len(points))[: settings.most_points]].astype(np.float64)
    centre, spread = points.mean(0), np.maximum(points.std(0), 1e-3 * points.std() + 1e-9)
    points = (points - centre) / spread
    held = len(points) // 10
    slices = min(settings.slices, points.shape[1])
    axes = np.empty((settings.layers, points.shape[1], slices))
    splines = np.empty((settings.layers, slices, 3, settings.knots))
    log_determinant, likelihoods = np.zeros(held), [normal_log_density(points[:held]).sum()]
    for layer in range(settings.layers):
        sample = points[held:][generator.permutation(len(points) - held)[: settings.search_points]]
        start = np.linalg.qr(generator.standard_normal(axes.shape[1:]))[0]
        axes[layer] = least_normal_axes(sample, start, settings.search_steps)
        splines[layer] = [_gaussianize(values, settings) for values in axes[layer].T @ points[held:].T]
        points, log_slope = bend(points, axes[layer], splines[layer])
        log_determinant += log_slope[:held]
        likelihoods.append((normal_log_density(points[:held]) + log_determinant).sum())
        if len(likelihoods) - np.argmax(likelihoods) > settings.patience:
            break
    best = int(np.argmax(likelihoods))
    return SlicedFlow(centre, spread, axes[:best], splines[:best])


def least_normal_axes(points: np.ndarray, axes: np.ndarray, steps: int) -> np.ndarray:
    """Climbs the max K-sliced Wasserstein distance to the standard normal, on the Stiefel manifold.

    A step follows the Cayley transform, which keeps the axes orthonormal, with a backtracking line search.
    """
    identity, rate = np.eye(len(axes)), 1.0
    distance, gradient = sliced_distance(points, axes)
    for _ in range(steps):
        skew = gradient @ axes.T - axes @ gradient.T
        turn = 0.5 * rate * skew / (np.linalg.norm(skew) + 1e-12)
        turned = np.linalg.solve(identity - turn, (identity + turn) @ axes)
        new_distance, new_gradient = sliced_distance(points, turned)
        if new_distance > distance:
            axes, distance, gradient, rate = turned, new_distance, new_gradient, 1.2 * rate
        else:
            rate /= 2
    return axes


def sliced_distance(points: np.ndarray, axes: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean squared 2-Wasserstein distance of the slices from the normal, and its gradient in the axes."""
    slices = axes.T @ points.T
    targets = np.empty_like(slices)
    np.put_along_axis(targets, slices.argsort(1), ndtri(_midpoints(len(points)))[None], axis=1)
    gaps = slices - targets
    return float(np.square(gaps).mean()), 2 * (gaps @ points).T / gaps.size


def _midpoints(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count


def _gaussianize(values: np.ndarray, settings: Slicing) -> np.ndarray:
    """Knots of the optimal transport from a kernel estimate of one slice to the standard normal."""
    bandwidth = 0.5 * max(values.std(), 1e-3) * len(values) ** -0.2
    ordered = np.sort(values)
    summary = ordered[(_midpoints(min(len(values), 1000)) * len(values)).astype(int)]
    # Quantiles follow the mass. The even grid keeps knots apart where many points are equal.
    quantiles = summary[np.linspace(0, len(summary) - 1, settings.knots).astype(int)]
    x = 0.7 * quantiles + 0.3 * np.linspace(summary[0] - bandwidth, summary[-1] + bandwidth, settings.knots)
    offsets = (x[:, None] - summary) / bandwidth
    y = ndtri(ndtr(offsets).mean(1))
    y = (1 - settings.damping) * y + settings.damping * x
    chords = np.diff(y) / np.diff(x)
    # The ends have slope 1, so that a far point stays as far however many layers there are.
    return np.stack([x, y, np.concatenate([[1.0], np.sqrt(chords[:-1] * chords[1:]), [1.0]])])
