"""From a table of predictions to a group report."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._inputs import Inputs
from wgdro_plugin.data import _labels
from wgdro_plugin.data._matrix import imputation_rules, imputed
from wgdro_plugin.data._observed import GroupSpace, Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.loaders import _table_dataset
from wgdro_plugin.data.loaders._answers import AnswerSheet
from wgdro_plugin.data.loaders._row_checks import RowChecks
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.reports import _outputs
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._measures import Outputs
from wgdro_plugin.reports._report import GroupReport, report_on
from wgdro_plugin.tables import (
    Table,
    TableEncoder,
    label_key,
    warn_of_copied_labels,
    warn_once,
    without_identifiers,
)
from wgdro_plugin.tasks import Regression


@dataclass(frozen=True)
class _Options:
    data: str
    prediction: str
    test_groups: str
    score: Sequence[str] = ()
    positive: str | None = None
    split: str | None = None
    task: str | None = None
    labels: str | None = None
    noise_model: str | None = None
    noise_rate: float | None = None
    n_components: int | None = None


def evaluate_table(config: Config) -> GroupReport:
    options = typed(_Options, config)
    table = Table(options.data, config)
    more = {"prediction": [options.prediction], "score": list(options.score)}
    roles = _table_dataset.column_roles(table, config, more)
    scored, sheet = _in_split(table, roles["split"], options.split), None
    if options.labels:  # the answers may lie outside the split, so all rows are read
        sheet = AnswerSheet.read(options.labels)
    else:
        table.cells, scored = table.cells[scored], scored[scored]
    target, prediction = roles["target"][0], roles["prediction"][0]
    task = options.task or _outputs.likely_task(
        *(table.numbers_or_labels(name) for name in (target, prediction))
    )
    y, classes, numbers = _table_dataset.read_target(table, target, task)
    attributes, answers = _table_dataset.read_attributes(table, roles["attribute"], config), None
    if sheet is not None:
        sheet.check_against(RowChecks(len(y), table))
        codes, values, answers = sheet.merged(attributes.codes, attributes.values)
        attributes = replace(attributes, codes=codes, values=values)
    part = copy(table)
    part.cells = table.cells[scored]
    outputs = _read_outputs(part, roles, y[scored], classes if numbers is None else None, options)
    values, regression = attributes.values, None if numbers is None else Regression.of(numbers)
    space = GroupSpace(len(classes), len(values) or 1, numbers is None, tuple(values), regression)
    crossing = attributes.crossing and attributes.crossing.over(values)
    observed = Observed.of(y, attributes.codes, replace(space, crossing=crossing))
    observed = replace(observed, numbers=numbers, partial=attributes.partial, answers=answers)
    inputs = (
        _inputs(table, roles, observed) if options.test_groups == "denoised" and values else None
    )
    if inputs is None:
        if options.noise_rate or options.noise_model == "instance":
            raise InputError("denoising needs an attribute and feature columns. Add them")
        return report_on(observed.take(scored), outputs, classes, values)
    split = Split(inputs, observed, backbone_for(inputs, config), None, options.n_components)
    if scored.all():
        return report_on(observed, outputs, classes, values, Belief.estimated(split, config))
    estimate, denoiser = denoise(split, None, config)
    held_out = split.held_out(split.features[scored], observed.take(scored))
    belief = Belief.of_held_out(denoiser, held_out, estimate)
    return report_on(held_out.observed, outputs, classes, values, (estimate, belief))


def _in_split(table: Table, columns: list[str], wanted: str | None) -> np.ndarray:
    """A mask of the rows that are scored."""
    every = np.ones(len(table.cells), bool)
    if not columns:
        if wanted not in (None, "all"):
            raise InputError("--split needs a column named split. Or name it with --split_column")
        return every
    split = _labels.split_names(table.labels(columns[0]))
    if wanted == "all" or (wanted is None and "train" not in split):
        return every
    if wanted is None:  # training rows would flatter the model
        wanted = "test" if "test" in split else "val"
        if wanted not in split:
            raise InputError(
                f"the split column {columns[0]!r} marks every row as train, and those flatter a "
                "model. Score other rows, or add --split train"
            )
        logging.getLogger(__name__).warning(
            f"Only the {wanted} rows of the column {columns[0]!r} are scored. --split names others."
        )
    if wanted not in split:
        raise InputError(f"the split column {columns[0]!r} has no {wanted} rows. Choose another")
    return split == wanted


def _read_outputs(
    table: Table,
    roles: dict[str, list[str]],
    y: np.ndarray,
    classes: list[str] | None,
    options: _Options,
) -> Outputs:
    """It takes the other results of `wgdro predict` out of the features."""
    name = roles["prediction"][0]
    if classes is None:
        if roles["score"] or options.positive:
            raise InputError("--score and --positive apply only to classes. Leave them out")
        return _outputs.numeric_outputs(table.values([name])[name])
    by_key = {label_key(column): column for column in roles["features"]}
    usual = [by_key.get(label_key(f"probability_{label}"), "") for label in classes]
    results = set(usual)
    for key, column in by_key.items():  # the model may know classes that these rows lack
        if key.startswith("probability_") and (score := "score_" + key.partition("_")[2]) in by_key:
            results |= {column, by_key[score]}
    roles["features"] = [column for column in roles["features"] if column not in results]
    columns = roles["score"] or (usual if all(usual) else [])
    scores = table.values(columns) if columns else None
    predictions = table.labels(name)
    return _outputs.class_outputs(predictions, y, classes, scores, options.positive, warn_once)


def _inputs(table: Table, roles: dict[str, list[str]], observed: Observed) -> Inputs | None:
    raw: dict[str, Any] = {f"{r}_column": roles[r][0] for r in ("image", "text") if roles[r]}
    if raw:
        return _table_dataset.table_inputs(table, raw)
    # `wgdro predict` numbers its rows in these two columns.
    numbering = ["row", "line"] if {"row", "line"} <= {*roles["features"]} else []
    names = [name for name in roles["features"] if name not in numbering]
    features: pd.DataFrame = without_identifiers(table.values(names), warn_once)
    if not features.shape[1]:
        return None
    warn_of_copied_labels(features, {"the attribute": observed.attribute}, warn_once)
    x: np.ndarray = TableEncoder.fit(features).transform(features)
    return imputed(x, imputation_rules(x))
