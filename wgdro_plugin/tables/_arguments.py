"""Warnings about what Python users pass to `fit`. Files get the same ones from the reader."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin.tables._cells import NA_WORDS
from wgdro_plugin.tables._labels import label_key, warn_of_lone_class


def warn_caller(message: str) -> None:
    warnings.warn(message, stacklevel=4)


def warn_of_indexes(**arguments: Any) -> None:
    """Rows are paired by position, where pandas would pair them by index.

    An index with repeats, as from looking labels up by code, does not name rows.
    """
    indexed = [
        (name, value.index)
        for name, value in arguments.items()
        if isinstance(value, pd.Series | pd.DataFrame) and value.index.is_unique
    ]
    for name, index in indexed[1:]:
        first, usual = indexed[0]
        if len(index) == len(usual) and not index.equals(usual):
            warn_caller(
                f"the indexes of {first} and {name} differ, and rows are paired by position. "
                f"Pass {name}.loc[{first}.index], or {name}.to_numpy() if the order is right"
            )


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
