"""Which rows to label, for Python users."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_X_y

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._coding import Coding
from wgdro_plugin.data._numbers import bands, is_quantity
from wgdro_plugin.data._observed import MISSING, Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._choice import choose_rows
from wgdro_plugin.tables import warn_of_indexes


def rows_to_label(
    X: Any,
    y: Any,
    attributes: Any = None,
    n: int = 100,
    random_state: int | np.random.RandomState | None = None,
) -> np.ndarray:
    """The positions of the `n` rows whose attribute is most worth knowing, most useful first.

    `attributes` holds the labels so far, with None or NaN for the rest. Labelled rows are never
    chosen, so fewer than `n` may be left. Pass the answers to `fit` in the same form.
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 0:
        raise InputError(f"n must be a whole number of rows, not {n!r}")
    warn_of_indexes(X=X, y=y, attributes=attributes)
    X, y = check_X_y(X, y, dtype=[np.float64, np.float32])
    if y.dtype.kind in "iuf" and is_quantity(y):
        y = bands(y, y)[0]
    is_number = isinstance(random_state, int | np.integer)
    seed: Any = random_state if is_number else check_random_state(random_state).randint(2**31)
    if attributes is not None and _all_blank(attributes, len(y)):
        attributes = None
    observed = Coding.fit(y, attributes).observed(y, attributes)
    if attributes is None:
        observed = Observed.of(observed.y, np.full(len(y), MISSING), observed.space)
    return choose_rows(Split(X, observed), int(n), int(seed))


def _all_blank(attributes: Any, n_rows: int) -> bool:
    cells = np.asarray(attributes, object)
    return cells.shape[:1] == (n_rows,) and bool((pd.isna(cells) | (cells.astype(str) == "")).all())
