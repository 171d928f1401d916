"""A report on any model's predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._arguments import check_no_totals, warn_caller, warn_of_indexes
from wgdro_plugin.data._options import TASK
from wgdro_plugin.estimator._arguments import (
    Array,
    Names,
    Seed,
    TrainingData,
    checked_target,
    estimator_config,
    given_settings,
    labels_of,
    named,
    with_column_names,
)
from wgdro_plugin.estimator._evidence import evidence_columns
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.reports import _outputs
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._grouping import Grouping, check_rate_is_open
from wgdro_plugin.reports._report import GroupReport, report_on


def group_report(
    y: Array,
    y_pred: Array,
    attributes: Array = None,
    X: Array = None,
    *,
    baseline: Array = None,
    votes: Array = None,
    proxy: Array = None,
    checked: Array = None,
    known: Array = None,
    subjects: Array = None,
    as_feature: Names = None,
    y_score: Array = None,
    pos_label: Any = None,
    task: str | None = None,
    noise_model: str = "auto",
    noise_rate: float | None = None,
    n_components: int | None = None,
    random_state: Seed = 0,
) -> GroupReport:
    """How any model treats each group, with 95% intervals.

    Parameters
    ----------
    y, y_pred
        The true and the predicted classes or numbers, of rows that the model has not seen. A
        prediction matches its class in any case and spacing, and one that is no class is wrong.
        Another coding, such as 0 and 1 for the classes 1 and 2, is refused.
    attributes
        Labels that may be wrong or missing, as in `WeightedGroupDROClassifier.fit`.
    X
        Features that show the attribute. Without them, or votes, a proxy or checked rows, the
        labels are taken as true.
    baseline
        Another model's predictions for the same rows, for `against_baseline`.
    checked
        The true attribute of a random sample or of the report's `rows_to_check`, None elsewhere.
    y_score
        For the AUC and calibration: one class's score of two, or a column for each class. A
        frame's columns are matched to the classes by name, and others are in sorted order. A single
        score is that of the class that it names, or of `pos_label`, or else of the class that is
        predicted where it is high. Scores that run against the predictions are refused.
    pos_label
        The positive class of two. By default the last in sorted order.
    task
        "classification" or "regression". By default it is read from `y` and `y_pred`.
    votes, proxy, known, subjects, as_feature
        As in `WeightedGroupDROClassifier.fit`.
    noise_model, noise_rate, n_components, random_state
        As in `estimate_groups`.

    Examples
    --------
    >>> from wgdro_plugin import group_report
    >>> y, site = [0, 1] * 100, ["north"] * 100 + ["south"] * 100
    >>> y_pred = y[:150] + [0] * 50  # it misses half of the south's cases
    >>> report = group_report(y, y_pred, attributes=site)
    >>> report.by_group["accuracy"].tolist()
    [1.0, 1.0, 1.0, 0.5]
    """
    arrays = {"y_score": y_score, "baseline": baseline, "subjects": subjects}
    warn_of_indexes(y=y, y_pred=y_pred, attributes=attributes, X=X, **arrays)
    scores = None if y_score is None else _named_scores(y_score)
    theirs = None if baseline is None else _column(baseline, "baseline")
    predictions, is_numeric = checked_predictions(y, y_pred, task, y_score=scores, baseline=theirs)
    if is_numeric and (scores is not None or pos_label is not None):
        raise InputError("y_score and pos_label apply only to classes. Leave them out")
    given = given_settings(
        noise_model, random_state, noise_rate=noise_rate, n_components=n_components
    )
    denoised, evidence = None, evidence_columns(y, votes, proxy, checked, known)
    if X is None and (evidence.votes or evidence.proxy):
        X = np.zeros((len(predictions), 1))  # they say something without any feature
    has_labels = attributes is not None or bool(evidence)
    if X is None or not has_labels:
        if idle := given.keys() - {"seed"} | ({"as_feature"} if as_feature else set()):
            raise InputError(f"{min(idle)} applies only with X and attributes. Pass them too")
        truth = checked_target(y, is_numeric)
        check_no_totals(predictions.to_frame(), truth)
        label_encoding, observed = labels_of(
            truth, attributes, None, evidence, subjects, is_numeric
        )
    else:
        rows = TrainingData.of(
            X,
            y,
            attributes,
            evidence=evidence,
            subjects=subjects,
            as_feature=as_feature,
            n_components=n_components,
            is_numeric=is_numeric,
        )
        label_encoding, observed = rows.label_encoding, rows.split.observed
        check_rate_is_open(observed, noise_rate)
        found = denoise(rows.split, None, estimator_config("em", given))
        denoised = found.estimate, Belief.of(found)
    observed = with_column_names(observed, y, checked if attributes is None else attributes)
    classes = label_encoding.classes.tolist()
    choices = None if is_numeric else classes
    outputs = _outputs.read(
        predictions, observed.y, choices, warn_caller, scores, pos_label, theirs
    )
    grouping = Grouping.of(observed, outputs.predictions, denoised)
    if grouping.estimate is not None:
        grouping = replace(grouping, estimate=named(grouping.estimate, label_encoding))
    return report_on(grouping, outputs, classes, label_encoding.values if has_labels else [])


def checked_predictions(
    y: Array, y_pred: Array, task: str | None, **others: Array
) -> tuple[pd.Series, bool]:
    """`y_pred` as a column, and whether it is numeric. The `others` must have as many rows."""
    target, predictions = _column(y, "y"), _column(y_pred, "y_pred")
    for name, other in {"y_pred": predictions, **others}.items():
        if other is not None and (n_rows := other.shape[0]) != len(target):
            raise InputError(f"{name} has {n_rows:,} rows, and y {len(target):,}. Match them")
    task = TASK.parse(task) if task else _outputs.likely_task(target, predictions)
    return predictions, task == "regression"


def _named_scores(y_score: Array) -> pd.DataFrame:
    """Columns without a name get one that names no class."""
    scores = pd.DataFrame(np.asarray(y_score))
    names = getattr(y_score, "columns", [getattr(y_score, "name", None)])
    is_named = not isinstance(names, pd.RangeIndex) and names[0] is not None
    return scores.set_axis(list(names) if is_named else ["y_score"] * scores.shape[1], axis=1)


def _column(values: Array, name: str) -> pd.Series:
    array = np.asarray(values)
    if array.ndim == 0 or array.size != len(array) or not array.size:
        raise InputError(f"{name} has shape {array.shape}. Give one class or number for each row")
    return pd.Series(array.ravel(), name=name)
