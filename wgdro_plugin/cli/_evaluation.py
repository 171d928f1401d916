"""From a table of predictions to a group report."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._inputs import Inputs
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._evidence import MODEL
from wgdro_plugin.data._matrix import encode, imputed
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.loaders._answers import CHANCE, AnswerSheet
from wgdro_plugin.data.loaders._columns import Columns, raw_inputs
from wgdro_plugin.data.loaders._image_folder import open_table
from wgdro_plugin.data.loaders._row_checks import RowChecks
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.labelling._questions import Questions
from wgdro_plugin.labelling._row_views import RAW_ROWS, RowViews
from wgdro_plugin.reports import _outputs
from wgdro_plugin.reports._checked import Scored
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._grouping import Grouping, check_rate_is_open
from wgdro_plugin.reports._measures import Outputs
from wgdro_plugin.reports._report import GroupReport, report_on
from wgdro_plugin.reports._sampling import Design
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
    seed: int
    baseline: str | None = None
    check: int | None = None
    score: Sequence[str] = ()
    positive: str | None = None
    split: str | None = None
    task: str | None = None
    labels: str | None = None
    noise_model: str | None = None
    noise_rate: float | None = None
    n_components: int | None = None


def evaluate_table(config: Config, folder: Path) -> tuple[GroupReport, str]:
    """Any rows to check are written to `folder`, and the text says what to do with them."""
    options = typed(_Options, config)
    table = open_table(typed(DataOptions, config))
    more = {"prediction": [options.prediction], "score": list(options.score)}
    more["baseline"] = [options.baseline] if options.baseline else []
    columns = Columns.of(table, typed(DataOptions, config), **more)
    roles, scored = columns.roles, _in_split(columns, options.split)
    sheet = AnswerSheet.read(options.labels) if options.labels else None
    if not (sheet or options.check or roles["checked"]):  # these concern rows of any split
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
    if options.check:
        items = raw_inputs(table, columns.raw_input) if columns.raw_input else None
        shown = roles | {"features": [*roles["subject"], *roles["features"]]}
        views = RowViews.of_table(dataset, RowChecks(len(scored), table), shown, items)
        questions = Questions(views, folder, options.labels)
        questions.kept()  # any refusal comes before the slow part
    if options.test_groups == "given":
        grouping = Grouping.given(observed.take(scored), outputs.predictions)
    else:
        fit = _fit_labels(columns, observed, options, config) if values else None
        others = _other_splits(columns, dataset, scored, fit and fit[1].guess)
        denoised = fit and (fit[0], fit[1].take(scored))
        grouping = Grouping.of(
            observed.take(scored), outputs.predictions, denoised, others, trusts_labels=not values
        )
    report = report_on(grouping, outputs, classes, values)
    if not options.check:
        return report, ""
    return report, _ask(questions, grouping, np.flatnonzero(scored), options.check, options.seed)


def _fit_labels(
    columns: Columns, observed: Observed, options: _Options, config: Config
) -> tuple[GroupEstimate, Belief] | None:
    check_rate_is_open(observed, options.noise_rate)
    if (inputs := _inputs(columns, observed)) is None:
        if options.noise_rate or options.noise_model == "instance":
            raise InputError("denoising needs an attribute and feature columns. Add them")
        return None
    if evidence := observed.evidence:  # the report then weighs the sample's rate by its cells
        observed = replace(observed, evidence=replace(evidence, sampled=evidence.is_checked))
    split = Split(inputs, observed, backbone_for(inputs, config), None, options.n_components)
    denoised = denoise(split, None, config)
    return denoised.estimate, Belief.of(denoised)


def _other_splits(
    columns: Columns, dataset: Dataset, scored: np.ndarray, guess: np.ndarray | None
) -> list[Scored]:
    """Those with checked rows, and a prediction for every row."""
    split, name = columns.given_split(), columns.roles["prediction"][0]
    if split is None or not (is_lent := dataset.sources.is_checked & ~scored).any():
        return []
    cells = columns.table.labels(name)
    if dataset.numbers is None:
        predictions = np.where(cells.isna(), np.nan, _outputs.codes_of(cells, dataset.classes))
    else:
        predictions = pd.to_numeric(columns.table.numbers_or_labels(name), errors="coerce")
        predictions = np.array(predictions, float)
    parts = (np.flatnonzero(split == other) for other in np.unique(split[is_lent]))
    return [
        Scored(dataset.given(rows), predictions[rows], None if guess is None else guess[rows])
        for rows in parts
        if np.isfinite(predictions[rows]).all()
    ]


def _ask(questions: Questions, grouping: Grouping, rows: np.ndarray, n: int, seed: int) -> str:
    """`rows` are the scored ones' positions in the table."""
    design = Design.of(grouping.scored, grouping.tally.posterior)
    if not len(drawn := design.draw(n, np.random.default_rng(seed))):
        return "Every scored row is checked already."
    earlier = np.flatnonzero(~np.isnan(grouping.scored.observed.sources.chances))
    asked = np.append(earlier, drawn)
    questions.write(rows[asked], {CHANCE: [f"{c:.4g}" for c in design.chances(drawn)[asked]]})
    return (
        f"Chose {len(drawn):,} rows to check. Answer them in {questions.page_file}, or fill in the "
        f"column 'answer' of {questions.sheet_file}.\nThen run this command with --labels and "
        f"that file in place of --check.\n{RAW_ROWS}"
    )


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
    def read(name: str, scores: pd.DataFrame | None = None, positive: str | None = None) -> Outputs:
        cells = table.values([name])[name] if classes is None else table.labels(name)
        return _outputs.read(cells, y, classes, scores, positive, warn_once)

    if classes is None and (roles["score"] or options.positive):
        raise InputError("--score and --positive apply only to classes. Leave them out")
    scores = None if classes is None else _scores(table, roles, classes)
    outputs = read(roles["prediction"][0], scores, options.positive)
    for name in roles["baseline"]:
        outputs = replace(outputs, baseline=read(name).predictions, baseline_name=repr(name))
    return outputs


def _scores(table: Table, roles: dict[str, list[str]], classes: list[str]) -> pd.DataFrame | None:
    """It takes the other results of `wgdro predict` out of the features."""
    by_key = {label_key(column): column for column in roles["features"]}
    usual = [by_key.get(label_key(f"probability_{label}"), "") for label in classes]
    results = set(usual)
    for key, column in by_key.items():  # the model may know classes that these rows lack
        if key.startswith("probability_") and (score := "score_" + key.partition("_")[2]) in by_key:
            results |= {column, by_key[score]}
    roles["features"] = [column for column in roles["features"] if column not in results]
    columns = roles["score"] or (usual if all(usual) else [])
    return table.values(columns) if columns else None


def _inputs(columns: Columns, observed: Observed) -> Inputs | None:
    if columns.raw_input:
        return raw_inputs(columns.table, columns.raw_input)
    features = columns.features()
    if {"row", "line"} <= {*features}:  # `wgdro predict` numbers its rows in these two
        features = features.drop(columns=["row", "line"])
    features = columns.feature_rule.for_groups(features, observed.targets, warn_once)
    if not features.shape[1]:  # votes and a proxy say something without any
        has_more = observed.sources.votes.keys() - {MODEL} or observed.sources.proxy is not None
        return np.zeros((len(observed), 1)) if has_more else None
    warn_of_copied_labels(features, {"the attribute": observed.attribute}, warn_once)
    return imputed(*encode(features))
