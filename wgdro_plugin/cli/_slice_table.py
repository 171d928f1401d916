"""A table of predictions, as the search for slices reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._base import Backbone
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._labels import held_out_rows
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data._units import originals, units_of
from wgdro_plugin.data.loaders._columns import Columns, raw_inputs
from wgdro_plugin.data.loaders._image_folder import open_table
from wgdro_plugin.discovery._slice_features import SliceFeatures
from wgdro_plugin.discovery._slices import Failures, Finding, search_slices
from wgdro_plugin.reports import _outputs
from wgdro_plugin.tables import Table, label_key, warn_once

_RESERVED_SHARE = 0.25


@dataclass(frozen=True)
class _Options:
    data: str
    prediction: str
    seed: int
    baseline: str | None = None
    score: Sequence[str] = ()
    split: str | None = None
    task: str | None = None
    backbone: str | None = None


@dataclass(frozen=True)
class SliceTable:
    columns: Columns
    dataset: Dataset  # the labels of every row
    inputs: pd.DataFrame | Images | Texts
    backbone: Backbone | None
    failures: Failures
    reserved: np.ndarray  # a mask of the rows that are kept for comparing a retrained model
    seed: int

    @classmethod
    def read(cls, config: Config) -> "SliceTable | None":
        """None for a table without features."""
        options = typed(_Options, config)
        table, baseline = (
            open_table(typed(DataOptions, config)),
            [options.baseline] if options.baseline else [],
        )
        more = {"prediction": [options.prediction], "score": [*options.score], "baseline": baseline}
        columns = _without_results(Columns.of(table, typed(DataOptions, config), **more))
        if not (columns.raw_input or columns.roles["features"]):
            return None
        names = columns.roles["target"][0], columns.roles["prediction"][0]
        split = columns.given_split()
        is_scored = _scored(split, options.split, len(table.cells))
        task = options.task or _outputs.likely_task(
            *(table.numbers_or_labels(name)[is_scored] for name in names)
        )
        dataset, rows = columns.labels(task), np.flatnonzero(is_scored)
        inputs, backbone = _inputs(columns, dataset), None
        if isinstance(inputs, Images) or (isinstance(inputs, Texts) and options.backbone):
            backbone = backbone_for(inputs, config, rows)
        contents = inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows].digests()
        y = dataset.y[rows] if dataset.numbers is None else 0 * rows
        subjects = None if dataset.subjects is None else dataset.subjects[rows]
        units = units_of(originals(contents, y), subjects)
        reserved = _reserved(dataset.split, rows, y, units, options.seed)
        used, loss = ~reserved[rows], _losses(table, names[1], dataset, rows)
        classes = dataset.classes if dataset.numbers is None else None
        failures = Failures(rows[used], y[used], loss[used], units[used], classes, names[0])
        return cls(columns, dataset, inputs, backbone, failures, reserved, options.seed)

    def findings(self) -> list[Finding]:
        inputs, backbone = self.inputs, self.backbone
        if isinstance(inputs, pd.DataFrame):
            return search_slices(self.failures, SliceFeatures.of_table(inputs), self.seed)
        embed = None if backbone is None else lambda rows: backbone.embed(inputs[rows])
        if isinstance(inputs, Texts):
            features = SliceFeatures.of_texts(inputs.items.tolist(), embed)
        else:
            names = [Path(path).name for path in inputs.items]
            features = SliceFeatures(matrix=embed, row_names=names)
        return search_slices(self.failures, features, self.seed)


def _without_results(columns: Columns) -> Columns:
    """What `wgdro predict` writes beside its predictions is no feature."""
    by_key = {label_key(name): name for name in columns.roles["features"]}
    results = {key for key in by_key if key.startswith("probability_")}
    results |= {key.replace("probability_", "score_", 1) for key in results}
    if "row" in by_key and (results or "line" in by_key):
        results |= {"row", "line"}
    features = [name for name in columns.roles["features"] if label_key(name) not in results]
    return replace(columns, roles=columns.roles | {"features": features})


def _scored(split: np.ndarray | None, wanted: str | None, n_rows: int) -> np.ndarray:
    """As in the report, which has refused any other choice."""
    if split is None or wanted == "all" or (wanted is None and "train" not in split):
        return np.ones(n_rows, bool)
    return split == (wanted or ("test" if "test" in split else "val"))


def _inputs(columns: Columns, dataset: Dataset) -> pd.DataFrame | Images | Texts:
    if columns.raw_input:
        return raw_inputs(columns.table, columns.raw_input)
    features = columns.feature_rule.for_groups(columns.features(), dataset.targets, warn_once)
    if not features.shape[1]:
        raise InputError("no column is a feature. Add some, or --image_column or --text_column")
    return features


def _losses(table: Table, name: str, dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    if dataset.numbers is not None:
        outputs = _outputs.read(
            table.values([name])[name].iloc[rows], rows, None, None, None, warn_once
        )
        return np.abs(outputs.predictions - dataset.numbers[rows])
    y, given = dataset.y[rows], table.labels(name).iloc[rows]
    outputs = _outputs.read(given, y, dataset.classes, None, None, warn_once)
    return (outputs.predictions != y).astype(float)


def _reserved(
    split: np.ndarray, rows: np.ndarray, y: np.ndarray, units: np.ndarray, seed: int
) -> np.ndarray:
    """The test rows if none of them is among the scored `rows`, and else a share of those."""
    if "test" in split and "test" not in split[rows]:
        return split == "test"
    is_drawn = held_out_rows(y, _RESERVED_SHARE, np.random.default_rng([seed, 7]), units)
    if (is_new := split[rows] != "train").any() and "train" in split:
        is_drawn &= is_new
    return np.isin(np.arange(len(split)), rows[is_drawn])
