"""`regret_weight="cv"`: weight 0, unless environments left out in turn speak for another.

"cv" aims at the mean environment, and "cv_worst" at the worst. The least loss alone is often
chance, so a weight must also pass `_helps_the_mean` or `_helps_the_worst`; "cv" thus passes up a
gain that shows in one environment only. Weights are tried on a smaller stand-in for the model, with
the hardest fold first, so that an ensemble can drop a hopeless one early.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import stdtrit

from trees._inputs import Sample, training_rows

AIMS = ("cv", "cv_worst")
WEIGHTS = (0.0, 1.0, 10.0, 100.0)
MOST_FOLDS = 8
LEAST_GAIN = 0.02  # as a share of the loss; a trial is too rough to trust with less
LEVEL = 0.025  # of the one-sided t-test over folds
STANDARD_ERRORS = 3  # of the rows' noise

FitAndPredict = Callable[[Sample, float, np.ndarray], np.ndarray]


class _Trial:
    """One weight's predictions for held-out rows, filled in fold by fold."""

    def __init__(self, sample: Sample, weight: float, fit_and_predict: FitAndPredict) -> None:
        self.sample, self.weight, self._fit_and_predict = sample, weight, fit_and_predict
        self.outputs = np.zeros((len(sample.y), max(1, sample.n_classes)))
        self.row_losses = np.zeros(len(sample.y))
        self.folds = np.arange(sample.n_environments) % MOST_FOLDS  # of each environment
        self.is_done = np.zeros(sample.n_environments, np.bool_)

    def hold_out(self, fold: int) -> None:
        sample, held = self.sample, (self.folds == fold)[self.sample.environments]
        y, training = sample.y[held], sample.subset(training_rows(held, sample.subjects))
        errors = self._fit_and_predict(training, self.weight, sample.X[held])
        self.outputs[held] = errors
        errors[np.arange(len(y)), y if sample.n_classes else 0] -= 1 if sample.n_classes else y
        self.row_losses[held] = np.einsum("ij,ij->i", errors, errors)
        self.is_done |= self.folds == fold

    @property
    def losses(self) -> np.ndarray:
        """The Brier score or squared error of each environment."""
        return _by_environment(self.sample, self.row_losses)


def choose_weight(
    sample: Sample,
    fit_and_predict: FitAndPredict,
    *,
    aim: str,
    is_strict: bool,
    drops_early: bool,
) -> tuple[float, dict[float, float]]:
    """The weight, and each weight's held-out loss: infinity for one that was dropped early."""
    aims_at_worst, sample = aim == "cv_worst", sample.sorted_by_environment()
    summary, has_hope, is_proven = (
        (np.max, _may_help_the_worst, _helps_the_worst)
        if aims_at_worst
        else (np.mean, _may_help_the_mean, _helps_the_mean)
    )
    plain = _Trial(sample, 0.0, fit_and_predict)
    for fold in np.unique(plain.folds):
        plain.hold_out(fold)
    hardest_first = list(dict.fromkeys(plain.folds[np.argsort(-plain.losses, kind="stable")]))
    best, losses = 0.0, {0.0: float(summary(plain.losses))}
    for weight in WEIGHTS[1:2] if is_strict else WEIGHTS[1:]:  # a constraint is either off or on
        trial = _Trial(sample, weight, fit_and_predict)
        for fold in hardest_first:
            trial.hold_out(fold)
            if drops_early and not has_hope(trial, plain):
                break
        losses[weight] = float(summary(trial.losses)) if trial.is_done.all() else np.inf
        if losses[weight] < losses[best] and is_proven(trial, plain):
            best = weight
    return best, losses


def _may_help_the_mean(trial: _Trial, plain: _Trial) -> bool:
    return bool(_gains_by_fold(trial, plain).mean() > LEAST_GAIN / 2)


def _helps_the_mean(trial: _Trial, plain: _Trial) -> bool:
    """The gain must be large, beyond the rows' noise, and steady from fold to fold.

    Classes must also be ranked better, since a Brier score can gain from shifting base rates alone.
    """
    gains, noise = _gains_by_fold(trial, plain), np.sqrt(_variances(trial, plain).sum())
    return bool(
        gains.mean() >= LEAST_GAIN
        and (plain.losses - trial.losses).sum() > STANDARD_ERRORS * noise
        and _is_steady(gains)
        and (not trial.sample.n_classes or _is_steady(_auc_by_fold(trial) - _auc_by_fold(plain)))
    )


def _may_help_the_worst(trial: _Trial, plain: _Trial) -> bool:
    return bool(trial.losses.max() <= (1 - LEAST_GAIN) * plain.losses.max())


def _helps_the_worst(trial: _Trial, plain: _Trial) -> bool:
    highest = trial.losses + STANDARD_ERRORS * np.sqrt(_variances(trial, plain))
    return bool(
        _may_help_the_worst(trial, plain)
        and highest.max() < plain.losses.max()
        and (not trial.sample.n_classes or _worst_auc(trial) >= _worst_auc(plain))
    )


def _worst_auc(trial: _Trial) -> float:
    return float(_auc_by_fold(trial).min(initial=1))


def _by_environment(sample: Sample, values: np.ndarray) -> np.ndarray:
    sums = np.bincount(sample.environments, sample.weights * values)
    return sums / np.bincount(sample.environments, sample.weights)


def _gains_by_fold(trial: _Trial, plain: _Trial) -> np.ndarray:
    """The share of weight 0's loss that the trial saves, in each fold that it has done."""
    before, after = (np.bincount(plain.folds, each.losses) for each in (plain, trial))
    is_done = np.bincount(trial.folds, trial.is_done) > 0
    return ((before - after) / np.where(before > 0, before, 1))[is_done]


def _variances(trial: _Trial, plain: _Trial) -> np.ndarray:
    """Of each environment's difference in loss, from the sampling of its rows."""
    sample, differences = trial.sample, trial.row_losses - plain.row_losses
    differences -= _by_environment(sample, differences)[sample.environments]
    totals = np.bincount(sample.environments, sample.weights)
    return _by_environment(sample, sample.weights * differences**2) / totals


def _is_steady(gains: np.ndarray) -> bool:
    if len(gains) < 2:
        return False
    error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > stdtrit(len(gains) - 1, 1 - LEVEL) * error)


def _auc_by_fold(trial: _Trial) -> np.ndarray:
    """The mean over a fold's environments and classes, for the folds that have any to rank."""
    sample, sums = trial.sample, np.zeros((2, MOST_FOLDS))
    edges = np.cumsum(np.bincount(sample.environments))[:-1]
    parts = (np.split(array, edges) for array in (sample.y, sample.weights, trial.outputs))
    for fold, y, weights, outputs in zip(trial.folds, *parts, strict=True):
        present = np.flatnonzero(np.bincount(y))
        for label in present if len(present) > 2 else present[1:]:
            sums[:, fold] += weighted_auc(y == label, outputs[:, label], weights), 1
    return sums[0, sums[1] > 0] / sums[1, sums[1] > 0]


def weighted_auc(is_positive: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    """scikit-learn's takes as long to check its input as a small trial does to run."""
    ranks = np.unique(scores, return_inverse=True)[1]
    positives, negatives = (
        np.bincount(ranks, weights * side) for side in (is_positive, ~is_positive)
    )
    below = np.cumsum(negatives) - negatives / 2
    return float((positives * below).sum() / (positives.sum() * negatives.sum()))
