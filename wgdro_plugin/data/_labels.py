"""Columns of classes, attributes and split names as codes, and numbers cut into bins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin import _limits
from wgdro_plugin._errors import InputError
from wgdro_plugin.data._crossing import Column, Crossing, completions
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.tables import (
    MANY_VALUES,
    as_labels,
    as_numbers,
    check_classes,
    is_quantity,
    label_key,
    numeric_target,
    place,
    sorted_labels,
)

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing"),
}
_MOST_BANDS, _ROWS_PER_BAND = 5, 50


def label_codes(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among the column's sorted labels, or MISSING; and those labels."""
    labels = as_labels(column)
    names = sorted_labels(labels)
    return pd.Index(names, dtype=object).get_indexer(labels).astype(np.int64), names


def target_codes(
    column: pd.Series, task: str | None
) -> tuple[np.ndarray, list[str], np.ndarray | None]:
    """Class codes and names; or for a numeric target, its bands, their names and the numbers."""
    if task == "classification" or not (task or is_quantity(column)):
        return *class_codes(column), None
    numbers = numeric_target(column)
    return *bands(numbers, numbers), numbers


def class_codes(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    check_classes(labels := as_labels(column))
    return label_codes(labels)


def combined_codes(
    columns: Sequence[Column], names: Sequence[object], *, covers_partial: bool = True
) -> tuple[np.ndarray, list[tuple[Any, ...]]]:
    """Codes for the combinations that occur. A row that lacks any label is MISSING.

    With `covers_partial`, such a row fits at least one of the combinations.
    """
    for (codes, values), name in zip(columns, names, strict=True):
        check_attribute(repr(name), len(values), int((codes != MISSING).sum()))
    stacked = np.stack([codes for codes, _ in columns], axis=1)
    complete = (stacked != MISSING).all(1)
    found, positions = np.unique(stacked[complete], axis=0, return_inverse=True)
    if covers_partial and len(columns) > 1:
        found = completions(stacked, found, [len(values) for _, values in columns])
    counted = (stacked != MISSING).any(1) if covers_partial else complete
    check_attribute(" with ".join(map(repr, names)), len(found), int(counted.sum()))
    combined = np.full(len(stacked), MISSING)
    combined[complete] = positions.ravel()
    return combined, [tuple(columns[i][1][code] for i, code in enumerate(row)) for row in found]


@dataclass(frozen=True)
class Attributes:
    """Without a column there are no values, and all rows share the code 0."""

    codes: np.ndarray
    values: list[str]
    crossing: Crossing | None = None
    partial: np.ndarray | None = None

    @classmethod
    def of(cls, columns: Mapping[str, Column], n_rows: int) -> "Attributes":
        if not columns:
            return cls(np.zeros(n_rows, np.int64), [])
        parts = list(columns.values())
        codes, combinations = combined_codes(parts, list(columns))
        values = [", ".join(combination) for combination in combinations]
        if len(parts) == 1:
            return cls(codes, values)
        crossing = Crossing(tuple(columns), combinations)
        return cls(codes, values, crossing, crossing.partial(parts))


def attribute_codes(columns: Sequence[pd.Series]) -> tuple[np.ndarray, list[str]]:
    coded, names = [label_codes(column) for column in columns], [column.name for column in columns]
    codes, combinations = combined_codes(coded, names, covers_partial=False)
    return codes, [", ".join(combination) for combination in combinations]


def split_names(column: pd.Series) -> np.ndarray:
    """Each row's "train", "val" or "test". Also 0, 1 and 2, where 0 and 2 occur."""
    codes, labels = label_codes(column)
    meanings = {word: name for name, words in _SPLIT_NAMES.items() for word in words}
    if labels in (["0", "1", "2"], ["0", "2"]):  # 0 and 1 could be either way round
        meanings = dict(zip("012", _SPLIT_NAMES, strict=True))
    names = np.array([*(meanings.get(label_key(label), "") for label in labels), ""])[codes]
    if (names == "").any():
        raise InputError(
            f"the split {column.name!r} holds {[*labels, ''][codes[names == ''][0]]!r} at "
            f"{place(column, names == '')}. Write train, val or test"
        )
    return names.astype("U5")


def held_out_rows(
    strata: np.ndarray, share: float, rng: np.random.Generator, units: np.ndarray | None = None
) -> np.ndarray:
    """A mask of about `share` of each stratum's rows, which never takes its last one.

    Rows with the same number in `units` go together, and count as one.
    """
    if units is not None:
        _, first, sets = np.unique(units, return_index=True, return_inverse=True)
        return held_out_rows(strata[first], share, rng)[sets]
    shuffled = rng.permutation(len(strata))
    order = shuffled[np.argsort(strata[shuffled], kind="stable")]
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    taken = np.minimum(np.maximum(np.round(share * sizes), 1), sizes - 1)
    held_out = np.zeros(len(strata), bool)
    held_out[order] = np.arange(len(strata)) < np.repeat(starts + taken, sizes)
    return held_out


def check_attribute(name: str, n_values: int, n_labeled: int) -> None:
    if not n_labeled:
        raise InputError(f"the attribute {name} has no label at all. Label some rows")
    cure = "Choose a column of a few categories, or cut this one with --bins (in Python, pd.cut)"
    if n_values >= MANY_VALUES and n_values > n_labeled / 2:
        raise InputError(
            f"the attribute {name} looks like an identifier: {n_values:,} values in "
            f"{n_labeled:,} rows, which is under two rows each. {cure}"
        )
    _limits.check_limit(
        f"values of the attribute {name}", n_values, _limits.MAX_ATTRIBUTE_VALUES, cure
    )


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
