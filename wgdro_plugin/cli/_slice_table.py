"""A table of predictions, as the search for slices reads it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._base import Backbone
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.cli._evaluated_table import EvaluatedTable
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._labels import held_out_rows
from wgdro_plugin.data._units import originals, units_of
from wgdro_plugin.data.loaders._columns import Columns, raw_inputs
from wgdro_plugin.discovery._slice_features import SliceFeatures
from wgdro_plugin.discovery._slices import Failures, Finding, search_slices
from wgdro_plugin.reports import _outputs
from wgdro_plugin.tables import warn_once

_RESERVED_SHARE = 0.25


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
    def of(cls, table: EvaluatedTable) -> "SliceTable | None":
        """None for a table without features."""
        columns, options = table.columns, table.options
        if not (columns.raw_input or columns.roles["features"]):
            return None
        dataset, rows = columns.labels(table.task), np.flatnonzero(table.is_scored)
        inputs, backbone = _inputs(columns, dataset), None
        if isinstance(inputs, Images) or (isinstance(inputs, Texts) and options.backbone):
            backbone = backbone_for(inputs, table.config, rows)
        contents = inputs.iloc[rows] if isinstance(inputs, pd.DataFrame) else inputs[rows].digests()
        y = dataset.y[rows] if dataset.numbers is None else 0 * rows
        subjects = None if dataset.subjects is None else dataset.subjects[rows]
        units = units_of(originals(contents, y), subjects)
        reserved = _reserved(dataset.split, rows, y, units, options.seed)
        classes = dataset.classes if dataset.numbers is None else None
        loss = _outputs.losses(table.predictions(), dataset.targets[rows], classes, warn_once)
        used, (target,) = ~reserved[rows], columns.roles["target"]
        failures = Failures(rows[used], y[used], loss[used], units[used], classes, target)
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


def _inputs(columns: Columns, dataset: Dataset) -> pd.DataFrame | Images | Texts:
    if columns.raw_input:
        return raw_inputs(columns.table, columns.raw_input)
    features = columns.feature_rule.for_groups(columns.features(), dataset.targets, warn_once)
    if not features.shape[1]:
        raise InputError("no column is a feature. Add some, or --image_column or --text_column")
    return features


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
