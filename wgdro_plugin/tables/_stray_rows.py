"""Rows that would pass for a header or for an example, and are not."""

import re

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables._cells import ALL_NA_WORDS, bad_cell
from wgdro_plugin.tables._values import ANY_NUMBER

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)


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
