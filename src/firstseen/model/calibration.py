"""Turns gate scores into one tail probability, so that a false-alarm budget is the only threshold."""

from dataclasses import dataclass, replace

import numpy as np

TAIL_ROWS = 20
KNOTS = 200
LEAST_TAIL_SCALE = 0.01


@dataclass(frozen=True)
class Tail:
    """Surprise: -ln of the chance that a known row scores at least this high."""

    scores: np.ndarray
    surprises: np.ndarray
    tail_rows: int
    tail_scale: float
    """The mean excess of the largest `tail_rows` scores over the last knot."""

    @staticmethod
    def of(held_out_scores: np.ndarray) -> "Tail":
        ordered = np.sort(np.asarray(held_out_scores, np.float64))
        count = len(ordered)
        tail_rows = min(TAIL_ROWS, count // 2)
        places_from_top = np.geomspace(tail_rows + 1, count, KNOTS).round().astype(int)
        knots = np.unique(ordered[count - places_from_top])
        at_least = count - np.searchsorted(ordered, knots)
        excess = ordered[count - tail_rows :] - knots[-1]
        scale = max(float(excess.sum()) / max(np.count_nonzero(excess), 1), LEAST_TAIL_SCALE)
        surprises = np.log((count + 1) / (at_least + 1))
        if (above := np.count_nonzero(excess)) < tail_rows:
            # Many rows tie at the last knot, so the chance of passing it is far below that of reaching it.
            knots = np.append(knots, knots[-1] + scale / 10)
            surprises = np.append(surprises, np.log((count + 1) / (above + 1)))
        return Tail(knots, surprises, max(tail_rows, 1), scale)

    def surprise(self, scores: np.ndarray) -> np.ndarray:
        # An exponential tail whose scale is estimated from k rows predicts (1 + x / (k * scale)) ** -k.
        excess = np.maximum(scores - self.scores[-1], 0) / (self.tail_rows * self.tail_scale)
        return np.interp(scores, self.scores, self.surprises) + self.tail_rows * np.log1p(excess)

    def raised_to(self, score: float, chance: float) -> "Tail":
        """Moved up, if need be, so that this score is passed with at least this chance."""
        usual = np.interp(-np.log(chance), self.surprises, self.scores)
        return replace(self, scores=self.scores + max(score - usual, 0))


@dataclass(frozen=True)
class Calibration:
    """The most surprised gate decides, and its surprise is calibrated once more."""

    gates: tuple[Tail, ...]
    fused: tuple[Tail, ...]
    """For all the rows, and for benign rows alone. The more lenient counts, so the budget holds for both."""

    @staticmethod
    def of(scores: np.ndarray, benign: np.ndarray) -> "Calibration":
        """From held-out scores, (gates, rows), and a mask of the rows that are truly benign."""
        gates = tuple(map(Tail.of, scores))
        fused = _largest_surprise(gates, scores)
        subsets = [fused, fused[benign]] if 0 < benign.sum() < len(benign) else [fused]
        return Calibration(gates, tuple(map(Tail.of, subsets)))

    def eased(self, scores: np.ndarray, false_alarms: float) -> "Calibration":
        """For a lesson's gates, from the held-out scores of its rows.

        A few rows cannot show a tail's shape. So each tail keeps its shape, and moves up, never down,
        until it agrees with them at the highest quantile that they do show.
        """
        if not scores.size:
            return self
        chance = min(max(false_alarms / len(self.gates), 2 / scores.shape[1]), 0.5)
        pairs = zip(self.gates, np.quantile(scores, 1 - chance, axis=1), strict=True)
        return replace(self, gates=tuple(tail.raised_to(score, chance) for tail, score in pairs))

    def novelty(self, scores: np.ndarray) -> np.ndarray:
        """-log10 of the tail probability."""
        fused = _largest_surprise(self.gates, scores)
        return np.min([tail.surprise(fused) for tail in self.fused], axis=0) / np.log(10)


def _largest_surprise(tails: tuple[Tail, ...], scores: np.ndarray) -> np.ndarray:
    return np.max([tail.surprise(column) for tail, column in zip(tails, scores, strict=True)], axis=0)
