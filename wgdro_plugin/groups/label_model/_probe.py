"""A probe scores the attribute values from the features: linearly, or through RBF features.

The kernel learns its distances as a recursive feature machine does (Radhakrishnan et al. 2024):
each round stretches the directions in which the last round's scores changed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import pdist

_CENTRES, _ROUNDS = 96, 3
_REACH = 0.15  # the share of the rows that an RBF feature covers
_STRENGTH = 0.3


@dataclass(frozen=True)
class Kernel:
    """Ridge regression on RBF features."""

    metric: np.ndarray  # (inputs, inputs)
    centres: np.ndarray  # (centres, inputs), after the metric
    weights: np.ndarray  # (centres, values)
    offset: np.ndarray

    @classmethod
    def fit(cls, u: np.ndarray, targets: np.ndarray) -> "Kernel":
        """The rows are shuffled, so the first ones serve as centres."""
        metric = np.eye(u.shape[1], dtype=np.float32)
        for number in range(1, _ROUNDS + 1):
            squared = pdist(u[:_CENTRES] @ metric, "sqeuclidean")
            metric /= np.sqrt(np.quantile(squared, _REACH) or squared.mean() or 1)
            points = u @ metric
            rbf = _rbf_features(points, centres := points[:_CENTRES].copy())
            x = rbf - rbf.mean(0)
            gram = x.T @ x + _STRENGTH * np.eye(len(centres), dtype=x.dtype)
            weights = np.linalg.solve(gram, x.T @ targets)
            if number < _ROUNDS:
                metric = metric @ _stretch(points[:1000], rbf[:1000], centres, weights)
        return cls(metric, centres, weights, rbf.mean(0) @ weights)

    def scores(self, u: np.ndarray) -> np.ndarray:
        return _rbf_features(u @ self.metric, self.centres) @ self.weights - self.offset


@dataclass(frozen=True)
class Probe:
    weights: np.ndarray  # (features, values), or (features, the kernels' inputs)
    kernels: tuple[Kernel, ...] = ()  # one for each fold

    def scores(self, z: np.ndarray) -> np.ndarray:
        """For rows that no fold has seen."""
        u = z @ self.weights.astype(z.dtype)
        return np.mean([k.scores(u) for k in self.kernels] or [u], 0, float)


def _rbf_features(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """exp(−squared distance) from each point (rows) to each centre."""
    exponent = points @ (2 * centres.T)
    exponent -= np.square(points).sum(1, keepdims=True)
    exponent -= np.square(centres).sum(1)
    return np.exp(exponent.clip(-30, 0, out=exponent), out=exponent)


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
