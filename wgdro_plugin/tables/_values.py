"""From the cells of a table to its values: numbers, dates or text.

Where no other number in the file settles it, 1.234 is a decimal, except in a semicolon file. Text
among numbers makes categories if there are at most 20 values and the text is common or a range
(3+), or if the cells are codes (250, V57). Infinity is no number.
"""

import re
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wgdro_plugin.tables._cells import (
    ALL_NA_WORDS,
    TEXT,
    as_strings,
    bad_cell,
    matches,
    name_key,
    warn_once,
    without_missing,
)
from wgdro_plugin.tables._dates import DATE, parse_dates

_USUAL_NA = pa.array(["", "?", "NA", "N/A", "NaN", "nan", "NULL", "null"], pa.large_string())
_FEW_VALUES = 20

_SPACERS = " '’\xa0\u202f"
_NUMBER = {
    mark: rf"(?:[-+−]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity)"
    rf"|[1-9]\d?\d?(?:[{thousands}{_SPACERS}]\d\d\d)+(?:[{mark}]\d*)?))"
    for mark, thousands in [(".", ","), (",", ".")]
}
ANY_NUMBER = f"(?:{_NUMBER['.']}|{_NUMBER[',']})"
_PROVES_NO_MARK = r"^(?:[^.]*|[-+]?[1-9]\d?\d?\.\d\d\d)$"
_UNIT = r"\pZ*[%$€£¥°]\w?|\pZ+[A-Za-zµ/²³]{1,8}|[kmc]?[gm]|m?[ls]|lbs?|-"
NEARLY_NUMBER = (
    rf"(?:(?:[-+]?[$€£¥]\pZ*)?{ANY_NUMBER}(?:{_UNIT})?|\([$€£¥]?{ANY_NUMBER}\)"
    r"|\d\d?(?:,\d\d)+,\d\d\d(?:\.\d+)?)"
)
_OPEN_RANGE = r"(?:[<>≤≥]=? ?\d+|\d+\+)"
_CODE = r"[A-Z][A-Z./-]*\d.*"


@dataclass
class Notation:
    """How a table writes numbers and dates. It decides for cells such as 1.234 and 1/2/2024."""

    decimal: str | None  # from a flag
    date_order: str | None
    default_mark: str | None
    trained: dict[str, str]  # the `shown` of the training table
    cells: pd.DataFrame  # the whole table, whose other columns may show the decimal mark
    shown: dict[str, str] = field(default_factory=dict)  # each column's mark or order of dates

    def read(self, columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
        """Columns of stripped cells as numbers or as strings, with dates in ISO 8601."""
        values, marks, undecided = {}, {}, {}
        for name, column in columns.items():
            if plain := _plain_numbers(column, self.decimal):
                values[name], marks[name] = plain
                continue
            cells = _Distinct(column)
            text = without_missing(cells.text, ALL_NA_WORDS)
            if len(text) and matches(text, ANY_NUMBER).all():
                undecided[name] = cells, text
                marks[name] = _possible_marks(text, cells.counts, self.decimal)
            else:
                values[name] = cells.spread(self._strings(name_key(name), cells, text))
        proven = {mark for mark in marks.values() if len(mark) == 1}
        if len(proven) > 1:
            odd = next(name for name, mark in marks.items() if mark == ",")
            warn_once(f"column {odd!r} is read with decimal commas, though others have points")
        trained = {name: self.trained.get(name_key(name), "") for name in marks}
        if any({trained[name], mark} == {".", ","} for name, mark in marks.items()):
            trained = {}  # this file shows that it is written otherwise
        for name, (cells, text) in undecided.items():
            if len(marks[name]) == 2:
                if trained.get(name) in (".", ","):
                    marks[name] = trained[name]
                else:
                    marks[name] = _settle(text, proven or self._marks_elsewhere, self.default_mark)
            values[name] = cells.spread(_numbers(text, marks[name]))
        usual = "".join(proven) if len(proven) == 1 else ""
        self.shown |= {name_key(name): m or usual for name, m in marks.items() if m or usual}
        return values

    @cached_property
    def _marks_elsewhere(self) -> set[str]:
        texts = (column.drop_duplicates() for _, column in self.cells.select_dtypes(TEXT).items())
        marks = (_fitting_marks(without_missing(text, ALL_NA_WORDS)) for text in texts)
        return {mark for mark in marks if len(mark) == 1}

    def _strings(self, key: str, cells: "_Distinct", text: pd.Series) -> pd.Series:
        """The values of a column that is not all numbers; `text` lacks every word for missing."""
        if matches(text, r"(?:[^A-Za-z]|[A-Za-z]+\.? \d).*").any():  # starts as dates or numbers do
            counts = cells.counts[text.index]
            if _mostly(matches(text, DATE), counts):
                times, order = parse_dates(text, self.date_order or self.trained.get(key))
                self.shown |= {key: order} if order else {}
                return as_strings(times.astype(str).astype(TEXT))
            if _mostly(matches(text, NEARLY_NUMBER), counts):
                _check_text_among_numbers(text, counts)
        kept = without_missing(cells.text)
        return as_strings(kept) if len(kept) else pd.Series(dtype=float)


def loose_numbers(column: pd.Series) -> np.ndarray | None:
    """For checks that must not complain: NaN for what is no number; None if the top is text."""
    if column.dtype != TEXT:
        return column.to_numpy(float, na_value=np.nan) if column.dtype.kind in "iuf" else None
    if not matches(column.iloc[:50], ANY_NUMBER).any():
        return None
    if plain := _plain_numbers(column, None):
        return plain[0].to_numpy(float)
    cells = _Distinct(column)
    text = cells.text[matches(cells.text, ANY_NUMBER)]
    mark = _fitting_marks(text)[:1]
    return cells.spread(_numbers(text, mark)).to_numpy(float) if mark else None


class _Distinct:
    """A column's distinct cells, each under the line where it first stands."""

    def __init__(self, column: pd.Series) -> None:
        self._codes, cells = pd.factorize(column.array, use_na_sentinel=False)
        self._lines = column.index
        first = np.searchsorted(np.maximum.accumulate(self._codes), np.arange(len(cells)))
        self.text = pd.Series(cells, self._lines[first], name=column.name)
        self.counts = pd.Series(np.bincount(self._codes), self.text.index)

    def spread(self, values: pd.Series) -> pd.Series:
        """The whole column, from the values of the distinct cells that are not missing."""
        return values.reindex(self.text.index).take(self._codes).set_axis(self._lines)


def _plain_numbers(column: pd.Series, decimal: str | None) -> tuple[pd.Series, str] | None:
    """A short cut for the usual column: numbers that are not ambiguous, and their decimal mark."""
    text = pa.array(column.array)
    sample = "".join(_with_nulls(text[:50]).drop_null().to_pylist())
    mark = decimal or ("," if "," in sample else ".")
    if re.search(rf"[^-+\deE{mark}]", sample):
        return None
    text = _with_nulls(text)
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    try:
        numbers = np.array(text.cast(pa.float64()))
        if mark not in sample and pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))).as_py():
            return pd.Series(np.array(text.cast(pa.int64())), column.index), ""
    except pa.ArrowInvalid:
        return None
    ambiguous = (pc.match_substring_regex(part, _PROVES_NO_MARK) for part in (text[:50], text))
    if not decimal and all(pc.all(part, min_count=0).as_py() for part in ambiguous):
        return None
    return pd.Series(numbers, column.index), mark


def _with_nulls(text: pa.ChunkedArray) -> pa.ChunkedArray:
    missing = pc.is_in(text, _USUAL_NA)
    return pc.if_else(missing, None, text) if pc.any(missing).as_py() else text


def _fitting_marks(text: pd.Series) -> str:
    return "".join(mark for mark, pattern in _NUMBER.items() if matches(text, pattern).all())


def _possible_marks(text: pd.Series, counts: pd.Series, decimal: str | None) -> str:
    """The decimal marks under which every cell is a number; none if no cell holds a mark."""
    marked = text[text.str.contains("[.,]")]
    if marked.empty:
        return ""
    fits = {mark: matches(marked, _NUMBER[mark]) for mark in decimal or ".,"}
    if possible := "".join(mark for mark, fit in fits.items() if fit.all()):
        return possible
    likeliest = max(fits, key=lambda mark: counts[marked.index[fits[mark]]].sum())
    source = "--decimal" if decimal else "the rest of the column"
    raise bad_cell(
        marked[~fits[likeliest]],
        f"does not have the decimal mark {likeliest!r} of {source}. Use one mark throughout",
    )


def _settle(text: pd.Series, proven: set[str], default: str | None) -> str:
    has_comma = text.str.contains(",").any()
    if default and not has_comma:
        proven = proven | {default}
    if len(proven) == 1:
        return next(iter(proven))
    raise bad_cell(
        text[text.str.contains("[.,]")],
        "can be a decimal or thousands. Name the decimal mark: --decimal . or --decimal ,",
    )


def _numbers(text: pd.Series, mark: str) -> pd.Series:
    text = text.str.replace("−", "-").str.replace(rf"[^-\da-zA-Z{mark}]", "", regex=True)
    whole = matches(text, r"-?\d{1,18}").all()
    numbers = pa.array(text.str.replace(",", ".")).cast(pa.int64() if whole else pa.float64())
    return pd.Series(np.array(numbers), index=text.index)


def _mostly(found: np.ndarray, counts: pd.Series) -> bool:
    """Whether `found` marks most cells, or most of many distinct cells."""
    of_many = len(found) > _FEW_VALUES and found.mean() > 0.5
    return bool(of_many or 2 * counts[found].sum() > counts.sum())


def _check_text_among_numbers(text: pd.Series, counts: pd.Series) -> None:
    """Text among numbers is a mistake, except in categories (1, 2, 3+) and codes (250, V57)."""
    strays = text[~matches(text, ANY_NUMBER)]
    if matches(strays, _OPEN_RANGE).all() and len(text) <= _FEW_VALUES:
        return
    few_values = len(text) <= min(_FEW_VALUES, counts.sum() / 2)
    common = counts[strays.index].sum() >= max(2, counts.sum() / 20)
    if not ((few_values and common) or matches(strays, _CODE).sum() >= 5):
        raise bad_cell(
            strays,
            "is not a plain number, in a column of numbers. Write the number alone, without a "
            "unit, or leave the cell blank, or leave the column out with --drop",
        )
    if len(strays) < len(text):
        problem = "makes this column of numbers one of categories. Blank it if it means missing"
        warn_once(str(bad_cell(strays, problem)))


def has_leading_zeros(cells: pd.Series) -> bool:
    """Whether text is digits that make a code, such as 02139, and no number."""
    if not pd.api.types.is_string_dtype(cells.dtype) and cells.dtype.kind != "O":
        return False
    text = cells if isinstance(cells.dtype, pd.StringDtype) else cells.dropna().astype(str)
    if not text.str.match(r"0\d+$").any():
        return False
    return bool(text[text.str.contains(r"\d", na=False)].str.fullmatch(r"\d+").all())
