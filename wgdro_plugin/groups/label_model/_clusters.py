"""Clusters of the inputs, found from a rough guess: a ridge and a Gaussian mixture, in turns."""

from dataclasses import dataclass, replace

import numpy as np

from wgdro_plugin.groups._ridge import indicator, within_class_ridge
from wgdro_plugin.groups.label_model._prior import posterior

_STRENGTH, _PADDING = 0.3, 5.0  # of the ridge
_ROUNDS, _STEPS = 8, 15  # further rounds drift away from what the labels meant
# Standard deviations between the nearest two. Nearer ones are one cloud cut in two, and further
# ones are a column of categories.
_LEAST_SEPARATION, _MOST_SEPARATION = {True: 3.3, False: 2.8}, 12.0
_FEWEST_ROWS = 20
_HIGHEST_VALLEY = {True: 0.9, False: 1.2}  # the tail of a skewed column is no cluster


@dataclass(frozen=True)
class Clusters:
    """Their logits are z · slopes + bias[context]."""

    slopes: np.ndarray
    bias: np.ndarray
    belief: np.ndarray
    separation: float  # of the nearest two, in standard deviations
    valley: float  # the rows midway between those, over the rows at the smaller one's centre

    @property
    def overlap(self) -> float:
        """The share of rows that lie in another value's cluster."""
        return float(1 - self.belief.max(1).mean())


def distinct_clusters(
    z: np.ndarray,
    context: np.ndarray,
    n_classes: int,
    slopes: np.ndarray,
    belief: np.ndarray,
    most_overlap: float = 1.0,
    strict: bool = True,  # whether they would overrule labels, and not just fill in for them
) -> Clusters | None:
    """From this start, without reading a label again. None if they are not really there.

    Self-training can split any cloud of many dimensions, so a third of the rows first checks what
    the others taught.
    """
    own, blank = np.arange(len(z)) % 3 > 0, np.ones(1)
    if len(z) < 3 * _FEWEST_ROWS * belief.shape[1]:
        return None
    found = find_clusters(z[own], context[own], n_classes, slopes, belief[own], blank, _ROUNDS)
    scores = z[~own] @ found.slopes
    unseen = posterior(scores + found.bias[context[~own]], blank)
    tried = fit_mixture(scores, context[~own], n_classes, unseen, blank)
    is_apart = _LEAST_SEPARATION[strict] <= tried.separation <= _MOST_SEPARATION
    if not is_apart or tried.overlap > 2 * most_overlap or unseen.sum(0).min() < _FEWEST_ROWS:
        return None
    found = find_clusters(z, context, n_classes, slopes, belief, blank, _ROUNDS)
    return (
        found if found.overlap <= most_overlap and found.valley <= _HIGHEST_VALLEY[strict] else None
    )


def find_clusters(
    z: np.ndarray,
    context: np.ndarray,
    n_classes: int,
    slopes: np.ndarray,
    belief: np.ndarray,
    likelihood: np.ndarray,
    rounds: int,
) -> Clusters:
    """From these `slopes` and this `belief`. `likelihood` is that of the labels that it reads."""
    for number in range(rounds + 1):
        if number:
            slopes = within_class_ridge(z, context % n_classes, belief, _STRENGTH, _PADDING)
        found = fit_mixture(z @ slopes, context, n_classes, belief, likelihood)
        belief = found.belief
    return replace(found, slopes=slopes @ found.slopes)


def fit_mixture(
    scores: np.ndarray,
    context: np.ndarray,
    n_classes: int,
    belief: np.ndarray,
    likelihood: np.ndarray,
) -> Clusters:
    """EM for scores ~ N(the value's mean + the class's offset, one covariance)."""
    k, y = belief.shape[1], context % n_classes
    classes, contexts = indicator(y, n_classes), indicator(context, 2 * n_classes)
    centre, scale = scores.mean(0), scores.std(0).mean() or 1.0
    scores = (scores - centre) / scale
    for _ in range(_STEPS):
        # Least squares for the means, with the classes' offsets solved out.
        counts, sums = classes @ belief, classes @ scores
        sizes, mass = counts.sum(1, keepdims=True) + 1, counts.sum(0)
        design = np.diag(mass + 1e-6) - counts.T @ (counts / sizes)
        means = np.linalg.solve(design, belief.T @ scores - counts.T @ (sums / sizes))
        offsets = (sums - counts @ means) / sizes
        moved = scores - offsets[y]
        covariance = (moved.T @ moved - means.T @ (mass[:, None] * means)) / len(moved)
        slopes = np.linalg.solve(covariance + 1e-4 * np.eye(k), means.T)
        products = means @ slopes
        bias = np.log(contexts @ belief + 0.5) - products.diagonal() / 2
        bias -= np.tile(offsets @ slopes, (2, 1))
        belief = posterior(scores @ slopes + bias[context], likelihood)
    squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
    one, other = np.unravel_index(np.argmin(squares + np.diag(np.full(k, np.inf))), (k, k))
    square, likelihoods = abs(squares[one, other]) or 1e-9, moved @ slopes - products.diagonal() / 2
    place = 2 * (likelihoods[:, one] - likelihoods[:, other]) / square  # the centres are at ±1
    low, middle, high = (
        (np.abs(place - at) < 1 / 3) @ belief[:, [one, other]].sum(1) for at in (-1, 0, 1)
    )
    bias -= centre @ slopes / scale
    return Clusters(slopes / scale, bias, belief, square**0.5, middle / (min(low, high) + 1))
