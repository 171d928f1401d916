"""A model against another on the same rows: paired differences, with intervals."""

import numpy as np
import pandas as pd

from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._by_group import is_present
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
    present = is_present(change.rows)
    worst = _of_worst(ours, change, theirs, counted, -1 if observed.space.regression else 1)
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
    return (
        ours,
        theirs,
        mean.normal(2 * np.nan_to_num(mean.squares / mean.rows.clip(min=1)), (-np.inf, np.inf)),
    )


def _of_worst(
    ours: Figure, change: Figure, theirs: Figure, counted: np.ndarray, sign: int
) -> list[float]:
    """Each model has its own worst group, so the groups' figures are drawn, in pairs.

    The least of several is biased. The interval spans the draws both as they are and corrected.
    """
    a, d, b = (np.ptp(f.bounds(), axis=0)[counted] / 2 / Z_95 for f in (ours, change, theirs))
    correlation = ((a**2 + d**2 - b**2) / np.maximum(2 * a * d, 1e-300)).clip(-1, 1)
    first, second = np.random.default_rng(0).standard_normal((2, n_draws(len(a)), len(a)))
    own, gain = sign * ours.value[counted], sign * change.value[counted]
    drawn = own + a * first
    other = drawn - gain - d * (correlation * first + np.sqrt(1 - correlation**2) * second)
    value, draws = sign * (own.min() - (own - gain).min()), sign * (drawn.min(1) - other.min(1))
    low, high = np.quantile(draws, [0.025, 0.975])
    return [value, min(low, 2 * value - high), max(high, 2 * value - low)]
