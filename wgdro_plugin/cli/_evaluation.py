"""From a table of predictions to a group report."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._backbone import backbone_for
from wgdro_plugin.backbones._inputs import Inputs
from wgdro_plugin.cli._evaluated_table import EvaluatedTable
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._evidence import MODEL
from wgdro_plugin.data._matrix import encode, imputed
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.data.loaders._answers import CHANCE, AnswerSheet
from wgdro_plugin.data.loaders._columns import Columns, raw_inputs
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
from wgdro_plugin.tables import label_key, warn_of_copied_labels, warn_once


def evaluate(table: EvaluatedTable, folder: Path) -> tuple[GroupReport, str]:
    """Any rows to check are written to `folder`, and the text says what to do with them."""
    options, roles = table.options, table.columns.roles
    if table.split and not options.split:  # training rows would flatter the model
        warn_once(
            f"Only the {table.split} rows of the column {roles['split'][0]!r} are scored. "
            "--split names others."
        )
    sheet = AnswerSheet.read(options.labels) if options.labels else None
    columns, scored = table.columns, table.is_scored
    if not (sheet or options.check or roles["checked"]):  # these concern rows of any split
        columns, scored = table.scored, scored[scored]
    dataset, checks = columns.labels(table.task), RowChecks(len(scored), columns.table)
    if sheet is not None:
        sheet.check_against(checks)
        dataset = sheet.added_to(dataset)
    outputs, values = _read_outputs(table, dataset, scored), dataset.attribute_values
    observed = dataset.given(np.arange(len(scored)))
    if options.check:
        items = raw_inputs(columns.table, columns.raw_input) if columns.raw_input else None
        shown = roles | {"features": [*roles["subject"], *roles["features"]]}
        views = RowViews.of_table(dataset, checks, shown, items)
        questions = Questions(views, folder, options.labels)
        questions.kept()  # any refusal comes before the slow part
    if options.test_groups == "given":
        grouping = Grouping.given(observed.take(scored), outputs.predictions)
    else:
        fit = _fit_labels(table, columns, observed) if values else None
        others = _other_splits(columns, dataset, scored, fit and fit[1].guess)
        denoised = fit and (fit[0], fit[1].take(scored))
        grouping = Grouping.of(
            observed.take(scored), outputs.predictions, denoised, others, trusts_labels=not values
        )
    report = report_on(grouping, outputs, dataset.classes, values)
    if not options.check:
        return report, ""
    return report, _ask(questions, grouping, np.flatnonzero(scored), options.check, options.seed)


def _read_outputs(table: EvaluatedTable, dataset: Dataset, scored: np.ndarray) -> Outputs:
    roles, positive = table.columns.roles, table.options.positive
    classes = dataset.classes if dataset.numbers is None else None
    if classes is None and (roles["score"] or positive):
        raise InputError("--score and --positive apply only to classes. Leave them out")
    by_key = {label_key(column): column for column in roles["results"]}
    usual = [by_key.get(label_key(f"probability_{label}"), "") for label in classes or ()]
    names = roles["score"] or (usual if all(usual) else [])
    scores = table.scored.table.values(names) if names else None
    baseline = table.predictions("baseline") if roles["baseline"] else None
    outputs = _outputs.read(
        table.predictions(), dataset.y[scored], classes, warn_once, scores, positive, baseline
    )
    return outputs if baseline is None else replace(outputs, baseline_name=repr(baseline.name))


def _fit_labels(
    table: EvaluatedTable, columns: Columns, observed: Observed
) -> tuple[GroupEstimate, Belief] | None:
    options, config = table.options, table.config
    check_rate_is_open(observed, options.noise_rate)
    if (inputs := _inputs(columns, observed)) is None:
        if options.noise_rate or options.noise_model == "instance":
            raise InputError("denoising needs an attribute and feature columns. Add them")
        return None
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


def _inputs(columns: Columns, observed: Observed) -> Inputs | None:
    if columns.raw_input:
        return raw_inputs(columns.table, columns.raw_input)
    features = columns.feature_rule.for_groups(columns.features(), observed.targets, warn_once)
    if not features.shape[1]:  # votes and a proxy say something without any
        has_more = observed.sources.votes.keys() - {MODEL} or observed.sources.proxy is not None
        return np.zeros((len(observed), 1)) if has_more else None
    warn_of_copied_labels(features, {"the attribute": observed.attribute}, warn_once)
    return imputed(*encode(features))
