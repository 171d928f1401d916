"""A table as a task of forecasting, split by time."""

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.data import _labels
from wgdro_plugin.data._dataset import SPLITS, Dataset
from wgdro_plugin.data._hold_out import unseen_values
from wgdro_plugin.data._matrix import encode
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data.loaders._columns import Columns
from wgdro_plugin.data.loaders._series import Timeline
from wgdro_plugin.tables import is_quantity, warn_once

_CUTS = (0.7, 0.85)  # the shares of the times before validation and before the test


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
