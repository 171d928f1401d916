"""Numbers where labels are expected: a numeric target, and attributes cut into bins."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin.tables import MANY_VALUES, as_numbers

_MOST_BANDS, _ROWS_PER_BAND = 5, 50


def bands(numbers: np.ndarray, training: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Codes and names. They take the classes' place in the estimate of groups and in splits."""
    edges = band_edges(training)
    return np.digitize(numbers, edges), bin_names(edges)


def band_edges(target: np.ndarray) -> np.ndarray:
    return quantile_edges(target, int(np.clip(len(target) // _ROWS_PER_BAND, 1, _MOST_BANDS)))


def quantile_edges(numbers: np.ndarray, n_bins: int) -> np.ndarray:
    """The first value of each bin but the first. Ties make fewer bins."""
    edges = np.unique(np.quantile(numbers, np.arange(1, n_bins) / n_bins, method="higher"))
    above_least = numbers[numbers > numbers.min()]
    return np.unique(np.maximum(edges, above_least.min())) if len(above_least) else edges[:0]


def bin_names(edges: Sequence[float] | np.ndarray) -> list[str]:
    words = [f"{edge:.10g}" for edge in edges]
    if not words:
        return ["any"]
    middle = [f"{low} to under {high}" for low, high in pairwise(words)]
    return [f"under {words[0]}", *middle, f"{words[-1]} and over"]


def binned(column: pd.Series, edges: Sequence[float]) -> tuple[np.ndarray, list[str]]:
    """Codes (−1 if missing) and the names of the bins that occur. Without edges, quartiles."""
    numbers = as_numbers(column, "--bins needs numbers")
    known = ~np.isnan(numbers)
    codes = np.full(len(numbers), -1)
    if not known.any():
        return codes, []
    cuts = np.array(edges) if edges else quantile_edges(numbers[known], 4)
    bins, codes[known] = np.unique(np.digitize(numbers[known], cuts), return_inverse=True)
    return codes, np.array(bin_names(cuts))[bins].tolist()


def warn_of_many(name: str, values: Sequence[Any], cure: str, warn: Callable[[str], None]) -> None:
    numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce")
    if len(values) >= MANY_VALUES and numbers.notna().all():
        warn(
            f"the attribute {name!r} has {len(values):,} numbers, and each is a group of its own, "
            f"which may take minutes. Unless they are codes, cut them with {cure}"
        )
