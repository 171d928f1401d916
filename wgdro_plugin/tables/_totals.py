"""Rows that hold the sums or the means of the others, with or without a word that says so.

Such a row over eight or more others is skipped and named, wherever it stands, but `predict` keeps
it. Any other last row that starts with "Total" or the like is an error.
"""

from itertools import islice

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables._values import loose_numbers

_MOST_COLUMNS = 12
_FEWEST_ROWS = 8
_FOOTER_ROWS = 4  # such as the sum, the mean, the median and the standard deviation


def rows_of_totals(table: pd.DataFrame) -> list[int]:
    """Their positions. Refuses a table whose other summary rows cannot be told from examples."""
    numbers = (loose_numbers(column) for _, column in table.items())
    varied = (n for n in numbers if n is not None and np.fmin.reduce(n) < np.fmax.reduce(n))
    if len(table) <= _FEWEST_ROWS or not (columns := list(islice(varied, _MOST_COLUMNS))):
        return []
    x, place = np.array(columns).T, table.index.name or "row"
    found: dict[int, str] = {}
    x[np.isinf(x)] = np.nan
    while len(found) < _FOOTER_ROWS and (row_and_kind := _summary_row(x, table)):
        found[row_and_kind[0]] = row_and_kind[1]
        x[row_and_kind[0]] = np.nan
    for row, kind in found.items():
        if kind == "subtotals" or (kind == "footer" and {*range(row, len(x))} - {*found}):
            raise InputError(
                f"{place} {table.index[row]} holds the totals or means of other rows, and it may "
                "not be the only such row. Delete every row that is no example"
            )
    return sorted(found)


def _summary_row(x: np.ndarray, table: pd.DataFrame) -> tuple[int, str] | None:
    """A row near the end, or wherever sorting has put it: the farthest out, or the most central."""
    known = ~np.isnan(x)
    values, counts = np.where(known, x, 0), known.sum(0)
    sums, rows = values.sum(0), np.flatnonzero(known.any(1))
    if len(rows) <= _FEWEST_ROWS:
        return None
    deviations = abs(values - sums / np.maximum(counts, 1)) * known
    oddness = (deviations @ (1 / (deviations.sum(0) + 1e-300)))[rows] / known.sum(1)[rows]
    trials = [(row, len(x), 1) for row in rows[-_FOOTER_ROWS:]]
    trials += [(rows[0], rows[0] + 1, 1)]
    trials += [(row, row + 1, len(rows)) for row in rows[[oddness.argmax(), oddness.argmin()]]]
    for row, stop, n_chances in trials:
        others = sums - values[row:stop].sum(0)
        means = others / np.maximum(counts - known[row:stop].sum(0), 1)
        rounding = np.array([0.51 * _last_digit(value) for value in values[row]])
        is_sum = abs(x[row] - others) <= rounding + 1e-4 * abs(others)
        is_mean = abs(x[row] - means) <= rounding + 1e-7 * abs(means)
        is_half = abs(x[row] - others / 2) <= rounding + 1e-4 * abs(others)
        if 2 * max((is_sum | is_mean).sum(), is_half.sum()) < known[row].sum():
            continue
        rest = np.delete(x, slice(row, stop), axis=0)
        chance = n_chances * _chance(x[row, is_mean], rounding[is_mean], rest[:, is_mean])
        if (
            _are_sums(x[row, is_sum], rest[:, is_sum], 2)
            or (chance < 1e-9 and n_chances == 1)
            or (chance < 1e-2 and _is_unlike_examples(row, x[row], rest, table))
        ):
            return int(row), "footer" if stop == len(x) else "single"
        if is_half.sum() > 1 and _are_sums(x[row, is_half], rest[:, is_half], 1):
            return int(row), "subtotals"
    return None


def _last_digit(value: float) -> float:
    """The place value of the last digit that `value` was written with."""
    return next((10.0**-places for places in range(7) if round(value, places) == value), 1e-7)


def _are_sums(row: np.ndarray, rest: np.ndarray, times: float) -> bool:
    """Whether some cell adds up many values, and is over `times` the largest of them."""
    sizes = np.nan_to_num(abs(rest))
    return bool((((sizes > 0).sum(0) >= _FEWEST_ROWS) & (abs(row) > times * sizes.max(0))).any())


def _chance(row: np.ndarray, rounding: np.ndarray, rest: np.ndarray) -> float:
    """That an example would lie this near the mean in every one of these columns."""
    chance = 1.0
    for value, width, column in zip(row, rounding, rest.T, strict=True):
        if len(known := column[~np.isnan(column)]) and known.std():
            chance *= min(1, max((abs(known - value) <= width).mean(), width / known.std()))
    return chance


def _is_unlike_examples(row: int, cells: np.ndarray, rest: np.ndarray, table: pd.DataFrame) -> bool:
    """It has a fraction where all others have whole numbers, or a blank where few others do."""
    is_blank = (table.isna() | table.isin([""])).to_numpy(bool)
    is_rare_blank = is_blank[row] & (is_blank.sum(0) <= _FOOTER_ROWS)
    return bool(is_rare_blank.any() or ((cells % 1 > 0) & ~(rest % 1 > 0).any(0)).any())
