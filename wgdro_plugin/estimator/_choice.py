"""Which rows to label."""

from dataclasses import replace

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.estimator._arguments import (
    Array,
    Names,
    Seed,
    TrainingData,
    given_settings,
    holds_fractions,
)
from wgdro_plugin.labelling._choice import choose_rows
from wgdro_plugin.tables import NA_WORDS, label_key, warn_of_indexes


def rows_to_label(
    X: Array,
    y: Array,
    attributes: Array = None,
    n: int = 100,
    random_state: Seed = None,
    *,
    subjects: Array = None,
    as_feature: Names = None,
) -> np.ndarray:
    """The positions of the `n` rows whose attribute is most worth knowing, most useful first.

    `attributes` holds the labels so far, with None or NaN for the rest. Labelled rows are never
    chosen, so fewer than `n` may be left. Pass the answers to `fit` in the same form. A
    second row of one of the `subjects` waits until every other subject has had one.

    Examples
    --------
    >>> import numpy as np
    >>> from wgdro_plugin import rows_to_label
    >>> rng = np.random.default_rng(0)
    >>> y, site = rng.integers(2, size=(2, 1000))
    >>> X = rng.normal(size=(1000, 2)) + 6 * np.column_stack([y, site])
    >>> rows = rows_to_label(X, y, n=40, random_state=0)
    >>> answers = np.full(1000, None)
    >>> answers[rows] = site[rows]  # look at each row, and say
    >>> more = rows_to_label(X, y, n=20, attributes=answers, random_state=0)
    >>> len({*rows, *more})
    60
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 0:
        raise InputError(f"n must be a whole number of rows, not {n!r}")
    warn_of_indexes(X=X, y=y, attributes=attributes, subjects=subjects)
    y = np.asarray(y)
    if attributes is not None and _is_blank(np.asarray(attributes, object), y):
        attributes = None
    split = TrainingData.of(
        X, y, attributes, subjects=subjects, as_feature=as_feature, is_numeric=holds_fractions(y)
    ).split
    if attributes is None:
        split.observed = replace(split.observed, group=np.full(len(split), MISSING))
    return choose_rows(split, int(n), given_settings("constant", random_state)["seed"])


def _is_blank(cells: np.ndarray, y: np.ndarray) -> bool:
    filled = cells[~pd.isna(cells)]
    return cells.shape[:1] == y.shape[:1] and all(label_key(cell) in NA_WORDS for cell in filled)
