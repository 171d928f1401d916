"""Features that copy a label, so that a model would read it off."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin.tables._labels import Warn

_FEWEST_TELLING_ROWS = 5
_SAMPLE_ROWS = 256


def warn_of_copied_labels(
    features: pd.DataFrame | np.ndarray, labels: Mapping[str, np.ndarray], warn: Warn
) -> None:
    """`labels` holds codes, negative where there is none, under names such as "the target"."""
    frame = pd.DataFrame(features, copy=False)
    for name, codes in labels.items():
        if found := _fixed_by(codes, frame):
            more = f" (and so do {len(found) - 1:,} more)" * (len(found) > 1)
            warn(
                f"the feature {frame.columns[found[0]]!r} copies {name}{more}, so a model can read "
                "it off. Leave it out, unless that is meant"
            )


def copies_of_target(features: pd.DataFrame, y: np.ndarray) -> list[Any]:
    """The features that are the target in another coding or unit. Floats are a numeric one."""
    if y.dtype.kind != "f":
        return [
            features.columns[i]
            for i in _fixed_by(y, features)
            if _fixes(pd.factorize(features.iloc[:, i], use_na_sentinel=False)[0], pd.Series(y))
        ]
    if len(y) < _FEWEST_TELLING_ROWS**2:
        return []
    step = len(y) // _SAMPLE_ROWS + 1
    sample = features.iloc[::step].select_dtypes("number").dropna(axis=1)
    x, y = sample.to_numpy(float), y[::step] - y[::step].mean()
    x = x - x.mean(0)
    return list(sample.columns[(y @ x) ** 2 > (1 - 1e-6) * (y @ y) * (x**2).sum(0)])


def _fixed_by(codes: np.ndarray, frame: pd.DataFrame) -> list[int]:
    """The positions of the features that a label fixes, in any coding and but for a few slips."""
    rows = np.flatnonzero(codes >= 0)
    n_labels = len(np.unique(codes[rows]))
    if not 1 < n_labels <= len(rows) / _FEWEST_TELLING_ROWS:
        return []
    sample = frame.iloc[rows[:: len(rows) // _SAMPLE_ROWS + 1]]
    few = np.flatnonzero(_n_distinct(sample) <= n_labels + 5)
    return [i for i in few.tolist() if _fixes(codes[rows], frame.iloc[rows, i])]


def _n_distinct(frame: pd.DataFrame) -> np.ndarray:
    cells = frame.to_numpy()
    if cells.dtype.kind != "f":
        return frame.nunique().to_numpy()
    # pandas would take a millisecond for every few of an embedding's thousands of columns.
    return 1 + (np.diff(np.sort(cells, axis=0), axis=0) > 0).sum(0)


def _fixes(codes: np.ndarray, feature: pd.Series) -> bool:
    values = pd.factorize(feature, use_na_sentinel=False)[0]
    telling = len(values) - np.bincount(values).max()
    pairs = pd.Series(codes * len(values) + values).value_counts()
    slips = len(values) - pairs.groupby(pairs.index // len(values)).max().sum()
    return bool(telling >= _FEWEST_TELLING_ROWS and slips <= 0.02 * telling)
