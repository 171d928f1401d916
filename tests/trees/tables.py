"""Small tables for the tests."""

from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    e: np.ndarray
    w: np.ndarray
    is_regression: bool

    @property
    def Y(self):
        return self.y[:, None] if self.is_regression else np.eye(self.y.max() + 1)[self.y]


@st.composite
def problems(draw):
    """Few distinct values make ties, and many rows for each value make histograms."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, n_values = draw(st.sampled_from([(60, 6), (12, 3), (25, 20), (240, 4)]))
    X = random.integers(n_values, size=(n, 3)) - 2.0
    e = random.integers(draw(st.integers(2, 4)), size=n)
    e[:2] = 0, 1
    signal = X[:, 0] + 2 * X[:, 1] * (e - 0.7) + random.normal(size=n) * n_values / 3
    n_classes = draw(st.sampled_from([2, 3, 0]))
    edges = np.quantile(signal, np.arange(1, n_classes) / max(1, n_classes))
    y = np.digitize(signal, edges) if n_classes else np.round(signal) / n_values
    X[random.random(X.shape) < draw(st.sampled_from([0, 0.2]))] = np.nan
    w = random.uniform(0.5, 3, n) if draw(st.booleans()) else np.ones(n)
    return Problem(X, y, e, w, is_regression=not n_classes)


def shifting(n=600, n_environments=3, seed=0):
    """x0 decides the class everywhere; x1's effect is stronger, but differs by environment."""
    random = np.random.default_rng(seed)
    y, e = random.integers(2, size=n), np.arange(n) % n_environments
    X = random.normal(size=(n, 3))
    X[:, 0] += 0.8 * (2 * y - 1)
    X[:, 1] += np.linspace(3, -0.5, n_environments)[e] * (2 * y - 1)
    return X, y, e
