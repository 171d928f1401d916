"""What Python users pass to `fit`, under the rules that the reader has for files."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables import (
    NA_WORDS,
    described_codes,
    is_missing_code,
    label_key,
    rows_of_totals,
    usual_ranges,
    warn_of_lone_class,
)

_MOST_COLUMNS = 30


def warn_caller(message: str) -> None:
    warnings.warn(message, stacklevel=4)


def native(values: Any) -> Any:
    """Polars and Arrow columns as pandas', and tensors, alone or in a list, as NumPy's."""
    if hasattr(values, "to_pandas"):
        return values.to_pandas()
    if hasattr(values, "detach"):
        return values.detach().cpu().numpy()
    if isinstance(values, list | tuple) and any(hasattr(item, "detach") for item in values):
        return [item.tolist() if hasattr(item, "detach") else item for item in values]
    return values


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = np.asarray(1 if sample_weight is None else native(sample_weight), float)
    weights = weights if weights.ndim else np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows:,} rows. "
            "Give one weight for each row"
        )
    if not np.isfinite(weights).all():
        raise InputError("sample_weight contains NaN or infinity. Give finite weights")
    if weights.min() < 0 or not weights.any():
        raise InputError(
            "sample_weight is negative, or all zero. Give no negative number, and some above zero"
        )
    return weights


def check_target_codes(y: np.ndarray) -> None:
    if (found := is_missing_code(y, usual_ranges(y[:, None])[0])).any():
        raise InputError(
            f"in y, {described_codes(y[found])} missing. Drop those rows, or if they are real "
            "values, give y in another unit"
        )


def check_no_totals(X: Any, y: np.ndarray) -> None:
    """Of a frame or a dense array, and its target."""
    if isinstance(X, pd.DataFrame | np.ndarray) and X.ndim == 2 and len(X) == len(y):
        frame = pd.DataFrame(X, copy=False).iloc[:, :_MOST_COLUMNS].reset_index(drop=True)
        if rows := rows_of_totals(pd.concat([pd.Series(y), frame], axis=1).rename_axis(None)):
            raise InputError(f"row {rows[0]} holds the sums or means of the other rows. Drop it")


def warn_of_indexes(**arguments: Any) -> None:
    """Rows are paired by position, where pandas would pair them by index.

    The same index in two orders can mean either, and is refused. An index with repeats, as from
    looking labels up by code, does not name rows.
    """
    indexed = [
        (name, value.index)
        for name, value in arguments.items()
        if isinstance(value, pd.Series | pd.DataFrame) and value.index.is_unique
    ]
    for name, index in indexed[1:]:
        first, usual = indexed[0]
        if len(index) == len(usual) and not index.equals(usual):
            if index.isin(usual).all():
                raise InputError(
                    f"the indexes of {first} and {name} differ in their order. Pass "
                    f"{name}.loc[{first}.index] to pair rows by index, or {name}.to_numpy() to "
                    "pair them by position"
                )
            warn_caller(f"the indexes of {first} and {name} differ, so rows are paired by position")


def warn_of_classes(y: np.ndarray) -> None:
    warn_of_spellings(y, "y")
    warn_of_lone_class(pd.Series(y), "y", warn_caller)


def warn_of_spellings(labels: np.ndarray, name: str) -> None:
    """For labels that stay as they are given, as scikit-learn's classes must."""
    if labels.dtype.kind not in "OUST":
        return
    seen: dict[str, Any] = {}
    for value in pd.unique(labels.astype(object)):
        if (key := label_key(value)) in NA_WORDS:
            warn_caller(
                f"{name} holds {value!r} as a value. If it means missing, remove those rows"
            )
        elif seen.setdefault(key, value) is not value:
            warn_caller(
                f"{name} holds {seen[key]!r} and {value!r} as two values. If they are one, "
                "spell them alike"
            )
