"""Quantile binning for scikit-learn's histogram boosting.

Given sample weights, it sorts a column anew for each bin, which can take most of a fit. A column
with no more values than bins is spared that. Its thresholds are then the midpoints, so rows that
were moved to the nearest of those values fall on the same sides as they do unmoved.
"""

from typing import Any

import numpy as np
import pandas as pd


def quantile_binned(X: Any, n_bins: int = 255) -> Any:
    """A copy in which each column of numbers has at most `n_bins` values. NaN stays."""
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        for i, dtype in enumerate(X.dtypes):
            if isinstance(dtype, np.dtype) and dtype.kind in "iuf":
                X.isetitem(i, _binned(X.iloc[:, i].to_numpy(), n_bins))
    elif isinstance(X, np.ndarray) and X.dtype.kind in "iuf":
        X = np.column_stack([_binned(column, n_bins) for column in X.T])
    return X


def _binned(column: np.ndarray, n_bins: int) -> np.ndarray:
    known = np.sort(column[np.isfinite(column)])
    if np.count_nonzero(np.diff(known)) < n_bins:
        return column
    values = np.unique(known[((np.arange(n_bins) + 0.5) / n_bins * len(known)).astype(int)])
    nearest = values[np.searchsorted(values[:-1] / 2 + values[1:] / 2, column)]
    return np.where(np.isfinite(column), nearest, column)
