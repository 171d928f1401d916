"""Wrong classes: the same model with the roles exchanged, so that the attribute is the context.

A majority row with a wrong class looks like a minority row. A probe that weighs all groups alike,
and has an intercept for each attribute value, tells them apart where a plain one would not.
"""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._ridge import contrasts, ridges, within_class_ridge
from wgdro_plugin.groups.label_model._clusters import fit_mixture
from wgdro_plugin.groups.label_model._constant import fit_constant, fit_mistakes, most_wrong
from wgdro_plugin.groups.label_model._labeled import Labeled
from wgdro_plugin.groups.label_model._prior import normalized, posterior
from wgdro_plugin.groups.label_model._sources import Sources

_STRENGTH, _PADDING, _ROUNDS = 0.15, 5.0, 2
# In standard deviations between the nearest classes. Nearer ones are an outcome that is partly
# chance, which levels off on one side just as one-way mistakes do.
_LEAST_SEPARATION, _ONE_WAY_SEPARATION = 2.0, 3.0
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
    rows = Sources.of_classes(splits, value)
    labeled, one_rate = Labeled(rows, rows.label, seed), 1 - np.eye(rows.n_values, dtype=int)
    z, y, given = rows.z, rows.label, labeled.targets
    slopes = ridges(*contrasts(z, value, given, _PADDING), labeled.folds, [_STRENGTH])[0]
    for number in range(_ROUNDS + 1):
        fit, noise = fit_mistakes(labeled, labeled.linear(slopes), one_rate), None
        apart = fit_mixture(rows, fit.scored[1], fit.prior).separation
        if apart >= _LEAST_SEPARATION:
            noise = fit_constant(labeled, [fit], one_rate, apart >= _ONE_WAY_SEPARATION)
            fit = noise.fit if noise.least_rate or number == _ROUNDS else fit
        if number == _ROUNDS or not noise or fit.rate < _LEAST_RATE / 2:
            break
        # Each fold goes on by itself. Others' beliefs would tell it of the labels that it scores.
        for i, fold in enumerate(labeled.folds):
            logits = z @ slopes[i].astype(z.dtype) @ fit.model.slopes + fit.model.bias[rows.context]
            belief = posterior(logits, fit.model.transition.T[y])[~fold]
            slopes[i] = within_class_ridge(z[~fold], value[~fold], belief, _STRENGTH, _PADDING)
    high = most_wrong(fit.prior, fit.prior.argmax(1) != y, labeled)
    if not noise or noise.fit.rate < _LEAST_RATE:
        return ClassNoise(0.0, (0.0, high), fit.prior, given)
    belief = normalized(np.maximum(fit.prior, 1e-150) * rows.trusting(noise.transition.T[y]))
    interval = noise.least_rate, max(high, 2 * fit.rate - noise.least_rate)
    return ClassNoise(fit.rate, interval, fit.prior, belief)
