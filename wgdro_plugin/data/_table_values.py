"""From the cells of a table to its values: gaps, numbers and dates."""

import logging
import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from wgdro_plugin._errors import InputError

TEXT = "string[pyarrow]"
GAPS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "(null)", "<na>", "\\n"}
    | {"#n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
# These can be real categories, so they are gaps only among numbers and dates.
GAPS_AMONG_NUMBERS = frozenset({"none", "nil", "missing", "-", "--", "–", "—", "."})
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
_FEW_VALUES = 20


def _number(point: str, thousands: str) -> str:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '’\xa0\u202f]\d\d\d)+".replace(r"\u202f", "\u202f")
    digits = rf"(?:{whole})(?:[{point}]\d*)?|[{point}]\d+"
    return rf"[-+−]?(?:(?:{digits})(?:[eE][-+]?\d+)?|(?i:inf|infinity))"


_NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
ANY_NUMBER = f"(?:{_NUMBER['.']}|{_NUMBER[',']})"
_UNIT = r"\s*[%$€£¥°]\w?|\s+[A-Za-zµ/²³]{1,8}|[kmc]?[gm]|m?[ls]|lbs?"
_WITH_UNIT = rf"(?:[-+]?[$€£¥]\s*{ANY_NUMBER}|{ANY_NUMBER}(?:{_UNIT}))"

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_YEAR = r"(?:\d{4}|\d\d)"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\.\d\d?\.\d{{4}}"
    rf"|\d\d\.\d\d\.\d\d|\d\d?[- ]{_MONTH}[- ,]+{_YEAR}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?i:am|pm))?(?: ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?))?"
DATE = rf"(?:({_DAY})(?:(?:T|,? +)({_TIME}))?)"
_DAY_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y"),
)

_log = logging.getLogger(__name__)


def bad_cell(cells: pd.Series, problem: str) -> InputError:
    """The error about the first of `cells`, with its column and line."""
    value = str(cells.iloc[0])
    shown = value if len(value) <= 60 else value[:60] + "..."
    where = f"{cells.index.name if cells.index.name == 'line' else 'row'} {cells.index[0]}"
    return InputError(f"column {cells.name!r}, {where}: {shown!r} {problem}")


def without_gaps(cells: pd.Series, gaps: Collection[str] = GAPS) -> pd.Series:
    """The cells that hold a value, stripped."""
    text = cells.astype(TEXT).dropna().str.strip()
    return text[~text.str.lower().isin(gaps)]


def as_strings(text: pd.Series, index: pd.Index) -> pd.Series:
    """`text` in pandas' default type for strings, with NaN in the other rows of `index`."""
    return pa.array(text.dropna()).to_pandas().set_axis(text.dropna().index).reindex(index)


def read_values(cells: pd.DataFrame, decimal: str | None, default: str | None) -> dict:
    """Each column as numbers or as strings, with dates in ISO 8601.

    1.234 and 1,234 follow `decimal`, else the file's other numbers, else (1.234 only) `default`.
    """
    values, numeric = {}, {}
    for name, column in cells.items():
        text = without_gaps(column, GAPS | GAPS_AMONG_NUMBERS)
        if len(text) and _all_numbers(text):
            numeric[name] = text
        else:
            values[name] = _strings(column, text)
    marks = {name: _possible_marks(text, decimal) for name, text in numeric.items()}
    proven = {mark for mark in marks.values() if len(mark) == 1}
    for name, text in numeric.items():
        mark = marks[name] if len(marks[name]) < 2 else _settle(text, proven, default)
        values[name] = _numbers(text, mark).reindex(cells.index)
    return values


def _all_numbers(text: pd.Series) -> bool:
    return all(part.str.fullmatch(ANY_NUMBER).all() for part in (text.iloc[:1], text))


def _possible_marks(text: pd.Series, decimal: str | None) -> str:
    """The decimal marks under which every cell is a number; none if no cell holds a mark."""
    marked = text[text.str.contains("[.,]")]
    if marked.empty:
        return ""
    fits = {mark: marked.str.fullmatch(f"(?:{_NUMBER[mark]})") for mark in decimal or ".,"}
    if possible := "".join(mark for mark, fit in fits.items() if fit.all()):
        return possible
    likeliest = max(fits, key=lambda mark: fits[mark].sum())
    source = "--decimal" if decimal else "the rest of the column"
    raise bad_cell(
        marked[~fits[likeliest]],
        f"does not have the decimal mark {likeliest!r} of {source}. Use one mark throughout",
    )


def _settle(text: pd.Series, proven: set[str], default: str | None) -> str:
    if len(proven) == 1:
        return next(iter(proven))
    if default and not text.str.contains(",").any():
        return default
    raise bad_cell(
        text[text.str.contains("[.,]")],
        "can be a decimal or thousands. Name the decimal mark: --decimal . or --decimal ,",
    )


def _numbers(text: pd.Series, mark: str) -> pd.Series:
    if mark == "," or text.str.contains(r"[^-\d.eE]").any():
        text = text.str.replace("−", "-").str.replace(rf"[^-\da-zA-Z{mark}]", "", regex=True)
        text = text.str.replace(",", ".")
    whole = not mark and text.str.fullmatch(r"-?\d{1,18}").all()
    numbers = pa.array(text).cast(pa.int64() if whole else pa.float64())
    return pd.Series(np.array(numbers), index=text.index)


def _strings(column: pd.Series, text: pd.Series) -> pd.Series:
    """A column that is not all numbers; `text` is its cells without any kind of gap."""
    distinct = text.drop_duplicates()

    def matching(pattern: str) -> pd.Series:
        found = distinct[distinct.str.fullmatch(pattern)]
        return text.isin(found) if len(found) else pd.Series(False, index=text.index)

    if 2 * matching(DATE).sum() > len(text):
        return as_strings(_iso(parse_dates(text)), column.index)
    if 2 * matching(f"(?:{ANY_NUMBER}|{_WITH_UNIT})").sum() > len(text):
        _refuse_stray_text(text[~matching(ANY_NUMBER)], len(text), len(distinct))
    kept = without_gaps(column)
    if kept.empty:
        return pd.Series(np.nan, index=column.index)
    _report_doubtful_gaps(column, kept, distinct)
    return as_strings(kept, column.index)


def _refuse_stray_text(strays: pd.Series, n_cells: int, n_distinct: int) -> None:
    """Text among numbers is a mistake, unless the column is categories such as 1, 2, 3+."""
    few_values = n_distinct <= min(_FEW_VALUES, n_cells / 2)
    if not (few_values and len(strays) >= max(2, n_cells / 20)):
        raise bad_cell(
            strays,
            "is not a plain number, in a column of numbers. Write the number alone, without "
            "a unit, or leave the cell blank",
        )


def _report_doubtful_gaps(column: pd.Series, kept: pd.Series, distinct: pd.Series) -> None:
    doubtful = kept[~kept.index.isin(without_gaps(kept, GAPS_AMONG_NUMBERS).index)]
    if len(doubtful) and len(distinct):
        _log.warning(bad_cell(doubtful, "is read as a category. Blank it if it means a gap"))
    if len(distinct) > 1 and distinct.str.fullmatch("[A-Z][A-Z]").all():
        codes = column[column.str.strip().isin(["NA"])]
        if len(codes):
            _log.warning(bad_cell(codes, "is read as a gap. Spell it out if it is a code"))


def parse_dates(text: pd.Series) -> pd.Series:
    """Cells without gaps as times in UTC; one order of day and month must fit them all."""
    distinct = text.drop_duplicates()
    is_date = distinct.str.fullmatch(DATE)
    if not is_date.all():
        raise bad_cell(distinct[~is_date], "is not a date. Write YYYY-MM-DD or leave it blank")
    tail = rf"(?:T|,? +)({_TIME})$"
    days = _parse_days(distinct.str.replace(tail, "", regex=True))
    clock = distinct.str.replace(rf"^(?:{_DAY})(?:T|,? +|$)", "", regex=True)
    stamps = (days.dt.strftime("%Y-%m-%d").astype(TEXT) + " " + clock).str.strip()
    times = pd.to_datetime(stamps, format="ISO8601", errors="coerce", utc=True)
    if times.isna().any():  # AM and PM, which only the slow parser knows
        times = pd.to_datetime(stamps, format="mixed", errors="coerce", utc=True)
    if times.isna().any():
        raise bad_cell(distinct[times.isna()], "has no valid time of day. Write it as HH:MM:SS")
    positions = pd.Index(distinct).get_indexer(text)
    return times.dt.tz_localize(None).iloc[positions].set_axis(text.index)


def _parse_days(text: pd.Series) -> pd.Series:
    distinct = text.drop_duplicates()
    fields = distinct.str.replace(r"([a-zA-Z]{3})[a-zA-Z]*", r"\1", regex=True)
    fields = fields.str.replace(r"[-/., ]+", " ", regex=True)
    dotted = distinct.str.fullmatch(r"\d\d?\.\d\d?\.\d+").all()  # written day first everywhere
    formats = [form for form in _DAY_FORMATS if not dotted or form.startswith("%d")]
    readings = [pd.to_datetime(fields, format=form, errors="coerce") for form in formats]
    best = max(readings, key=lambda days: days.count())
    if best.isna().any():
        raise bad_cell(
            distinct[best.isna()],
            "is not a date in the spelling of the rest. Write the dates as YYYY-MM-DD",
        )
    for other in readings:
        if other.notna().all() and (other != best).any():
            raise bad_cell(
                distinct[other != best],
                "can be read with the day or the month first. Write the dates as YYYY-MM-DD",
            )
    return best.iloc[pd.Index(distinct).get_indexer(text)].set_axis(text.index)


def _iso(times: pd.Series) -> pd.Series:
    return times.astype(str).astype(TEXT)
