"""A table with a time column, cut into windows from which a later value is forecast."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._limits import check_limit
from wgdro_plugin.data import _labels
from wgdro_plugin.tables import Table, TableEncoder, place

_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_LONGEST_PAUSE = 4  # usual steps, so that a long weekend does not break a series of working days
_MOST_CELLS = 500_000_000


@dataclass(frozen=True)
class Timeline:
    """A table's rows in the order of their series and time."""

    order: np.ndarray  # positions in the table
    time: np.ndarray  # numbers; days for dates
    stretch: np.ndarray  # changes with the series, and at a long pause
    has_dates: bool

    @classmethod
    def of(cls, table: Table, time_columns: list[str], series_columns: list[str]) -> "Timeline":
        """`series_columns` tell series apart, and matter only where a time repeats."""
        time, has_dates = _times(table, time_columns)
        series = np.zeros(len(time), int)
        if series_columns and len(np.unique(time)) < len(time):
            labels = [table.labels(table.find(name, "attribute")) for name in series_columns]
            series = _labels.attribute_codes(labels)[0]
        order = np.lexsort((time, series))
        steps, continues = np.diff(time[order]), np.diff(series[order]) == 0
        if len(repeats := np.flatnonzero(continues & (steps == 0))):
            one, other = table.cells.index[order[repeats[0] : repeats[0] + 2]]
            raise InputError(
                f"{table.cells.index.name or 'row'}s {one} and {other} have the same time. Name "
                "all parts of the time in --time_column, and with --attribute the column that "
                "tells series apart"
            )
        usual = np.median(steps[continues]) if continues.any() else 0
        breaks = ~continues | (steps > _LONGEST_PAUSE * usual)
        return cls(order, time[order], np.cumsum([0, *breaks]), has_dates)

    def moment(self, text: str) -> float:
        """A time as a user types it."""
        try:
            return float(_days(pd.Series([pd.Timestamp(text)]))[0] if self.has_dates else text)
        except ValueError:
            wanted = "a date, such as 2016-07-01" if self.has_dates else "a number"
            raise InputError(f"split_at has {text!r}. Write {wanted}, as in the time") from None

    def window_ends(self, length: int, horizon: int, part: np.ndarray | None = None) -> np.ndarray:
        """The last rows of the windows that lie, with their target, in one stretch and `part`."""
        changes = np.diff(self.stretch) != 0
        if part is not None:
            changes |= part[1:] != part[:-1]
        block, ends = np.cumsum([0, *changes]), np.arange(length - 1, len(self.time) - horizon)
        return ends[block[ends - length + 1] == block[ends + horizon]]

    def windows(self, x: np.ndarray, ends: np.ndarray, rules: dict[str, Any]) -> np.ndarray:
        """(windows, channels, time). A missing value takes the last known one, never a later."""
        length = rules["window"]
        cure = "Use a shorter window, fewer columns or a longer stride"
        check_limit("cells in the windows", len(ends) * x.shape[1] * length, _MOST_CELLS, cure)
        filled = pd.DataFrame(x[self.order]).groupby(self.stretch).ffill().to_numpy()
        filled = np.where(np.isnan(filled), rules["fill_values"], filled).astype(np.float32)
        views = np.lib.stride_tricks.sliding_window_view(filled, length, axis=0)
        return np.ascontiguousarray(views[ends - length + 1])


def forecast_inputs(table: Table, preprocessing: dict[str, Any]) -> tuple[np.ndarray, pd.Index]:
    """Every whole window of a new table, and the line at which each ends."""
    timeline = Timeline.of(table, preprocessing["time_column"], preprocessing["series_columns"])
    ends = timeline.window_ends(preprocessing["window"], 0)
    if not len(ends):
        raise InputError(
            f"this run forecasts from {preprocessing['window']} rows in a row, and {table.path} "
            "has no such stretch. Give more of the past"
        )
    x = table.encoded(TableEncoder.from_json(preprocessing["encoder"]))
    return timeline.windows(x, ends, preprocessing), table.cells.index[timeline.order[ends]]


def _times(table: Table, names: list[str]) -> tuple[np.ndarray, bool]:
    frame = table.values([table.find(name, "time") for name in names])
    has_dates = len(names) > 1 or not pd.api.types.is_numeric_dtype(frame.iloc[:, 0])
    if len(names) > len(_DATE_PARTS):
        raise InputError(f"time_column takes one column, or some of: {', '.join(_DATE_PARTS)}")
    if len(names) > 1:
        parts = {"day": 1} | {
            part: pd.to_numeric(frame[name], errors="coerce")
            for part, name in zip(_DATE_PARTS, frame, strict=False)
        }
        time = _days(pd.to_datetime(pd.DataFrame(parts), errors="coerce"))
    else:
        # A date is read as it would be for a feature, which refuses an ambiguous order.
        encoder = TableEncoder.fit(frame)
        time = encoder.transform(frame)[:, 0]
        if encoder.columns[0].kind in ("category", "boolean"):
            time = np.full(len(frame), np.nan)
    if np.isnan(time).any():
        raise InputError(
            f"{' with '.join(map(repr, frame))} holds no time at "
            f"{place(frame.iloc[:, 0], np.isnan(time))}. Give numbers, dates such as "
            "2016-07-01 13:00, or columns of year, month, day and hour, in that order"
        )
    return time, has_dates


def _days(dates: pd.Series) -> np.ndarray:
    since = pd.to_datetime(dates, utc=True) - pd.Timestamp(0, tz="UTC")
    return (since / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
