"""A table as a task of forecasting, split by time."""

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data import _labels
from wgdro_plugin.data._dataset import SPLITS, Dataset
from wgdro_plugin.data._hold_out import unseen_values
from wgdro_plugin.data._matrix import imputation_rules
from wgdro_plugin.data.loaders._series import Timeline
from wgdro_plugin.data.loaders._table_dataset import column_roles, read_attributes
from wgdro_plugin.tables import Table, TableEncoder, is_quantity

_CUTS = (0.7, 0.85)  # the shares of the times before validation and before the test


def load_forecast(config: Config) -> Dataset:
    """No row is in windows of two splits, whether as an input or as a target."""
    table = Table(config["data"], config)
    roles = column_roles(table, config, {"time": config["time_column"]})
    timeline = Timeline.of(table, roles["time"], roles["attribute"])
    order, horizon = timeline.order, config["horizon"]
    columns = table.values([*roles["target"], *roles["features"]])  # its past is an input
    attributes = read_attributes(table, roles["attribute"], config)
    attribute, values = attributes.codes, attributes.values
    part = _parts(table, roles["split"], timeline, config.get("split_at"))
    if config.get("hold_out"):
        is_unseen = np.isin(attribute[order], unseen_values(values, config))
        part = np.where(is_unseen == (part == "test"), part, "")
    target = columns.iloc[order, 0]
    ends = timeline.window_ends(config["window"], horizon, part)
    ends = ends[target.notna().to_numpy()[ends + horizon] & (part[ends] != "")]
    trains = part[ends] == "train"
    ends = ends[~trains | ((np.cumsum(trains) - 1) % config["stride"] == 0)]
    ends = ends[np.argsort(timeline.time[ends], kind="stable")]
    if empty := [name for name in SPLITS if name not in part[ends]]:
        raise InputError(
            f"the {empty[0]} span of {table.path.name} has no {config['window'] + horizon} rows in "
            "a row with a target at their end. Shorten --window, or move --split_at"
        )
    training_rows = order[part == "train"]
    encoder = TableEncoder.fit(columns.iloc[training_rows], len(columns))
    x = encoder.transform(columns)
    preprocessing = {
        "encoder": encoder.to_json(),
        "fill_values": imputation_rules(x[training_rows])["fill_values"],
        "time_column": roles["time"],
        "series_columns": roles["attribute"],
        "window": config["window"],
    }
    # Of the whole column: a sample of it could look like classes.
    task = config.get("task") or ("regression" if is_quantity(target) else None)
    y, classes, numbers = _labels.target_codes(target.iloc[ends + horizon], task)
    return Dataset(
        name=table.path.stem,
        inputs=timeline.windows(x, ends, preprocessing),
        y=y,
        attribute=attribute[order[ends + horizon]],
        split=part[ends],
        classes=classes,
        attribute_values=values,
        labels_are_true=False,
        lines=table.cells.index.to_numpy()[order[ends + horizon]],
        preprocessing=preprocessing | {"reading": table.reading()},
    ).with_numbers(numbers)


def _parts(
    table: Table, split_column: list[str], timeline: Timeline, split_at: list[str] | None
) -> np.ndarray:
    """The split of each row of the timeline."""
    time = timeline.time
    if split_column and not split_at:
        part = _labels.split_names(table.labels(split_column[0]))[timeline.order]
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
