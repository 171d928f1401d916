"""Wrong classes: the same model with the roles exchanged, so that the attribute is the context.

A majority row with a wrong class looks like a minority row. A probe that weighs all groups alike,
and has an intercept for each attribute value, tells them apart where a plain one would not.
"""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups._ridge import out_of_fold_ridge, within_class_ridge
from wgdro_plugin.groups.label_model._clusters import fit_mixture
from wgdro_plugin.groups.label_model._constant_noise import (
    ConstantNoise,
    fit_constant_noise,
    rate_interval,
)
from wgdro_plugin.groups.label_model._likelihood import NEVER, shared_pattern
from wgdro_plugin.groups.label_model._linear_probe import LinearProbe
from wgdro_plugin.groups.label_model._prior import posterior
from wgdro_plugin.groups.label_model._probes import Fit, Probes
from wgdro_plugin.groups.label_model._sources import Sources, units_of

_STRENGTH, _PADDING, _ROUNDS = 0.15, 5.0, 2
# In standard deviations between the nearest classes. Nearer ones are an outcome that is partly
# chance, which levels off on one side just as one-way mistakes do.
_LEAST_SEPARATION, _ONE_WAY_SEPARATION = 2.0, 3.0
_LEAST_GAIN, _MOST_CLASSES_IN_PAIRS = 8.0, 12
_LEAST_RATE = 0.015  # below it, dropping a small group's hard rows costs more than it mends


@dataclass(frozen=True)
class ClassNoise:
    """Its arrays hold the training rows, and then any validation rows."""

    rate: float  # 0 where none is found
    interval: tuple[float, float]
    prior: np.ndarray  # (rows, classes): without the row's own class
    belief: np.ndarray  # (rows, classes); the given class where no noise is found


def fit_class_noise(splits: list[Split], value: np.ndarray, seed: int) -> ClassNoise:
    """`value` is each row's likeliest attribute value."""
    z, y = np.vstack([s.z for s in splits]), np.concatenate([s.observed.y for s in splits])
    split = np.repeat(range(len(splits)), [len(s) for s in splits])
    n, k, units = len(y), splits[0].observed.space.n_classes, units_of(splits)
    blank, given, centred = np.full(n, MISSING), one_hot(y, k), z - z.mean(0)
    rows = Sources(z, value, split, y[:, None], blank, blank > 0, np.zeros((n, k)), value.max() + 1)
    folds = Folds.of(units, y, seed)
    slopes, scores = out_of_fold_ridge(z, value, given, folds.held_out, _STRENGTH, _PADDING)
    for number in range(_ROUNDS + 1):
        scale = scores.std() or 1.0
        probe = LinearProbe(slopes.mean(0) / scale, -z.mean(0) @ slopes.mean(0) / scale)
        probes = Probes(rows, folds, [(probe, scores / scale)], has_kernel=False)
        pattern, fit, separation = _pattern(probes)
        has_noise = fit.rate >= _LEAST_RATE / 2 and separation >= _LEAST_SEPARATION
        if number == _ROUNDS or not has_noise:
            break
        # Each fold goes on by itself. Others' beliefs would tell it of the labels that it scores.
        for i, fold in enumerate(folds.held_out):
            logits = centred @ slopes[i] / scale @ fit.model.slopes + fit.model.bias[rows.context]
            belief = posterior(logits, fit.model.transition.T[y])[~fold]
            slopes[i] = within_class_ridge(z[~fold], value[~fold], belief, _STRENGTH, _PADDING)
            scores[fold] = centred[fold] @ slopes[i]
    noise = ConstantNoise(fit, np.zeros(k, bool), np.zeros(k, bool))
    noise = fit_constant_noise(probes, pattern, seeks_pairs=False) if has_noise else noise
    model = noise.fit.model
    logits = noise.fit.scores @ model.slopes + model.bias[rows.context]
    prior, (low, high) = posterior(logits, np.ones(1)), rate_interval(noise, probes)
    if noise.rate < _LEAST_RATE:
        return ClassNoise(0.0, (0.0, high), prior, given)
    transition = np.where(noise.unseen | noise.telling, np.eye(k), model.transition)
    is_verified = np.concatenate([_verified(split) for split in splits])[:, None]
    belief = np.where(is_verified, given, posterior(logits, transition.T[y]))
    return ClassNoise(noise.rate, (low, high), prior, belief)


def _verified(split: Split) -> np.ndarray:
    mask = split.observed.class_is_verified
    return np.zeros(len(split), bool) if mask is None else mask


def _pattern(probes: Probes) -> tuple[np.ndarray, Fit, float]:
    """One rate for all mistakes, or one each if that fits far better; and the classes' distance."""
    k, rows = probes.rows.n_values, probes.rows
    shared = probes.fit_linear(pattern=shared_pattern(k))
    start = shared.model.prior(shared.scores, rows.context)
    clusters = fit_mixture(shared.scores, rows.context, rows.n_classes, start, np.ones(1))
    if clusters.separation >= _ONE_WAY_SEPARATION:
        each = (
            np.arange(k * k).reshape(k, k) if k <= _MOST_CLASSES_IN_PAIRS else np.arange(k)[:, None]
        )
        pattern = np.where(np.eye(k), NEVER, each)
        free = probes.fit_linear(pattern=pattern)
        if free.loss < shared.loss - _LEAST_GAIN - pattern.max():
            return pattern, free, clusters.separation
    return shared_pattern(k), shared, clusters.separation
