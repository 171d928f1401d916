"""Attribute scores that cannot memorise a row's own label."""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.groups._folds import Folds

RIDGE_STRENGTHS = (1e1, 1e2, 1e3, 3e3, 1e4, 3e4, 1e5)


@dataclass(frozen=True)
class LinearProbe:
    """Ridge regression of the one-hot attribute on the components, at one strength."""

    weights: np.ndarray  # (k, values): the mean of the folds
    offset: np.ndarray  # (values,)

    def scores(self, z: np.ndarray) -> np.ndarray:
        """For rows that no fold has seen."""
        return z @ self.weights + self.offset


def fit_linear_probes(
    z: np.ndarray, label: np.ndarray, n_values: int, folds: Folds
) -> list[tuple[LinearProbe, np.ndarray]]:
    """For each strength, the probe and its out-of-fold scores: centred, with unit variance."""
    z, targets, masks = z.astype(np.float64), one_hot(label, n_values), folds.held_out
    gram, moment = z.T @ z, z.T @ targets
    z_sum, target_sum = z.sum(0), targets.sum(0)
    weights = np.zeros((len(RIDGE_STRENGTHS), z.shape[1], n_values))
    scores = np.zeros((len(RIDGE_STRENGTHS), len(z), n_values))
    for held_out in masks:
        z_out, targets_out = z[held_out], targets[held_out]
        n_in = max(len(z) - len(z_out), 1)
        z_mean = (z_sum - z_out.sum(0)) / n_in
        target_mean = (target_sum - targets_out.sum(0)) / n_in
        variances, axes = np.linalg.eigh(gram - z_out.T @ z_out - n_in * np.outer(z_mean, z_mean))
        projected = axes.T @ (moment - z_out.T @ targets_out - n_in * np.outer(z_mean, target_mean))
        for i, strength in enumerate(RIDGE_STRENGTHS):
            fold_weights = axes @ (projected / (variances + strength)[:, None])
            # No intercept: a fold's mean label would reveal, in reverse, the labels it left out.
            scores[i, held_out] = (z_out - z_sum / len(z)) @ fold_weights
            weights[i] += fold_weights / len(masks)
    return [_standardised(w, s, z_sum / len(z)) for w, s in zip(weights, scores, strict=True)]


def _standardised(
    weights: np.ndarray, scores: np.ndarray, z_mean: np.ndarray
) -> tuple[LinearProbe, np.ndarray]:
    centre = scores.mean(0)
    scale = (scores - centre).std() or 1.0
    return LinearProbe(weights / scale, -(z_mean @ weights + centre) / scale), (
        scores - centre
    ) / scale
