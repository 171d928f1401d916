"""From the cells of a table to its values: gaps, numbers and dates."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables._names import name_key

TEXT = pd.StringDtype("pyarrow")
NA_WORDS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "null", "(null)", "<na>", "\\n"}
    | {"#n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
# These can be real categories, so they are gaps only among numbers and dates.
MAYBE_NA_WORDS = frozenset({"none", "nil", "missing", "nat", "-", "--", "–", "—", ".", ".."})
ALL_NA_WORDS = NA_WORDS | MAYBE_NA_WORDS
_USUAL_NA = pa.array(["", "?", "NA", "N/A", "NaN", "nan", "NULL", "null"], pa.large_string())
_FEW_VALUES = 20

PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
FORMULA_START = r"\s*[-=+@＝＋－＠]"
_SPACERS = " '’\xa0\u202f"
_NUMBER = {
    mark: rf"(?:[-+−]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity)"
    rf"|[1-9]\d?\d?(?:[{thousands}{_SPACERS}]\d\d\d)+(?:[{mark}]\d*)?))"
    for mark, thousands in [(".", ","), (",", ".")]
}
ANY_NUMBER = f"(?:{_NUMBER['.']}|{_NUMBER[',']})"
_PROVES_NO_MARK = r"^(?:[^.]*|[-+]?[1-9]\d?\d?\.\d\d\d)$"
_UNIT = r"\pZ*[%$€£¥°]\w?|\pZ+[A-Za-zµ/²³]{1,8}|[kmc]?[gm]|m?[ls]|lbs?|-"
_NEARLY_NUMBER = (
    rf"(?:(?:[-+]?[$€£¥]\pZ*)?{ANY_NUMBER}(?:{_UNIT})?|\([$€£¥]?{ANY_NUMBER}\)"
    r"|\d\d?(?:,\d\d)+,\d\d\d(?:\.\d+)?)"
)
_OPEN_RANGE = r"(?:[<>≤≥]=? ?\d+|\d+\+)"
_CODE = r"[A-Z][A-Z./-]*\d.*"

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_YEAR = r"(?:\d{4}|\d\d)"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\.\d\d?\.\d{{4}}"
    rf"|\d\d\.\d\d\.\d\d|\d\d?[- ]{_MONTH}[- ,]+{_YEAR}|{_MONTH} \d\d?,? \d{{4}}"
)
_ZONE = r"(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_TIME = rf"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?i:am|pm))?(?: ?{_ZONE})?"
DATE = rf"(?:{_DAY})(?:(?:T|,? +){_TIME})?"
_DAY_FORMATS = {
    "ymd": ("%Y %m %d", "%y %m %d"),
    "dmy": ("%d %m %Y", "%d %m %y", "%d %b %Y", "%d %b %y"),
    "mdy": ("%m %d %Y", "%m %d %y", "%b %d %Y"),
}


@lru_cache
def warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def bad_cell(cells: pd.Series, problem: str) -> InputError:
    """The error about the first of `cells`, with its column and line."""
    value = str(cells.iloc[0])
    shown = value if len(value) <= 60 else value[:60] + "..."
    where = f"{'line' if cells.index.name == 'line' else 'row'} {cells.index[0]}"
    return InputError(f"column {cells.name!r}, {where}: {shown!r} {problem}")


def as_strings(text: pd.Series) -> pd.Series:
    """`text` in pandas' default type for strings."""
    return pa.array(text).to_pandas().set_axis(text.index)


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    """Whole cells against RE2, which takes linear time and only 0 to 9 for digits."""
    return np.array(pc.match_substring_regex(pa.array(text.array), f"^(?:{pattern})$"))


def without_gaps(text: pd.Series, gaps: Collection[str] = NA_WORDS) -> pd.Series:
    """Those of the stripped cells `text` that hold a value."""
    lower = pc.ascii_lower(pa.array(text.array))
    return text[~np.array(pc.is_in(lower, pa.array(gaps, lower.type)))]


@dataclass
class Notation:
    """How a table writes numbers and dates. It decides for cells such as 1.234 and 1/2/2024."""

    decimal: str | None  # from a flag
    date_order: str | None
    default_mark: str | None
    trained: dict[str, str]  # the `shown` of the training table
    shown: dict[str, str] = field(default_factory=dict)  # each column's mark or order of dates

    def read(self, columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
        """Columns of stripped cells as numbers or as strings, with dates in ISO 8601."""
        values, marks, undecided = {}, {}, {}
        for name, column in columns.items():
            if plain := _plain_numbers(column, self.decimal):
                values[name], marks[name] = plain
                continue
            cells = _Distinct(column)
            text = without_gaps(cells.text, ALL_NA_WORDS)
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
                known = trained.get(name) in (".", ",")
                marks[name] = trained[name] if known else _settle(text, proven, self.default_mark)
            values[name] = cells.spread(_numbers(text, marks[name]))
        usual = "".join(proven) if len(proven) == 1 else ""
        self.shown |= {name_key(name): m or usual for name, m in marks.items() if m or usual}
        return values

    def _strings(self, key: str, cells: "_Distinct", text: pd.Series) -> pd.Series:
        """The values of a column that is not all numbers; `text` lacks every kind of gap."""
        if matches(text, r"(?:[^A-Za-z]|[A-Za-z]+\.? \d).*").any():  # starts as dates or numbers do
            counts = cells.counts[text.index]
            if _mostly(matches(text, DATE), counts):
                times, order = parse_dates(text, self.date_order or self.trained.get(key))
                self.shown |= {key: order} if order else {}
                return as_strings(times.astype(str).astype(TEXT))
            if _mostly(matches(text, _NEARLY_NUMBER), counts):
                _check_text_among_numbers(text, counts)
        codes = cells.text[matches(cells.text, "N[Aa]")]
        if len(codes) and len(text) and matches(text, "[A-Z]+|[A-Z][a-z]").all():
            warn_once(str(bad_cell(codes, "is read as a gap. Spell it out if it is a code")))
        kept = without_gaps(cells.text)
        return as_strings(kept) if len(kept) else pd.Series(dtype=float)


class _Distinct:
    """A column's distinct cells, each under the line where it first stands."""

    def __init__(self, column: pd.Series) -> None:
        self._codes, cells = pd.factorize(column.array, use_na_sentinel=False)
        self._lines = column.index
        first = np.searchsorted(np.maximum.accumulate(self._codes), np.arange(len(cells)))
        self.text = pd.Series(cells, self._lines[first], name=column.name)
        self.counts = pd.Series(np.bincount(self._codes), self.text.index)

    def spread(self, values: pd.Series) -> pd.Series:
        """The whole column, from the values of the distinct cells that are not gaps."""
        return values.reindex(self.text.index).take(self._codes).set_axis(self._lines)


def _plain_numbers(column: pd.Series, decimal: str | None) -> tuple[pd.Series, str] | None:
    """A short cut for the usual column: numbers that leave no doubt, and their decimal mark."""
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
    doubts = (pc.match_substring_regex(part, _PROVES_NO_MARK) for part in (text[:50], text))
    if not decimal and all(pc.all(doubt, min_count=0).as_py() for doubt in doubts):
        return None
    return pd.Series(numbers, column.index), mark


def _with_nulls(text: pa.ChunkedArray) -> pa.ChunkedArray:
    gaps = pc.is_in(text, _USUAL_NA)
    return pc.if_else(gaps, None, text) if pc.any(gaps).as_py() else text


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
        problem = "makes this column of numbers one of categories. Blank it if it means a gap"
        warn_once(str(bad_cell(strays, problem)))


def parse_dates(text: pd.Series, usual: str | None = None) -> tuple[pd.Series, str | None]:
    """Cells without gaps as times in UTC, and the order, such as "dmy", that fits them all."""
    distinct = text.drop_duplicates()
    is_date = matches(distinct, DATE)
    if not is_date.all():
        raise bad_cell(distinct[~is_date], "is not a date. Write YYYY-MM-DD or leave it blank")
    zoned = matches(distinct, f".*:.*{_ZONE}")
    if zoned.any() and not zoned.all():
        raise bad_cell(distinct[~zoned], "has no time zone, and others have one. Add it")
    stamps, order = distinct, None
    if not matches(distinct, r"\d{4}-\d\d-\d\d.*").all():
        days, order = _days(distinct.str.replace(rf"(?:T|,? +){_TIME}$", "", regex=True), usual)
        clock = distinct.str.replace(rf"^(?:{_DAY})(?:T|,? +|$)", "", regex=True)
        stamps = (days.astype(str).astype(TEXT) + " " + clock).str.strip()
    times = pd.to_datetime(stamps, format="ISO8601", errors="coerce", utc=True)
    if times.isna().any():  # AM and PM, which only the slow parser knows
        times = pd.to_datetime(stamps, format="mixed", errors="coerce", utc=True)
    if times.isna().any():
        raise bad_cell(distinct[times.isna()], "is no real day or time. Write YYYY-MM-DD HH:MM:SS")
    positions = pd.Index(distinct).get_indexer(text)
    return times.dt.tz_localize(None).iloc[positions].set_axis(text.index), order


def _days(text: pd.Series, usual: str | None) -> tuple[pd.Series, str]:
    fields = text.str.replace(r"([a-zA-Z]{3})[a-zA-Z]*", r"\1", regex=True)
    fields = fields.str.replace(r"[-/., ]+", " ", regex=True)
    if not usual and matches(text, r"\d\d?\.\d\d?\.\d+").all():
        usual = "dmy"  # written day first everywhere
    readings = {
        order: max(
            (pd.to_datetime(fields, format=f, errors="coerce") for f in forms), key=pd.Series.count
        )
        for order, forms in _DAY_FORMATS.items()
    }
    order = max(readings, key=lambda order: (readings[order].count(), order == usual))
    days = readings[order]
    if days.isna().any():
        problem = "is not a date in the spelling of the rest. Write the dates as YYYY-MM-DD"
        raise bad_cell(text[days.isna()], problem)
    for other in readings.values():
        if order != usual and other.notna().all() and (other != days).any():
            problem = "has no clear order. Add --date_order dmy, mdy or ymd, or write YYYY-MM-DD"
            raise bad_cell(text[other != days], problem)
    if {order, usual} == {"dmy", "mdy"}:
        warn_once(f"column {text.name!r} is read in the order {order}, since {usual} does not fit")
    if not fields.str.contains(r"\d{4}").any():
        problem = f"is read as {days.iloc[0]:%Y-%m-%d}. Write four digits for years before 1969"
        warn_once(str(bad_cell(text, problem)))
    return days, order
