"""A sliced iterative normalizing flow in its Gaussianizing form (Dai and Seljak, 2021).

Each layer bends the data along a few orthonormal axes, with a monotone rational-quadratic spline on each,
and leaves the rest of the space as it is. So the density, the inverse and sampling are all exact.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class SlicedFlow:
    centre: np.ndarray
    """(dimensions,)."""
    spread: np.ndarray
    """(dimensions,). Points are standardized before the first layer."""
    axes: np.ndarray
    """(layers, dimensions, slices), with orthonormal columns."""
    splines: np.ndarray
    """(layers, slices, 3, knots): each knot's input, output and slope. The tails are straight."""

    def forward(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Maps (points, dimensions) to the standard normal. Also gives the log Jacobian determinant."""
        points = (points.astype(np.float64) - self.centre) / self.spread
        log_determinant = np.full(len(points), -np.log(self.spread).sum())
        for axes, splines in zip(self.axes, self.splines, strict=True):
            points, log_slope = bend(points, axes, splines)
            log_determinant += log_slope
        return points, log_determinant

    def inverse(self, points: np.ndarray) -> np.ndarray:
        for axes, splines in zip(self.axes[::-1], self.splines[::-1], strict=True):
            slices = axes.T @ points.T
            straightened = np.stack([_unspline(*pair) for pair in zip(slices, splines, strict=True)])
            points = points + (axes @ (straightened - slices)).T
        return points * self.spread + self.centre

    def log_density(self, points: np.ndarray) -> np.ndarray:
        normal, log_determinant = self.forward(points)
        return normal_log_density(normal) + log_determinant

    def sample(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return self.inverse(generator.standard_normal((count, len(self.centre))))


def normal_log_density(points: np.ndarray) -> np.ndarray:
    return -0.5 * (np.square(points).sum(1) + points.shape[1] * np.log(2 * np.pi))


def bend(points: np.ndarray, axes: np.ndarray, splines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One layer: X + A (Psi(A'X) - A'X), and the log of its Jacobian determinant."""
    slices = axes.T @ points.T
    bent, slopes = zip(*(_spline(*pair) for pair in zip(slices, splines, strict=True)), strict=True)
    return points + (axes @ (np.stack(bent) - slices)).T, np.log(np.prod(slopes, axis=0))


def _segments(values: np.ndarray, along: np.ndarray, spline: np.ndarray) -> np.ndarray:
    """For each value, its segment's first input and output, width, height, and slopes at both ends."""
    x, y, slope = spline
    table = np.stack([x[:-1], y[:-1], np.diff(x), np.diff(y), slope[:-1], slope[1:]])
    return table.take(np.searchsorted(along[1:-1], values), axis=1)


def _spline(values: np.ndarray, spline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The value and slope of the interpolant of Gregory and Delbourgo (1982)."""
    inside = np.clip(values, spline[0, 0], spline[0, -1])
    x, y, width, height, left, right = _segments(inside, spline[0], spline)
    t, chord = (inside - x) / width, height / width
    middle = t * (1 - t)
    denominator = chord + (left + right - 2 * chord) * middle
    slope = (chord / denominator) ** 2 * (right * t**2 + 2 * chord * middle + left * (1 - t) ** 2)
    return y + height * (chord * t**2 + left * middle) / denominator + slope * (values - inside), slope


def _unspline(values: np.ndarray, spline: np.ndarray) -> np.ndarray:
    inside = np.clip(values, spline[1, 0], spline[1, -1])
    x, y, width, height, left, right = _segments(inside, spline[1], spline)
    chord, rise = height / width, inside - y
    bow = rise * (left + right - 2 * chord)
    a, b, c = height * (chord - left) + bow, height * left - bow, -chord * rise
    t = 2 * c / (-b - np.sqrt(np.maximum(b**2 - 4 * a * c, 0)))
    return x + t * width + (values - inside) / np.where(values < inside, left, right)
