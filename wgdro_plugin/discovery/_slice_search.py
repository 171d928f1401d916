"""What the searches for slices share: the rows that they may read, and what they look for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import xlogy

FEWEST_ROWS = 8  # of a slice and of the rest of its class, on each side of the division
MOST_SLICES = 3  # of one class


@dataclass(frozen=True)
class SearchRows:
    """The rows of one class from which slices are learned."""

    rows: np.ndarray
    loss: np.ndarray  # 1 for a miss, or an absolute error
    units: np.ndarray
    is_numeric: bool

    @cached_property
    def weights(self) -> np.ndarray:
        """The rows of a unit count once together."""
        _, unit, sizes = np.unique(self.units, return_inverse=True, return_counts=True)
        return 1 / sizes[unit]

    def take(self, kept: np.ndarray) -> "SearchRows":
        return SearchRows(self.rows[kept], self.loss[kept], self.units[kept], self.is_numeric)

    def gain(self, inside: np.ndarray) -> float:
        weights = self.weights
        size, loss = weights @ inside, (weights * self.loss) @ inside
        return float(gains(size, loss, weights.sum(), weights @ self.loss, self.is_numeric))


class Definition(Protocol):
    """A slice as a function of the features. It applies to rows of any class and split."""

    def scores(self, rows: np.ndarray) -> np.ndarray:
        """Above zero inside the slice."""


def gains(
    size: np.ndarray, loss: np.ndarray, all_size: float, all_loss: float, is_numeric: bool
) -> np.ndarray:
    """The log-likelihood ratio for a higher mean loss inside sets of this size and summed loss.

    Misses are taken as Bernoulli and absolute errors as exponential. It only ranks candidates.
    """

    def fit(n: np.ndarray | float, total: np.ndarray | float) -> np.ndarray:
        mean = np.maximum(total, 0) / np.maximum(n, 1e-9)
        if is_numeric:  # the floor keeps a set of exact predictions from weighing without bound
            return -n * np.log(mean + 0.01 * all_loss / all_size + 1e-300)
        mean = mean.clip(1e-12, 1 - 1e-12)
        return xlogy(total, mean) + xlogy(n - total, 1 - mean)

    ratio = fit(size, loss) + fit(all_size - size, all_loss - loss) - fit(all_size, all_loss)
    is_large = np.minimum(size, all_size - size) >= FEWEST_ROWS - 1e-6
    return np.where(is_large & (loss * all_size > all_loss * size), ratio, 0)
