"""Rows that must stay together: those of one subject, and copies of each other."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables import ALL_NA_WORDS, label_key

_BY_CHANCE = 0.2  # equal rows are copies if chance explains under this share of them


def originals(inputs: pd.DataFrame | np.ndarray | Sequence[str], y: np.ndarray) -> np.ndarray:
    """For each row, the first row of which it is a copy, or else its own number.

    Rows of a few categories are often equal without being copies, and holding them out together
    would test only on unseen categories. `inputs` may be the digests of images or texts.
    """
    own = np.arange(len(y))
    if isinstance(inputs, pd.DataFrame):
        if inputs.empty:
            return own
        keys = pd.util.hash_pandas_object(inputs, index=False).to_numpy()
    else:
        keys = np.array([hash(x if isinstance(x, str) else x.tobytes()) for x in inputs])
    _, first, sets, sizes = np.unique(keys, True, True, True)
    copies = (sizes > 1) & (sizes <= max(20, len(y) / 20))  # such as blank texts are too many
    if copies.any() and isinstance(inputs, pd.DataFrame | np.ndarray):
        is_array = isinstance(inputs, np.ndarray)
        frame = pd.DataFrame(inputs.reshape(len(y), -1) if is_array else inputs, copy=False)
        copies[copies] = _beyond_chance(frame, first[copies], sizes[copies])
        is_mixed = np.bincount(sets, y != y[first[sets]]) > 0
        if (is_mixed & copies).sum() > copies.sum() / 4:  # copies would share their class
            return own
    return np.where(copies[sets], first[sets], own)


def _beyond_chance(frame: pd.DataFrame, rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Whether `rows` repeat far more often than they would if the columns were independent."""
    explained = len(frame) / (sizes - 1)
    for _, column in frame.items():
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        explained *= np.bincount(codes)[codes[rows]] / len(frame)
        if (explained < _BY_CHANCE).all():
            break
    return explained < _BY_CHANCE


def first_rows(codes: np.ndarray) -> np.ndarray:
    """For each row, the position of the first one with the same code."""
    _, first, position = np.unique(codes, return_index=True, return_inverse=True)
    return first[position]


def units_of(original: np.ndarray, subjects: np.ndarray | None) -> np.ndarray:
    """For each row, the first row of its unit. `original` is the row that each one copies."""
    if subjects is None:
        return original
    from scipy.sparse import coo_array, csgraph

    n = len(original)
    links = np.tile(np.arange(n), 2), np.append(original, first_rows(subjects))
    graph = coo_array((np.ones(2 * n), links), shape=(n, n))
    return first_rows(csgraph.connected_components(graph, directed=False)[1])


def subject_codes(column: pd.Series) -> np.ndarray:
    """The same code for all spellings of a subject. A row without one is a subject of its own."""
    codes, values = pd.factorize(column)
    keys = pd.Series([label_key(value) for value in values], dtype=object)
    codes = np.append(pd.factorize(keys.mask(keys.isin(ALL_NA_WORDS)))[0], -1)[codes]
    if (codes == -1).all():
        raise InputError(f"{column.name!r} names no subject at all. Give another column")
    return pd.factorize(np.where(codes == -1, -1 - np.arange(len(codes)), codes))[0]


def checked_subjects(subjects: Any, n_rows: int) -> np.ndarray:
    """The codes of the argument `subjects`."""
    values = np.asarray(subjects)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise InputError(
            f"subjects has shape {values.shape}. Give one identifier for each of the {n_rows:,} "
            "rows, as in subjects=X.pop('patient')"
        )
    return subject_codes(pd.Series(values.ravel(), name="subjects"))
