"""A model against another on the same rows: paired differences, with intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._by_group import group_means, is_present
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups._shares import Z_95
from wgdro_plugin.reports._intervals import Figure
from wgdro_plugin.reports._measures import as_one_group, group_figure
from wgdro_plugin.reports._tally import Tally

WORST, AVERAGE = "worst group", "average"


def differences(
    observed: Observed,
    predictions: np.ndarray,
    baseline: np.ndarray,
    tally: Tally,
    counted: np.ndarray,
    names: list[str],
) -> pd.DataFrame:
    """The model's accuracy or error minus the baseline's: by group, then WORST and AVERAGE."""
    pair = predictions, baseline
    ours, theirs, change = _paired(observed, *pair, tally)
    whole, one_group = as_one_group(observed, tally)
    average = _paired(whole, *pair, one_group)[2]
    by_group, overall = (np.column_stack([f.value, *f.bounds()]) for f in (change, average))
    worst = by_group[counted]
    if len(worst) > 1:
        sign = -1 if observed.space.regression else 1
        a, b, d = (_Estimates.of(figure, counted, sign) for figure in (ours, theirs, change))
        value, *ends = sign * _of_worst(a, b, d, _loadings(observed, pair, tally, counted))
        worst = np.array([value, *sorted(ends)])
    present = is_present(change.rows)
    index = pd.Index([*np.array(names, object)[present], WORST, AVERAGE], name="group")
    rows = np.vstack([by_group[present], np.clip(worst, *change.limits), overall])
    return pd.DataFrame(rows, index, ["difference", "low", "high"])


def _paired(
    observed: Observed, predictions: np.ndarray, baseline: np.ndarray, tally: Tally
) -> tuple[Figure, Figure, Figure]:
    """Each group's figure under both, and the difference."""
    ours, theirs = (group_figure(observed, each, tally) for each in (predictions, baseline))
    space, y = observed.space, observed.targets
    gain = 1.0 * space.target.scores(predictions, y) - space.target.scores(baseline, y)
    if space.regression is None:  # one imagined row for each model, as in Bonett and Price (2012)
        return ours, theirs, tally.mean(gain, by_class=space.by_class).normal(1.0, (-1, 1))
    # a − b = (a² − b²) / (a + b)
    mean = tally.mean(-gain[:, None] / np.nan_to_num(ours.value + theirs.value).clip(min=1e-100))
    imagined = 2 * np.nan_to_num(mean.squares / mean.rows.clip(min=1))
    return ours, theirs, mean.normal(imagined, (-np.inf, np.inf))


def _loadings(
    observed: Observed, pair: tuple[np.ndarray, np.ndarray], tally: Tally, counted: np.ndarray
) -> Any:
    """L, such that LᵀL correlates the groups' errors. Groups that share subjects err together."""
    if tally.subjects is None:
        return sparse.identity(counted.sum())
    members = observed.space.spread(observed.y, tally.posterior)[:, counted]
    of_subject = indicator(tally.subjects, tally.subjects.max() + 1)
    totals = [1e-50 * np.eye(counted.sum())]  # for a group without any miss
    for predictions in pair:
        scores = 1.0 * observed.space.target.scores(predictions, observed.targets)
        totals.append(of_subject @ (members * (scores[:, None] - group_means(scores, members))))
    stacked = np.vstack(totals)
    return stacked / np.linalg.norm(stacked, axis=0)


@dataclass(frozen=True)
class _Estimates:
    """Of the counted groups, signed so that higher is better, with a standard error each way."""

    value: np.ndarray
    below: np.ndarray
    above: np.ndarray

    @classmethod
    def of(cls, figure: Figure, counted: np.ndarray, sign: int) -> "_Estimates":
        value = sign * figure.value[counted]
        low, high = np.sort(sign * np.array(figure.bounds())[:, counted], axis=0)
        return cls(value, (value - low) / Z_95, (high - value) / Z_95)

    @property
    def error(self) -> np.ndarray:
        return np.maximum((self.below + self.above) / 2, 1e-100)


def _of_worst(a: _Estimates, b: _Estimates, change: _Estimates, loadings: Any) -> np.ndarray:
    """min(a) − min(b), and its ends: each model is scored on its own worst group."""
    covariance = (a.error**2 + b.error**2 - change.error**2) / 2
    correlation = (covariance / (a.error * b.error)).clip(-1, 1)
    value = a.value.min() - b.value.min()
    low = min(_least_lead(a, b, correlation, loadings), value)
    high = max(-_least_lead(b, a, correlation, loadings), value)
    return np.array([value, low, high])


def _least_lead(a: _Estimates, b: _Estimates, correlation: np.ndarray, loadings: Any) -> float:
    """The lower end for min(a) − min(b), by an intersection-union test.

    Each of a's groups must lead by so much, since its true worst may look like any other. And
    min(b) is at most any mean of b's groups: that of those tied for worst, or the very group of
    a's, whose errors cancel. The more groups tie, the more rarely the upper end is too low, so
    this end takes more of the 5%.
    """
    margin = ndtri(1 - 0.025 / len(b.value)) * np.hypot(b.error, b.error[b.value.argmin()])
    is_tied = b.value - b.value.min() <= margin
    weight = is_tied / b.error**2
    weight /= weight.sum()
    z = ndtri(0.95 + 0.025 / is_tied.sum())

    def lead(theirs: Any, variance: Any, covariance: np.ndarray) -> np.ndarray:
        error = np.sqrt((a.below**2 + variance - 2 * covariance).clip(min=0))
        return a.value - theirs - z * error

    pooled, paired = loadings @ (weight * b.above), correlation * b.above
    shared = loadings.T @ (loadings @ (weight * paired))
    against_tied = lead(weight @ b.value, pooled @ pooled, a.below * shared)
    return float(np.maximum(against_tied, lead(b.value, b.above**2, a.below * paired)).min())
