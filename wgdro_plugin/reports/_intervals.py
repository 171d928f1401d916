"""Figures of groups with their uncertainty: from the sample, and from not knowing the groups."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

Z_95 = 1.96


@dataclass(frozen=True)
class Shares:
    """Arrays of one shape. A share of no rows is NaN."""

    value: np.ndarray
    rows: np.ndarray
    effective_rows: np.ndarray  # a sample with true groups of this size would be as precise

    @classmethod
    def of(cls, counts: np.ndarray, variance: np.ndarray) -> "Shares":
        """The first axis of both holds the misses and the hits."""
        rows = counts.sum(0)
        smooth = (counts[1] + 2) / (rows + 4)
        from_groups = smooth**2 * variance[0] + (1 - smooth) ** 2 * variance[1]
        effective = ratio(rows**2, rows + from_groups / (smooth * (1 - smooth)))
        return cls(ratio(counts[1], rows).clip(0, 1), rows, effective)

    def widened(self, error: np.ndarray) -> "Shares":
        """With a further, independent standard error."""
        smooth = (self.value * self.rows + 2) / (self.rows + 4)
        further = np.nan_to_num(error) ** 2 / (smooth * (1 - smooth))
        return replace(self, effective_rows=1 / (1 / self.effective_rows + further))

    def bounds(self, z: float = Z_95) -> tuple[np.ndarray, np.ndarray]:
        """Wilson's interval."""
        p, pull = self.value, z**2 / self.effective_rows
        reach = np.sqrt(pull * p * (1 - p) + pull**2 / 4)
        low, high = ((p + pull / 2 + sign * reach) / (1 + pull) for sign in (-1, 1))
        return low.clip(0, p), high.clip(p, 1)


@dataclass(frozen=True)
class Errors:
    """Root mean squared errors."""

    value: np.ndarray
    rows: np.ndarray
    relative_error: np.ndarray

    def widened(self, error: np.ndarray) -> "Errors":
        further = np.nan_to_num(ratio(error, self.value))
        return replace(self, relative_error=np.hypot(self.relative_error, further))

    def bounds(self, z: float = Z_95) -> tuple[np.ndarray, np.ndarray]:
        factor = np.exp(np.minimum(z * self.relative_error, 10))
        return self.value / factor, self.value * factor


def areas_under_curve(score: np.ndarray, is_positive: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """For each column of `belief`, the AUC of the rows weighed by it. Ties count half."""
    order = np.argsort(score)
    starts = np.unique(score[order], return_index=True)[1]
    positive, negative = (
        np.add.reduceat((belief * rows[:, None])[order], starts)
        for rows in (is_positive, ~is_positive)
    )
    wins = (positive * (negative.cumsum(0) - negative / 2)).sum(0)
    return ratio(wins, positive.sum(0) * negative.sum(0), 1e-9).clip(0, 1)


def with_auc_interval(auc: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> Shares:
    """By the variance of Hanley and McNeil (1982), divided by auc·(1 − auc)."""
    spread = 1 + (positives - 1) * (1 - auc) / (2 - auc) + (negatives - 1) * auc / (1 + auc)
    return Shares(auc, positives + negatives, ratio(positives * negatives, spread, 1e-9))


def worst_interval(
    figures: Shares | Errors, counted: np.ndarray, *, lowest: bool
) -> tuple[float, float]:
    """Of the worst counted figure. Its kinder end allows for the worst of several being luck."""
    low, high = figures.bounds()
    wide_low, wide_high = figures.bounds(float(ndtri(1 - 0.025 / counted.sum())))
    if lowest:
        return float(low[counted].min()), float(wide_high[counted].min())
    return float(wide_low[counted].max()), float(high[counted].max())


def ratio(top: np.ndarray, bottom: np.ndarray, least: float = 1e-6) -> np.ndarray:
    return top / np.where(bottom > least, bottom, np.nan)
