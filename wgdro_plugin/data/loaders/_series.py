"""A table with a time column, cut into windows from which a later value is forecast."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._limits import check_limit
from wgdro_plugin.data import _labels
from wgdro_plugin.data._dataset import SPLITS, Dataset
from wgdro_plugin.data._matrix import encode
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._splitting import unseen_values
from wgdro_plugin.data.loaders._columns import Columns
from wgdro_plugin.tables import Table, TableEncoder, is_quantity, place, warn_once

_DATE_PARTS = ("year", "month", "day", "hour", "minute", "second")
_LONGEST_PAUSE = 4  # usual steps, so that a long weekend does not break a series of working days
_MOST_CELLS = 500_000_000
_CUTS = (0.7, 0.85)  # the shares of the times before validation and before the test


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


def load_forecast(columns: Columns) -> Dataset:
    """No row is in windows of two splits, whether as an input or as a target."""
    table, roles, options = columns.table, columns.roles, columns.options
    timeline = Timeline.of(table, roles["time"], roles["attribute"])
    order, horizon = timeline.order, options.horizon
    features = columns.feature_rule.for_groups(columns.features(), None, warn_once)
    features = pd.concat([table.values(roles["target"]), features], axis=1)  # its past is an input
    attributes = columns.attributes()
    attribute, values = attributes.codes, attributes.values
    part = _parts(columns, timeline)
    if options.hold_out:
        is_unseen = np.isin(attribute[order], unseen_values(values, options.hold_out))
        part = np.where((is_unseen == (part == "test")) & (attribute[order] != MISSING), part, "")
    target = features.iloc[order, 0]
    ends = timeline.window_ends(options.window, horizon, part)
    ends = ends[target.notna().to_numpy()[ends + horizon] & (part[ends] != "")]
    trains = part[ends] == "train"
    ends = ends[~trains | ((np.cumsum(trains) - 1) % options.stride == 0)]
    ends = ends[np.argsort(timeline.time[ends], kind="stable")]
    if empty := [name for name in SPLITS if name not in part[ends]]:
        raise InputError(
            f"the {empty[0]} span of {table.path.name} has no {options.window + horizon} rows in "
            "a row with a target at their end. Shorten --window, or move --split_at"
        )
    x, preprocessing = encode(features, order[part == "train"])
    preprocessing |= {
        "time_column": roles["time"],
        "series_columns": roles["attribute"],
        "window": options.window,
    }
    # Of the whole column: a sample of it could look like classes.
    task = options.task or ("regression" if is_quantity(target) else None)
    y, classes, numbers = _labels.target_codes(target.iloc[ends + horizon], task)
    return Dataset(
        name=table.path.stem,
        inputs=timeline.windows(x, ends, preprocessing),
        y=y,
        attribute=attribute[order[ends + horizon]],
        split=part[ends],
        classes=classes,
        attribute_values=values,
        column_names=columns.names,
        labels_are_true=False,
        lines=table.cells.index.to_numpy()[order[ends + horizon]],
        preprocessing=preprocessing | {"reading": table.reading()},
    ).with_numbers(numbers)


def _parts(columns: Columns, timeline: Timeline) -> np.ndarray:
    """The split of each row of the timeline."""
    time, split_at = timeline.time, columns.options.split_at
    if not split_at and (given := columns.given_split()) is not None:
        part, split_column = given[timeline.order], columns.roles["split"]
        if "val" not in part and "train" in part:
            start = np.quantile(np.unique(time[part == "train"]), _CUTS[0] / _CUTS[1])
            part[(part == "train") & (time >= start)] = "val"
        rank = np.select([part == name for name in SPLITS], range(len(SPLITS)))
        if (np.diff(rank[np.lexsort((-rank, time))]) < 0).any():
            raise InputError(
                f"the split {split_column[0]!r} mixes its times, so training would see the "
                "future. Put train before val before test, or give --split_at"
            )
        return part
    cuts = [*map(timeline.moment, split_at)] if split_at else np.quantile(np.unique(time), _CUTS)
    if len(cuts) != 2 or (split_at and cuts[0] >= cuts[1]):
        raise InputError("split_at takes two times: where validation starts, and then the test")
    return np.array(SPLITS)[np.digitize(time, cuts)]
