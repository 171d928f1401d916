"""Boosting's losses, squared error and the log loss, on (outputs, rows) arrays."""

import numpy as np
from scipy.special import logsumexp, softmax

from trees._engine.boosted.state import Newton
from trees._engine.compiled import kernel
from trees._inputs import Sample

_LEAST_SHARE = 1e-12  # of a class


def expected_of(
    scores: np.ndarray, is_probability: bool, out: np.ndarray | None = None
) -> np.ndarray:
    """What (outputs, rows) scores predict. A single score is the logit of the second class."""
    out = np.empty(scores.shape) if out is None else out
    if not is_probability or len(scores) > 1:
        out[:] = softmax(scores, axis=0) if is_probability else scores
        return out
    with np.errstate(over="ignore"):
        odds = np.negative(scores, dtype=np.float32)  # four times as fast as in float64
        _to_probabilities(np.exp(odds, out=odds)[0], out[0])
    return out


@kernel
def _to_probabilities(odds_against: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = 1 / (1 + np.float64(odds_against[row]))


def targets_of(sample: Sample) -> np.ndarray:
    if sample.n_classes > 2:
        return (sample.y == np.arange(sample.n_classes)[:, None]).astype(np.float64)
    return sample.y[None].astype(np.float64)


def first_scores_of(sample: Sample, targets: np.ndarray) -> np.ndarray:
    means = np.average(targets, axis=1, weights=sample.weights)
    if not sample.n_classes:
        return means
    shares = means.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    return np.log(shares if len(shares) > 1 else shares / (1 - shares))


def newton_for(sample: Sample, learning_rate: float, l2_regularization: float) -> Newton:
    """The state before the first tree."""
    targets = targets_of(sample)
    scores = np.repeat(first_scores_of(sample, targets)[:, None], len(sample.y), axis=1)
    rates = float(learning_rate), float(l2_regularization)
    return Newton(targets, np.empty(scores.shape), scores, sample.n_classes > 0, *rates)


def refresh(newton: Newton) -> None:
    """Bring what is expected up to date with the scores."""
    expected_of(newton.scores, newton.is_probability, out=newton.expected)


def mean_loss(scores: np.ndarray, sample: Sample) -> float:
    if not sample.n_classes:
        losses = (scores[0] - sample.y) ** 2
    elif len(scores) == 1:
        losses = np.logaddexp(0, scores[0]) - sample.y * scores[0]
    else:
        losses = logsumexp(scores, axis=0) - scores[sample.y, np.arange(len(sample.y))]
    return float(np.average(losses, weights=sample.weights))
