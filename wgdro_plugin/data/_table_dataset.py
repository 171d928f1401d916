"""A user's own table: columns of features, of image paths or of text."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data import _labels
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._raw import Images, Inputs, Texts
from wgdro_plugin.tables import TableEncoder, find_column, label_key, read_table

_HELD_OUT_SHARE = 0.2
RAW_COLUMNS = ("image_column", "text_column")


def load_table(config: Config) -> Dataset:
    if Path(config["data"]).is_dir():
        raise InputError(
            f"{config['data']} is a folder. List its images in a table with their labels, and "
            "give that table with --image_column"
        )
    raw = {role: config[role] for role in RAW_COLUMNS if config.get(role)}
    table = read_for(config, [*raw.values(), *(config.get("drop") or [])])
    roles = _roles(table, config, raw)
    y, classes = _labels.class_codes(table[roles["target"][0]])
    attribute, values = _labels.attribute_codes([table[name] for name in roles["attribute"]])
    split = _split(table, roles["split_column"], y, config["seed"])
    preprocessing: dict[str, Any] = {role: roles[role][0] for role in raw}
    if not raw:
        unused = [name for names in roles.values() for name in names]
        preprocessing = _fit_columns(table.drop(columns=unused)[split == "train"])
    return Dataset(
        name=Path(config["data"]).stem,
        inputs=table_inputs(table, config["data"], preprocessing),
        y=y,
        attribute=attribute,
        split=split,
        classes=classes,
        attribute_values=values,
        labels_are_true=False,
        lines=table.index.to_numpy(),
        preprocessing=preprocessing,
    )


def read_for(config: Config, verbatim: list[str]) -> pd.DataFrame:
    return read_table(
        config["data"], encoding=config["encoding"], decimal=config["decimal"], verbatim=verbatim
    )


def table_inputs(table: pd.DataFrame, path: str, preprocessing: dict[str, Any]) -> Inputs:
    """The model's inputs; the same steps serve training and prediction."""
    if "encoder" in preprocessing:
        x = TableEncoder.from_json(preprocessing["encoder"]).transform(table)
        gaps = np.isnan(x)
        np.copyto(x, preprocessing["fill_values"], where=gaps)
        return np.hstack([x, gaps[:, preprocessing["gap_columns"]]])
    if "text_column" in preprocessing:
        column = table[find_column(table, preprocessing["text_column"], "text")]
        return Texts(column.fillna("").astype(str).to_numpy())
    column = table[find_column(table, preprocessing["image_column"], "image")]
    if column.isna().any():
        raise InputError(
            f"the image column {column.name!r} is blank at "
            f"{_labels.place(column, column.isna().to_numpy())}. Give a path, or remove the row"
        )
    folder = Path(path).parent
    return Images([str(folder / str(name).replace("\\", "/")) for name in column])


def _roles(table: pd.DataFrame, config: Config, raw: dict[str, str]) -> dict[str, list[str]]:
    """The table's own names for the columns that the settings name."""
    columns = ", ".join(table.columns[:40])
    for needed in ("target", "attribute"):
        if not config[needed]:
            raise InputError(f"a table needs --{needed} COLUMN. Its columns are: {columns}")
    usual_split = [name for name in table.columns if label_key(name) == "split"][:1]
    wanted = {
        "target": [config["target"]],
        "attribute": config["attribute"],
        "split_column": [config["split_column"]] if config["split_column"] else [],
        "drop": config.get("drop") or [],
        **{role: [name] for role, name in raw.items()},
    }
    roles = {
        role: [find_column(table, name, role.removesuffix("_column")) for name in names]
        for role, names in wanted.items()
    }
    named = [name for role, names in roles.items() if role != "drop" for name in names]
    if twice := [name for name in named if named.count(name) > 1]:
        raise InputError(f"column {twice[0]!r} is named twice. Give each column one role")
    if not roles["split_column"]:
        roles["split_column"] = [n for n in usual_split if n not in (*named, *roles["drop"])]
    return roles


def _split(table: pd.DataFrame, column: list[str], y: np.ndarray, seed: int) -> np.ndarray:
    """Test rows are drawn if there is no split column, and validation rows if it has none."""
    rng = np.random.default_rng([seed, 2])
    if column:
        split = _labels.split_names(table[column[0]])
    else:
        split = np.where(_labels.held_out_rows(y, _HELD_OUT_SHARE, rng), "test", "train")
    train = np.flatnonzero(split == "train")
    if not len(train):
        raise InputError(f"the split column {column[0]!r} has no train rows. Mark some as train")
    if "val" not in split:
        split[train[_labels.held_out_rows(y[train], _HELD_OUT_SHARE, rng)]] = "val"
    return split


def _fit_columns(train: pd.DataFrame) -> dict[str, Any]:
    """A gap becomes the training mean, and is marked in a column of its own."""
    encoder = TableEncoder.fit(train)
    x = encoder.transform(train)
    known = (~np.isnan(x)).sum(0)
    return {
        "encoder": encoder.to_json(),
        "fill_values": (np.nansum(x, 0) / np.maximum(known, 1)).tolist(),
        "gap_columns": np.flatnonzero(known < len(x)).tolist(),
    }
