"""Clusters of the inputs, found from a rough guess: a ridge and a Gaussian mixture, in turns."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.groups._ridge import indicator, within_class_ridge
from wgdro_plugin.groups.label_model._labeled import Fit, Labeled
from wgdro_plugin.groups.label_model._likelihood import Parameters
from wgdro_plugin.groups.label_model._prior import Scored, posterior
from wgdro_plugin.groups.label_model._probe import Probe
from wgdro_plugin.groups.label_model._sources import Sources

_FIRST_STRENGTH, _STRENGTH, _PADDING = 10.0, 0.3, 5.0  # of the ridges
_ROUNDS, _STEPS = 8, 15  # further rounds drift away from what the labels meant
# Standard deviations between the nearest two. Nearer ones are one cloud cut in two, and further
# ones are a column of categories.
_LEAST_SEPARATION, _MOST_SEPARATION = {True: 3.3, False: 2.8}, 12.0
_HIGHEST_VALLEY = {True: 0.9, False: 1.2}  # the tail of a skewed column is no cluster
_FEWEST_ROWS, _MOST_CELLS = 20, 60_000  # of a cluster; rows × values
_MOST_ALIKE = 0.975  # in their class's main cluster; beyond it, they are classes and outliers
_MOST_CATEGORIES, _EMBEDDING_WIDTH = 12, 128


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


def clusters_near(labeled: Labeled, most_overlap: float = 1, strict: bool = True) -> Fit | None:
    """The labels say where to start, and are not read again. `strict` ones may overrule them."""
    (n, k), order = labeled.targets.shape, np.random.default_rng(0).permutation(len(labeled.mask))
    if len(order) < 3 * _FEWEST_ROWS * k:
        return None
    rows = labeled.rows.take(order[: _MOST_CELLS // k])
    # A strong ridge follows the inputs' broad directions, and not a labelling rule's own quirks.
    # One inside the classes does better where those directions are the classes' own.
    y = labeled.context % rows.n_classes
    starts = [
        within_class_ridge(labeled.z, 0 * y, labeled.targets, _FIRST_STRENGTH, 1),
        within_class_ridge(labeled.z, y, labeled.targets, _STRENGTH, _PADDING),
    ]
    beliefs = [one_hot(((rows.z - rows.z.mean(0)) @ slopes).argmax(1), k) for slopes in starts]
    trials = [(_tried(rows, *start), *start) for start in zip(starts, beliefs, strict=True)]
    tried, slopes, belief = max(trials, key=lambda trial: trial[0].separation)
    is_apart = _LEAST_SEPARATION[strict] <= tried.separation <= _MOST_SEPARATION
    sizes = indicator(rows.y[::3], rows.n_classes) @ tried.belief
    if not is_apart or tried.overlap > 2 * most_overlap or sizes.sum(0).min() < _FEWEST_ROWS:
        return None
    if sizes.max(1).sum() > _MOST_ALIKE * sizes.sum():
        return None
    found = find_clusters(rows, slopes, belief)
    if found.overlap > most_overlap or found.valley > _HIGHEST_VALLEY[strict]:
        return None
    probe, model = Probe(found.slopes), Parameters(np.eye(k), found.bias, np.eye(k))
    fit = Fit((probe, probe.scores(labeled.z)), model, labeled.context)
    shares = labeled.targets.T @ fit.prior / n
    is_named = (shares.argmax(1) == np.arange(k)).all() or not strict  # else a value would be lost
    return fit if is_named and shares.trace() >= shares.sum(0) @ shares.sum(1) + n**-0.5 else None


def _tried(rows: Sources, slopes: np.ndarray, belief: np.ndarray) -> Clusters:
    """Self-training can split any wide cloud, so every third row checks what the others taught."""
    own = np.arange(len(belief)) % 3 > 0
    found, others = find_clusters(rows.take(own), slopes, belief[own]), rows.take(~own)
    scores = others.z @ found.slopes
    return fit_mixture(others, scores, posterior(scores + found.bias[others.context]))


def find_clusters(
    rows: Sources,
    slopes: np.ndarray,
    belief: np.ndarray,
    read: ArrayLike = 1,
    rounds: int = _ROUNDS,
) -> Clusters:
    """From these `slopes` and this `belief`. `read` is the likelihood of the labels, if any."""
    found = fit_mixture(rows, rows.z @ slopes, belief, read)
    for _ in range(rounds):
        slopes = within_class_ridge(rows.z, rows.y, found.belief, _STRENGTH, _PADDING)
        found = fit_mixture(rows, rows.z @ slopes, found.belief, read)
    return replace(found, slopes=slopes @ found.slopes)


def fit_mixture(
    rows: Sources, scores: np.ndarray, belief: np.ndarray, read: ArrayLike = 1
) -> Clusters:
    """EM for scores ~ N(the value's mean + the class's offset, one covariance)."""
    k, y, context = belief.shape[1], rows.y, rows.context
    classes, contexts = indicator(y, rows.n_classes), indicator(context, 2 * rows.n_classes)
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
        belief = posterior(scores @ slopes + bias[context], read)
    squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
    one, other = np.unravel_index(np.argmin(squares + np.diag(np.full(k, np.inf))), (k, k))
    square, likelihoods = abs(squares[one, other]) or 1e-9, moved @ slopes - products.diagonal() / 2
    place = 2 * (likelihoods[:, one] - likelihoods[:, other]) / square  # the centres are at ±1
    either = belief[:, one] + belief[:, other]
    low, middle, high = ((np.abs(place - at) < 1 / 3) @ either for at in (-1, 0, 1))
    bias -= centre @ slopes / scale
    return Clusters(slopes / scale, bias, belief, square**0.5, middle / (min(low, high) + 1))


def is_embedding(x: np.ndarray) -> bool:
    """Many measured columns, as from a pretrained network, whose clusters are real things."""
    return bool(_is_measured(x).sum() >= _EMBEDDING_WIDTH)


def may_be_attribute(x: np.ndarray, clusters: Scored) -> bool:
    """Unless columns of categories explain the clusters."""
    step = max(len(x) // 2000, 1)
    columns, belief = x[::step, ~_is_measured(x)], posterior(clusters.logits[: len(x) : step])
    columns, belief = columns - columns.mean(0), belief - belief.mean(0)
    residual = belief - columns @ np.linalg.lstsq(columns, belief)[0]
    return bool(np.square(residual).sum() >= np.square(belief).sum() / 2)


def _is_measured(x: np.ndarray) -> np.ndarray:
    """Per column: whether it holds more than a few values."""
    sample = np.sort(x[:: max(len(x) // 200, 1)], axis=0)
    return (np.diff(sample, axis=0) != 0).sum(0) >= _MOST_CATEGORIES
