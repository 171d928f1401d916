"""Dates and times as people write them, in one order of day, month and year for a column.

Two-digit years from 40 to 68 are refused. A column of a spreadsheet's serial dates is a number;
among dates, or where training had dates, they are refused.
"""

import pandas as pd

from wgdro_plugin.tables._cells import TEXT, bad_cell, matches, warn_once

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
_FIRST_AMBIGUOUS_YEAR = 2040  # pandas takes the years 40 to 68 for 2040 to 2068


def parse_dates(text: pd.Series, usual: str | None = None) -> tuple[pd.Series, str | None]:
    """Filled cells as times in UTC, and the order, such as "dmy", that fits them all."""
    distinct = text.drop_duplicates()
    is_date = matches(distinct, DATE)
    if not is_date.all():
        cure = "Write YYYY-MM-DD or leave it blank"
        if matches(distinct[~is_date], r"\d{5}(?:[.,]\d+)?")[0]:
            cure = "If it is a spreadsheet's serial date, format the cells as dates and save again"
        raise bad_cell(distinct[~is_date], f"is not a date. {cure}")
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
    is_ambiguous = (days.dt.year >= _FIRST_AMBIGUOUS_YEAR) & ~fields.str.contains(r"\d{4}")
    if is_ambiguous.any():
        raise bad_cell(text[is_ambiguous], "can be in either century. Write years in four digits")
    return days, order
