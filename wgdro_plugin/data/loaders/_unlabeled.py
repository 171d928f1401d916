"""New inputs, without labels: a folder of images, a features file or a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin.backbones._inputs import Images, Inputs
from wgdro_plugin.backbones._preprocessing import check_alike, stored_preprocessing
from wgdro_plugin.data._options import DataOptions, is_image_folder
from wgdro_plugin.data.loaders._features_file import load_features
from wgdro_plugin.data.loaders._image_folder import open_table
from wgdro_plugin.data.loaders._series import forecast_inputs
from wgdro_plugin.data.loaders._table_dataset import table_inputs
from wgdro_plugin.tables import Table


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
