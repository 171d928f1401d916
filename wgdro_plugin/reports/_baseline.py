"""A model against another on the same rows: paired differences, with intervals."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._by_group import is_present
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups._shares import Z_95
from wgdro_plugin.reports._intervals import Figure
from wgdro_plugin.reports._measures import as_one_group, group_figure
from wgdro_plugin.reports._tally import Tally, n_draws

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
        noise = _noise(observed, pair, tally, counted)
        worst = _of_worst(ours, theirs, change, counted, noise, bool(observed.space.regression))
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


def _noise(
    observed: Observed, pair: tuple[np.ndarray, np.ndarray], tally: Tally, counted: np.ndarray
) -> np.ndarray:
    """(2, draws, groups), standard normal. Groups that share subjects err together."""
    k = counted.sum()
    noise = np.random.default_rng(0).standard_normal((2, n_draws(k), k))
    if tally.subjects is None:
        return noise
    members = observed.space.spread(observed.y, tally.posterior)[:, counted]
    of_subject, covariance = indicator(tally.subjects, tally.subjects.max() + 1), 1e-100 * np.eye(k)
    for predictions in pair:
        scores = observed.space.target.scores(predictions, observed.targets)
        totals = of_subject @ (members * (scores[:, None] - scores @ members / members.sum(0)))
        covariance += totals.T @ totals
    scale = np.sqrt(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    return noise @ (axes * np.sqrt(variances.clip(min=0)) @ axes.T)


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


def _of_worst(
    ours: Figure, theirs: Figure, change: Figure, counted: np.ndarray, noise: np.ndarray, flip: bool
) -> np.ndarray:
    """The difference and its ends, where each model is scored on its own worst group."""
    sign = -1 if flip else 1
    a, b, d = (_Estimates.of(figure, counted, sign) for figure in (ours, theirs, change))
    correlation = ((a.error**2 + b.error**2 - d.error**2) / (2 * a.error * b.error)).clip(-1, 1)
    noise = np.array([noise[0], correlation * noise[0] + np.sqrt(1 - correlation**2) * noise[1]])
    value = a.value.min() - b.value.min()
    low = min(_least_lead(a, b, correlation, noise), value)
    high = max(-_least_lead(b, a, correlation, noise[::-1]), value)
    return np.array([sign * value, *sorted([sign * low, sign * high])])


def _least_lead(a: _Estimates, b: _Estimates, correlation: np.ndarray, noise: np.ndarray) -> float:
    """The lower end for min(a) − min(b).

    The least of several estimates is too low, most of all where they are tied. So each of a's
    groups counts by its chance of being the worst. And min(b) is at most any mean of b's groups:
    that of those tied for worst, or the very group of a's, whose errors cancel.
    """
    drawn = a.value + a.below * noise[0]
    chance = np.bincount(drawn.argmin(1), minlength=len(a.value)) / len(drawn)
    margin = ndtri(1 - 0.025 / len(b.value)) * np.hypot(b.error, b.error[b.value.argmin()])
    weight = (b.value - b.value.min() <= margin) / b.error**2
    weight /= weight.sum()
    against_tied = weight @ b.value + Z_95 * np.std(drawn.min(1) - b.above * noise[1] @ weight)
    paired = np.sqrt((a.below**2 + b.above**2 - 2 * correlation * a.below * b.above).clip(min=0))
    return float(chance @ a.value - min(against_tied, chance @ (b.value + Z_95 * paired)))
