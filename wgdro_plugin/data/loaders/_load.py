"""From settings to a dataset, or to new inputs without labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._inputs import Images, Inputs
from wgdro_plugin.backbones._preprocessing import check_alike, stored_preprocessing
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._options import DataOptions, is_image_folder
from wgdro_plugin.data._splitting import split_for_domains, with_domains
from wgdro_plugin.data.loaders._answers import with_answers
from wgdro_plugin.data.loaders._columns import Columns
from wgdro_plugin.data.loaders._features_file import load_features, load_features_file
from wgdro_plugin.data.loaders._image_folder import open_table
from wgdro_plugin.data.loaders._series import forecast_inputs, load_forecast
from wgdro_plugin.data.loaders._table_dataset import load_table, table_inputs
from wgdro_plugin.tables import Table


def load_dataset(config: Config) -> Dataset:
    """The data that DATA_SETTINGS and a seed describe."""
    options = typed(DataOptions, config)
    dataset = _as_stored(options)
    if options.labels:
        dataset = with_answers(dataset, options)
    dataset = with_domains(dataset, options)
    if dataset.numbers is not None and options.groups == "class_attribute":
        raise InputError("a numeric target has no classes to group by. Leave out --groups")
    return dataset.with_numbers(dataset.numbers)  # its bands follow the final training rows


def _as_stored(options: DataOptions) -> Dataset:
    if options.is_table:
        columns = Columns.of(open_table(options), options)
        return load_forecast(columns) if options.time_column else load_table(columns)
    if options.dataset:
        from wgdro_plugin.data.wilds._dataset import load_wilds  # slow to import

        dataset = load_wilds(options.dataset, options.root_dir, options.groupby_fields)
        return split_for_domains(dataset, options)
    if not options.data:
        raise InputError("name the data: --data FILE, or --dataset NAME with --root_dir FOLDER")
    return load_features_file(options)


def read_unlabeled(
    options: DataOptions, preprocessing: dict[str, Any]
) -> tuple[Inputs, pd.DataFrame]:
    """The inputs in `options.data`, and columns that tell a user which row is which."""
    path, columns = options.data, {}
    inputs: Inputs
    kept: list[pd.Series] = []
    if is_image_folder(path):
        inputs = Images.under(path)
        if options.keep:
            kept = _kept(table := open_table(options), table.cells.index, options.keep)
    elif options.is_table:
        table = Table(path, options, preprocessing.get("reading", {}))
        if "window" in preprocessing:
            inputs, lines = forecast_inputs(table, preprocessing)
            columns = {"after_line": lines}
        else:
            inputs, lines = table_inputs(table, preprocessing), table.cells.index
            columns = {"line": lines}
        kept = _kept(table, lines, options.keep)
    else:
        inputs, made = load_features(path)
        if "backbone" in made and "backbone" in preprocessing:
            check_alike(path, stored_preprocessing(made), stored_preprocessing(preprocessing))
    if isinstance(inputs, Images):
        columns["path"] = inputs.items
    return inputs, pd.concat(
        [pd.DataFrame({"row": np.arange(len(inputs)), **columns}), *kept], axis=1
    )


def _kept(table: Table, lines: pd.Index, wanted: Sequence[str]) -> list[pd.Series]:
    """As typed, so that 007 stays itself."""
    names = dict.fromkeys(table.find(name, "--keep") for name in wanted)
    return [table.typed(name).loc[lines].reset_index(drop=True) for name in names]
