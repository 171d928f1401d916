"""Rows that would pass for a header or for an example, and are not.

A row with the sums or the means of eight or more others is skipped and named, wherever it stands,
but `predict` keeps it. Any other last row that starts with "Total" or the like is an error.
"""

import re
from itertools import islice

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables._cells import ALL_NA_WORDS, bad_cell, place
from wgdro_plugin.tables._values import ANY_NUMBER, loose_numbers

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)
_MOST_COLUMNS = 12
_FEWEST_ROWS = 8
_FOOTER_ROWS = 4  # such as the sum, the mean, the median and the standard deviation


def check_rows(cells: pd.DataFrame, header: str | None) -> None:
    if header is None:
        _check_header_is_no_data(cells)
    _check_header_stands_once(cells)
    if cells.shape[1] > 2 and _starts_with_units(cells):
        raise InputError(f"line {cells.index[0]} is a rule or a row of units. Delete that line")
    _check_last_row(cells)


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(ANY_NUMBER, cell))


def _starts_with_units(cells: pd.DataFrame) -> bool:
    """The first row holds dashes, or nothing but words that stand above numbers."""
    first, below = cells.iloc[0], cells.iloc[1:4]
    words = [i for i, cell in enumerate(first) if cell.lower() not in ALL_NA_WORDS]
    are_units = (
        not _is_number(first.iloc[i]) and any(map(_is_number, below.iloc[:, i])) for i in words
    )
    return set("".join(first)) == {"-"} or bool(words and all(are_units))


def _check_header_is_no_data(cells: pd.DataFrame) -> None:
    """Refuse a header with numbers above all numbers, unless something marks them as names."""
    above_numbers = [
        name
        for name, cell in zip(cells.columns, cells.iloc[0], strict=True)
        if _is_number(cell) and name.lower() not in ALL_NA_WORDS
    ]
    if not above_numbers or not all(map(_is_number, above_numbers)):
        return
    numbers = pd.to_numeric([name.replace(",", ".") for name in above_numbers], errors="coerce")
    rising = (np.diff(numbers) > 0).all() and (numbers[0] == 0 or len(numbers) > 2)
    words = [name for name in cells if name.lower() not in ALL_NA_WORDS and not _is_number(name)]
    if not (rising or (words and not cells[words].head(50).isin(words).any(axis=None))):
        raise InputError(
            f"the first row ({', '.join(cells.columns[:4])}) looks like data, not a header. "
            "Add --header no if it is data, or else --header yes"
        )


def _check_header_stands_once(cells: pd.DataFrame) -> None:
    """Files that were joined end to end repeat it."""
    names = cells.columns.tolist()
    if len(names) == 1 or all(map(_is_number, names)):
        return
    repeats = np.ones(len(cells), dtype=bool)
    for position in range(len(names) - 1, -1, -1):
        column = cells.iloc[:, position].str.lstrip("\ufeff")
        repeats &= (column == names[position]).to_numpy(dtype=bool)
        if not repeats.any():
            return
    line = cells.index[repeats][0]
    raise InputError(f"line {line} repeats the header. Delete it, or add --header no if it is data")


def _check_last_row(cells: pd.DataFrame) -> None:
    """Refuse a row of totals or a note under the table, which would pass for an example."""
    if len(cells) < 3 or cells.shape[1] < 2:
        return
    last = {i: cell for i, cell in enumerate(cells.iloc[-1]) if cell.lower() not in ALL_NA_WORDS}
    words = [i for i, cell in last.items() if not _is_number(cell)]
    if len(words) != 1 or words[0] != min(last):
        return
    column = cells.iloc[:, words[0]]
    word, above = column.iloc[-1], column.iloc[:-1]
    is_total = _TOTAL.fullmatch(word) and not (above == word).any()
    after_empty_line = cells.index[-1] - cells.index[-2] > 1 and (np.diff(above.index) == 1).all()
    is_note = (
        list(last) == [0]
        and " " in word
        and (after_empty_line or not above.str.contains(" ").any())
    )
    if is_total or is_note:
        raise bad_cell(column.tail(1), "starts a row of totals or a note. Delete that line")


def rows_of_totals(table: pd.DataFrame) -> list[int]:
    """Their positions. Refuses a table whose other summary rows cannot be told from examples."""
    numbers = (loose_numbers(column) for _, column in table.items())
    varied = (n for n in numbers if n is not None and np.fmin.reduce(n) < np.fmax.reduce(n))
    if len(table) <= _FEWEST_ROWS or not (columns := list(islice(varied, _MOST_COLUMNS))):
        return []
    x = np.array(columns).T
    found: dict[int, str] = {}
    x[np.isinf(x)] = np.nan
    while len(found) < _FOOTER_ROWS and (row_and_kind := _summary_row(x, table)):
        found[row_and_kind[0]] = row_and_kind[1]
        x[row_and_kind[0]] = np.nan
    for row, kind in found.items():
        if kind == "subtotals" or (kind == "footer" and {*range(row, len(x))} - {*found}):
            raise InputError(
                f"{place(table.iloc[row:, 0])} holds the totals or means of other rows, and it may "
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
