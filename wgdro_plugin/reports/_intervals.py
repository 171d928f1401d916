"""Figures of groups with their uncertainty: from the sample, and from not knowing the groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr, ndtri

from wgdro_plugin.groups._shares import Z_95, Ends, ratio, wilson


@dataclass(frozen=True)
class Figure:
    """One for each group. That of no rows is NaN."""

    value: np.ndarray
    rows: np.ndarray
    sampling: Callable[[float], Ends]  # from a normal quantile: the interval if groups were known
    draws: np.ndarray | None = None  # (draws, groups): what it may be on these rows' true groups
    limits: tuple[float, float] = (0.0, 1.0)

    @classmethod
    def share(
        cls,
        value: np.ndarray,
        rows: np.ndarray,
        effective_rows: np.ndarray,
        draws: np.ndarray | None = None,
    ) -> "Figure":
        value = value.clip(0, 1)
        return cls(value, rows, partial(wilson, value, effective_rows), draws)

    def bounds(self, z: float = Z_95) -> Ends:
        """The two sources' distances to each end add in squares (Newcombe 1998)."""
        ends = np.array(self.sampling(z))
        if self.draws is not None:
            draws = np.where(np.isnan(self.draws), self.value, self.draws)
            sides = np.array([[-1], [1]])
            reach = sides * (np.quantile(draws, ndtr([-z, z]), axis=0) - self.value)
            ends = self.value + sides * np.hypot(ends - self.value, reach.clip(min=0))
        return ends[0].clip(*self.limits), ends[1].clip(*self.limits)

    def without_interval(self) -> "Figure":
        unknown = np.full_like(self.value, np.nan)
        return replace(self, sampling=lambda z: (unknown, unknown), draws=None)


def areas_under_curve(
    score: np.ndarray, is_positive: np.ndarray, belief: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each column of `belief`, the AUC of the rows weighed by it; ties count half.

    Also its derivative by each weight (DeLong et al. 1988).
    """
    order = np.argsort(score)
    _, starts, rank = np.unique(score[order], return_index=True, return_inverse=True)
    positive, negative = (
        np.add.reduceat((belief * rows[:, None])[order], starts)
        for rows in (is_positive, ~is_positive)
    )
    n_positive, n_negative = positive.sum(0), negative.sum(0)
    below = ratio(negative.cumsum(0) - negative / 2, n_negative, 1e-9)
    above = 1 - ratio(positive.cumsum(0) - positive / 2, n_positive, 1e-9)
    auc = ratio((positive * below).sum(0), n_positive, 1e-9).clip(0, 1)
    by_rank = np.stack([ratio(above - auc, n_negative), ratio(below - auc, n_positive)])
    slopes = np.empty(belief.shape)
    slopes[order] = np.nan_to_num(by_rank)[is_positive[order].astype(int), rank]
    return auc, slopes


def auc_rows(auc: np.ndarray, positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """How many rows make a share as precise, by the variance of Hanley and McNeil (1982)."""
    spread = 1 + (positives - 1) * (1 - auc) / (2 - auc) + (negatives - 1) * auc / (1 + auc)
    return ratio(positives * negatives, spread, 1e-9)


def worst_interval(figure: Figure, counted: np.ndarray, *, lowest: bool) -> tuple[float, float]:
    """Of the worst counted figure. Its kinder end allows for the worst of several being luck."""
    low, high = figure.bounds()
    wide_low, wide_high = figure.bounds(float(ndtri(1 - 0.025 / counted.sum())))
    if lowest:
        return float(low[counted].min()), float(wide_high[counted].min())
    return float(wide_low[counted].max()), float(high[counted].max())
