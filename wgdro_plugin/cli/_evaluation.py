"""From a table of predictions to a group report."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._inputs import Inputs
from wgdro_plugin.data._matrix import encode, imputed
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.loaders._answers import AnswerSheet
from wgdro_plugin.data.loaders._columns import Columns, raw_inputs
from wgdro_plugin.data.loaders._row_checks import RowChecks
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.reports import _outputs
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._measures import Outputs
from wgdro_plugin.reports._report import GroupReport, report_on
from wgdro_plugin.tables import (
    Table,
    label_key,
    warn_of_copied_labels,
    warn_once,
)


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
    columns = Columns.of(table, typed(DataOptions, config), **more)
    roles, scored, sheet = columns.roles, _in_split(columns, options.split), None
    if options.labels:  # the answers may lie outside the split, so all rows are read
        sheet = AnswerSheet.read(options.labels)
    else:
        table.cells, scored = table.cells[scored], scored[scored]
    target, prediction = roles["target"][0], roles["prediction"][0]
    task = options.task or _outputs.likely_task(
        *(table.numbers_or_labels(name) for name in (target, prediction))
    )
    dataset = columns.labels(task)
    if sheet is not None:
        sheet.check_against(RowChecks(len(scored), table))
        dataset = sheet.added_to(dataset)
    classes, values = dataset.classes, dataset.attribute_values
    part = copy(table)
    part.cells = table.cells[scored]
    known = classes if dataset.numbers is None else None
    outputs = _read_outputs(part, roles, dataset.y[scored], known, options)
    observed = dataset.given(np.arange(len(scored)))
    inputs = _inputs(columns, observed) if options.test_groups == "denoised" and values else None
    if inputs is None:
        if options.noise_rate or options.noise_model == "instance":
            raise InputError("denoising needs an attribute and feature columns. Add them")
        return report_on(observed.take(scored), outputs, classes, values)
    split = Split(inputs, observed, backbone_for(inputs, config), None, options.n_components)
    denoised = denoise(split, None, config)
    found = denoised.estimate, Belief.of(denoised).take(scored)
    return report_on(observed.take(scored), outputs, classes, values, found)


def _in_split(columns: Columns, wanted: str | None) -> np.ndarray:
    """A mask of the rows that are scored."""
    every = np.ones(len(columns.table.cells), bool)
    if (split := columns.given_split()) is None:
        if wanted not in (None, "all"):
            raise InputError("--split needs a column named split. Or name it with --split_column")
        return every
    name = columns.roles["split"][0]
    if wanted == "all" or (wanted is None and "train" not in split):
        return every
    if wanted is None:  # training rows would flatter the model
        wanted = "test" if "test" in split else "val"
        if wanted not in split:
            raise InputError(
                f"the split column {name!r} marks every row as train, and those flatter a "
                "model. Score other rows, or add --split train"
            )
        logging.getLogger(__name__).warning(
            f"Only the {wanted} rows of the column {name!r} are scored. --split names others."
        )
    if wanted not in split:
        raise InputError(f"the split column {name!r} has no {wanted} rows. Choose another")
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


def _inputs(columns: Columns, observed: Observed) -> Inputs | None:
    if columns.raw_input:
        return raw_inputs(columns.table, columns.raw_input)
    features = columns.features()
    if {"row", "line"} <= {*features}:  # `wgdro predict` numbers its rows in these two
        features = features.drop(columns=["row", "line"])
    features = columns.feature_rule.for_groups(features, observed.targets, warn_once)
    if not features.shape[1]:  # votes, a proxy and checked rows say something without any
        return np.zeros((len(observed), 1)) if observed.sources.is_rich else None
    warn_of_copied_labels(features, {"the attribute": observed.attribute}, warn_once)
    return imputed(*encode(features))
