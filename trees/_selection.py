"""`regret_weight="cv"`: the weight that does best on training environments left out in turn."""

from collections.abc import Callable

import numpy as np

from trees._inputs import Sample

WEIGHTS = (0.0, 1.0, 10.0, 100.0)
MOST_FOLDS = 8


def cross_validate_weights(
    sample: Sample,
    fit_and_predict: Callable[[Sample, float, np.ndarray], np.ndarray],
    *,
    is_strict: bool,
) -> dict[float, float]:
    """For each weight, the Brier score or squared error, averaged over held-out environments."""
    weights = WEIGHTS[:2] if is_strict else WEIGHTS  # a constraint is either off or on
    losses = np.empty((len(weights), len(sample.y)))
    folds = sample.environments % MOST_FOLDS
    for fold in range(min(sample.n_environments, MOST_FOLDS)):
        held = folds == fold
        training, X, y = sample.subset(~held), sample.X[held], sample.y[held]
        for loss, weight in zip(losses, weights, strict=True):
            errors = fit_and_predict(training, weight, X)
            errors[np.arange(len(y)), y if sample.n_classes else 0] -= 1 if sample.n_classes else y
            loss[held] = (errors**2).sum(axis=1)
    shares = sample.weights / np.bincount(sample.environments, sample.weights)[sample.environments]
    means = (losses * shares).sum(axis=1) / sample.n_environments
    return dict(zip(weights, means.tolist(), strict=True))
