"""A user's own table: columns of features, of image paths or of text."""

from dataclasses import replace
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._inputs import Inputs
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._matrix import encode, imputed
from wgdro_plugin.data._splitting import domain_split, random_split, unseen_values, without_copies
from wgdro_plugin.data._units import originals, units_of
from wgdro_plugin.data.loaders._answers import split_around_answers
from wgdro_plugin.data.loaders._columns import Columns, raw_inputs
from wgdro_plugin.tables import (
    Table,
    TableEncoder,
    check_no_subject_divided,
    warn_of_copied_labels,
    warn_once,
)


def load_table(columns: Columns) -> Dataset:
    table, dataset = columns.table, columns.labels(columns.options.task)
    if "train" not in dataset.split:
        name = columns.roles["split"][0]
        raise InputError(f"the split column {name!r} has no train rows. Mark some")
    inputs: Inputs
    if preprocessing := columns.raw_input:
        inputs = raw_inputs(table, preprocessing)
        split = _split(columns, dataset, originals(inputs.digests(), dataset.y))
        if dataset.subjects is None:
            check_no_subject_divided(table, columns.roles["features"], split)
    else:
        features = columns.feature_rule.for_model(columns.features(), dataset.targets)
        labels = {"the target": dataset.y, "the attribute": dataset.attribute}
        warn_of_copied_labels(features, labels, warn_once)
        split = _split(columns, dataset, originals(features, dataset.y))
        x, preprocessing = encode(features, split == "train")
        inputs = imputed(x, preprocessing)
    preprocessing["reading"] = table.reading()
    return replace(dataset, inputs=inputs, split=split, preprocessing=preprocessing)


def table_inputs(table: Table, preprocessing: dict[str, Any]) -> Inputs:
    """A trained model's inputs."""
    if "encoder" not in preprocessing:
        return raw_inputs(table, preprocessing)
    return imputed(table.encoded(TableEncoder.from_json(preprocessing["encoder"])), preprocessing)


def _split(columns: Columns, dataset: Dataset, original: np.ndarray) -> np.ndarray:
    options, units = columns.options, units_of(original, dataset.subjects)
    if options.hold_out:
        unseen = unseen_values(dataset.attribute_values, options.hold_out)
        split = domain_split(dataset, units, unseen, options.seed)
    elif options.labels and not columns.roles["split"]:
        split = split_around_answers(dataset.y, units, options.seed, options.labels)
    else:
        given = dataset.split if columns.roles["split"] else None
        split = random_split(given, dataset.y, units, options.seed)
    return without_copies(split, original, columns.table.cells.index)
