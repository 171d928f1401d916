"""A probe for values that no hyperplane separates: ridge regression on RBF features.

Distances are learned as in a recursive feature machine (Radhakrishnan et al. 2024): each round
stretches the directions in which the last round's scores changed.
"""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups.label_model._linear_probe import LinearProbe

_LEADING_COMPONENTS = 24
_MOST_SCORE_AXES = 16
_CENTRES = 96
_ROUNDS = 3
_REACH = 0.15  # the share of the rows that an RBF feature covers
_MOST_ROWS_FITTED = 8000
_STRENGTHS = np.logspace(-5, 0, 11)  # times the largest variance
_ROWS_PER_BLOCK = 16384


@dataclass(frozen=True)
class RBFRegression:
    metric: np.ndarray  # (inputs, inputs)
    centres: np.ndarray  # (centres, inputs), after the metric
    weights: np.ndarray  # (centres, values)
    offset: np.ndarray

    def scores(self, u: np.ndarray) -> np.ndarray:
        blocks = np.array_split(u, len(u) // _ROWS_PER_BLOCK + 1)
        rbf = (_rbf_features(block @ self.metric, self.centres) for block in blocks)
        return np.concatenate([h @ self.weights for h in rbf]) - self.offset


@dataclass(frozen=True)
class KernelProbe:
    """Reads the leading components and the scores of a `linear` probe."""

    linear: LinearProbe
    score_axes: np.ndarray
    scale: float  # of the components
    folds: list[RBFRegression]
    spread: float

    @classmethod
    def fit(
        cls,
        z: np.ndarray,
        label: np.ndarray,
        linear: LinearProbe,
        out_of_fold: np.ndarray,
        folds: Folds,
    ) -> tuple["KernelProbe", np.ndarray]:
        """On the labelled rows `z`, with their scores by `linear`. It also returns its own."""
        rng, n_values = np.random.default_rng(0), out_of_fold.shape[1]
        _, axes = np.linalg.eigh(out_of_fold.T @ out_of_fold)
        axes = axes[:, 1:][:, -_MOST_SCORE_AXES:] / np.sqrt(n_values)
        scale = 1 / (np.sqrt(z[:, :_LEADING_COMPONENTS].var(0).sum()) or 1)
        u = _inputs(z, out_of_fold, axes, scale)
        targets, scores = one_hot(label, n_values).astype(np.float32), np.zeros((len(z), n_values))
        fitted = []
        for held_out in folds.held_out:
            rows = rng.permutation(np.flatnonzero(~held_out & folds.counts))[:_MOST_ROWS_FITTED]
            fitted.append(_fit_regression(u[rows], targets[rows]))
            scores[held_out] = fitted[-1].scores(u[held_out])
        spread = float(scores.std()) or 1.0
        return cls(linear, axes, scale, fitted, spread), scores / spread

    def scores(self, z: np.ndarray) -> np.ndarray:
        """For rows that no fold has seen."""
        u = _inputs(z, self.linear.scores(z), self.score_axes, self.scale)
        return np.mean([fold.scores(u) for fold in self.folds], 0, float) / self.spread


def _inputs(z: np.ndarray, scores: np.ndarray, axes: np.ndarray, scale: float) -> np.ndarray:
    return np.hstack([scale * z[:, :_LEADING_COMPONENTS], 0.5 * scores @ axes], dtype=np.float32)


def _rbf_features(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """exp(−squared distance) from each point (rows) to each centre."""
    exponent = points @ (2 * centres.T)
    exponent -= np.square(points).sum(1, keepdims=True)
    exponent -= np.square(centres).sum(1)
    return np.exp(exponent.clip(-30, 0, out=exponent), out=exponent)


def _fit_regression(u: np.ndarray, targets: np.ndarray) -> RBFRegression:
    """The round with the least generalised cross-validation error. The rows are shuffled."""
    metric, rounds = np.eye(u.shape[1], dtype=np.float32), []
    targets = targets - targets.mean(0)
    while True:
        centres = u[:_CENTRES] @ metric
        squared = np.square(centres[:, None] - centres).sum(2)
        reach = np.median(np.quantile(squared, _REACH, axis=1)) or squared.mean() or 1
        metric, centres = metric / np.sqrt(reach), centres / np.sqrt(reach)
        points = u @ metric
        rbf = _rbf_features(points, centres)
        means = rbf.mean(0)
        weights, error = _ridge(rbf - means, targets)
        rounds.append((error, RBFRegression(metric, centres, weights, means @ weights)))
        if len(rounds) == _ROUNDS:
            return min(rounds, key=lambda round_: round_[0])[1]
        metric = metric @ _stretch(points[:1000], rbf[:1000], centres, weights)


def _ridge(x: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, float]:
    variances, axes = np.linalg.eigh((x.T @ x).astype(np.float64))
    projected = axes.T @ (x.T @ targets)
    inverse = 1 / (variances + _STRENGTHS[:, None] * max(variances[-1], 1e-9))
    kept = variances * inverse
    residual = np.square(targets).sum() - (inverse * (2 - kept)) @ np.square(projected).sum(1)
    errors = residual / np.maximum(1 - (kept.sum(1) + 1) / len(x), 1e-3) ** 2
    best = errors.argmin()
    return (axes @ (inverse[best, :, None] * projected)).astype(np.float32), float(errors[best])


def _stretch(
    points: np.ndarray, rbf: np.ndarray, centres: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The root of the mean outer product of the scores' gradients."""
    weights = weights @ np.linalg.svd(rbf @ weights, full_matrices=False)[2][:8].T
    pulled = rbf @ (weights[:, :, None] * centres[:, None]).reshape(len(centres), -1)
    gradients = pulled.reshape(len(points), -1, points.shape[1])
    gradients -= (rbf @ weights)[:, :, None] * points[:, None]
    flat = gradients.reshape(-1, points.shape[1])
    sizes, axes = np.linalg.eigh(flat.T @ flat)
    return axes * np.sqrt(np.maximum(sizes / max(sizes[-1], 1e-30), 1e-6))
