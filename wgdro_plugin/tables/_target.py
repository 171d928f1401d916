"""Whether a target holds numbers or classes, and what each kind must satisfy."""

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._limits import MAX_CLASSES, check_limit
from wgdro_plugin.tables._cells import warn_once
from wgdro_plugin.tables._labels import warn_of_lone_class

MANY_VALUES = 20


def is_quantity(target: pd.Series) -> bool:
    """Whether a target is measured. Class codes are few, or whole and repeated, or consecutive.

    A few typos among the numbers do not make them classes.
    """
    numbers = pd.to_numeric(target, errors="coerce").to_numpy(float, na_value=np.nan)
    values, counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
    if len(values) < MANY_VALUES or counts.sum() < 0.9 * target.count():
        return False
    if (values % 1).any() or len(values) > counts.sum() / 2:
        return True
    return bool(counts.min() == 1 and values[-1] - values[0] >= len(values))


def numeric_target(target: pd.Series) -> np.ndarray:
    numbers = as_numbers(target, "regression needs numbers")
    check_complete(target, "the target")
    if numbers.min() == numbers.max():
        raise InputError(f"the target {target.name!r} is constant. Choose another column")
    return numbers


def check_classes(target: pd.Series) -> None:
    """`target` is from `as_labels`."""
    check_complete(target, "the target")
    name, n_classes = f"the target {target.name!r}", target.nunique()
    if n_classes < 2:
        raise InputError(f"{name} has a single class, {target.iloc[0]!r}. Choose another column")
    cure = "Choose another column, or --task regression for numbers"
    if n_classes >= MANY_VALUES and n_classes > len(target) / 2:
        raise InputError(
            f"{name} has {n_classes:,} values in {len(target):,} rows, so it holds no classes: "
            f"they need two rows each on average. {cure}"
        )
    check_limit(f"classes in {target.name!r}", n_classes, MAX_CLASSES, cure)
    warn_of_lone_class(target, name, warn_once)


def check_complete(column: pd.Series, role: str) -> None:
    if len(blank := column.index[column.isna()]):
        raise InputError(
            f"{role} {column.name!r} is blank at {blank.name or 'row'} {blank[0]}. "
            "Fill it in, or remove such rows"
        )


def as_numbers(column: pd.Series, why: str) -> np.ndarray:
    """NaN for missing values."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(numbers) & column.notna().to_numpy()).any():
        raise InputError(
            f"{why}, and {column.name!r} holds {column[bad].tolist()[0]!r} at "
            f"{column.index.name or 'row'} {column.index[bad][0]}. Write a finite number"
        )
    return numbers
