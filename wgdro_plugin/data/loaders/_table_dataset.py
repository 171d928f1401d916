"""A user's own table: columns of features, of image paths or of text."""

import shlex
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.backbones._inputs import Images, Inputs, Texts
from wgdro_plugin.data import _labels, _numbers
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._hold_out import domain_split, unseen_values
from wgdro_plugin.data._matrix import imputation_rules, imputed
from wgdro_plugin.data._options import is_image_folder, parse_bins
from wgdro_plugin.tables import (
    Table,
    TableEncoder,
    label_key,
    originals,
    warn_of_copied_labels,
    warn_of_copied_numbers,
    warn_of_shared_rows,
    warn_once,
)

_HELD_OUT_SHARE = 0.2


def load_table(config: Config) -> Dataset:
    if is_image_folder(config["data"]):
        raise InputError(
            f"{config['data']} is a folder. List its images in a table with their labels, and "
            "give that table with --image_column"
        )
    table = Table(config["data"], config)
    roles, lines = column_roles(table, config), table.cells.index
    y, classes, numbers = read_target(table, roles["target"][0], config.get("task"))
    attributes = read_attributes(table, roles["attribute"], config)
    attribute, values = attributes.codes, attributes.values
    given = _labels.split_names(table.labels(roles["split"][0])) if roles["split"] else None
    if given is not None and "train" not in given:
        raise InputError(f"the split column {roles['split'][0]!r} has no train rows. Mark some")
    preprocessing: dict[str, Any] = {
        f"{role}_column": roles[role][0] for role in ("image", "text") if roles[role]
    }
    if preprocessing:
        raw = _raw_inputs(table, preprocessing)
        inputs: Inputs = raw
        original = originals(raw.digests(), y)
    else:
        features = table.values(roles["features"])
        original = originals(features, y) if roles["features"] else np.arange(len(y))
        warn_of_copied_labels(features, {"the target": y, "the attribute": attribute}, warn_once)
        warn_of_copied_numbers(features, numbers, warn_once)
    if config.get("hold_out"):
        unseen = unseen_values(values, config)
        split = domain_split(given, y, attribute, unseen, config["seed"], original)
    else:
        split = _split(given, y, original, config["seed"])
    warn_of_shared_rows(original, split, lines, warn_once)
    if not preprocessing:
        encoder = TableEncoder.fit(features[split == "train"], len(features))
        x = encoder.transform(features)
        preprocessing = {"encoder": encoder.to_json(), **imputation_rules(x[split == "train"])}
        inputs = imputed(x, preprocessing)
    return Dataset(
        name=table.path.stem,
        inputs=inputs,
        y=y,
        attribute=attribute,
        split=split,
        classes=classes,
        attribute_values=values,
        crossing=attributes.crossing,
        partial=attributes.partial,
        labels_are_true=False,
        lines=lines.to_numpy(),
        preprocessing=preprocessing | {"reading": table.reading()},
    ).with_numbers(numbers)


def read_target(
    table: Table, name: str, task: str | None
) -> tuple[np.ndarray, list[str], np.ndarray | None]:
    """As `_labels.target_codes`."""
    return _labels.target_codes(*table.target(name, task))


def read_attributes(table: Table, names: list[str], config: Config) -> _labels.Attributes:
    edges, columns = {}, {}
    for name, cuts in map(parse_bins, config.get("bins") or ()):
        if (name := table.find(name, "--bins")) not in names:
            raise InputError(f"--bins names {name!r}, which is no attribute. Add it to --attribute")
        edges[name] = cuts
    for name in names:
        if name in edges:
            columns[name] = _numbers.binned(table.values([name])[name], edges[name])
        else:
            columns[name] = _labels.label_codes(table.labels(name))
    attributes = _labels.Attributes.of(columns, len(table.cells))
    for name, (_, values) in columns.items():
        cure = f"--bins {shlex.quote(name)}"
        _numbers.warn_of_many(name, values, f"{cure} (quartiles), or {cure}=30,50", warn_once)
    return attributes


def table_inputs(table: Table, preprocessing: dict[str, Any]) -> Inputs:
    """A trained model's inputs."""
    if "encoder" not in preprocessing:
        return _raw_inputs(table, preprocessing)
    return imputed(table.encoded(TableEncoder.from_json(preprocessing["encoder"])), preprocessing)


def _raw_inputs(table: Table, preprocessing: dict[str, Any]) -> Images | Texts:
    if "text_column" in preprocessing:
        column = table.typed(table.find(preprocessing["text_column"], "text"))
        return Texts(column.fillna("").astype(str).to_numpy())
    column = table.typed(table.find(preprocessing["image_column"], "image"))
    if column.isna().any():
        raise InputError(
            f"the image column {column.name!r} is blank at "
            f"{_labels.place(column, column.isna().to_numpy())}. Give a path, or remove the row"
        )
    return Images([str(table.path.parent / str(name).replace("\\", "/")) for name in column])


def column_roles(
    table: Table, config: Config, more: dict[str, list[str]] | None = None
) -> dict[str, list[str]]:
    if not config["target"]:
        columns = ", ".join(table.cells.columns[:40])
        raise InputError(f"a table needs --target COLUMN. Its columns are: {columns}")
    wanted = {"target": [config["target"]], "attribute": config["attribute"] or []}
    for role in ("split", "image", "text"):
        wanted[role] = [name] if (name := config.get(f"{role}_column")) else []
    roles = table.roles(wanted | (more or {}) | {"drop": config.get("drop") or []})
    if not roles["split"]:
        roles["split"] = [name for name in roles["features"] if label_key(name) == "split"][:1]
        roles["features"] = [name for name in roles["features"] if name not in roles["split"]]
    return roles


def _split(given: np.ndarray | None, y: np.ndarray, original: np.ndarray, seed: int) -> np.ndarray:
    """Test rows are drawn if there is no split column, and validation rows if it has none."""
    rng = np.random.default_rng([seed, 2])
    if given is None:
        split = np.where(_labels.held_out_rows(y, _HELD_OUT_SHARE, rng, original), "test", "train")
    else:
        split = given.copy()
    if "val" not in split:
        train = np.flatnonzero(split == "train")
        split[train[_labels.held_out_rows(y[train], _HELD_OUT_SHARE, rng, original[train])]] = "val"
    return split
