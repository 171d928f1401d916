"""Scoring models on environments that they have not seen."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score, roc_auc_score

from trees._base import UNSTABLE, RegretModel
from trees._inputs import training_rows

LOWER_IS_BETTER = ("brier", "rmse", "mae")


def fitted(
    model: Any,
    X: np.ndarray,
    y: np.ndarray,
    environments: np.ndarray | None,
    subjects: np.ndarray | None = None,
) -> Any:
    """A fitted copy of `model`, which gets the environments if it is one of ours."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", UNSTABLE)  # said once for the table, not for each fold
        if isinstance(model, RegretModel):
            return clone(model)._fit(X, y, environments, subjects)
        return clone(model).fit(X, y)


def scores(model: Any, X: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """NaN stands for a score that these rows cannot give, such as the AUC of one class."""
    if not is_classifier(model):
        predicted = model.predict(X)
        return {
            "r2": float(r2_score(y, predicted)) if np.ptp(y) > 0 else np.nan,
            "rmse": float(np.sqrt(np.mean((predicted - y) ** 2))),
            "mae": float(np.mean(np.abs(predicted - y))),
        }
    classes = np.union1d(model.classes_, y)  # training may have lacked some
    probabilities, truth = np.zeros((len(y), len(classes))), y[:, None] == classes
    known = np.searchsorted(classes, model.classes_)
    probabilities[:, known] = model.predict_proba(X)[:, : len(known)]
    if len(known) == 1:  # histogram boosting gives two columns even so
        probabilities[:, known] = 1
    is_right, present = (
        classes[probabilities.argmax(axis=1)] == y,
        np.flatnonzero(truth.any(axis=0)),
    )
    ranked = present[1:] if len(classes) == 2 else present
    areas = [roc_auc_score(truth[:, k], probabilities[:, k]) for k in ranked if len(present) > 1]
    return {
        "accuracy": float(is_right.mean()),
        "balanced_accuracy": float(np.mean([is_right[truth[:, k]].mean() for k in present])),
        "auc": float(np.mean(areas)) if areas else np.nan,
        "brier": float(((probabilities - truth) ** 2).sum(axis=1).mean()),
    }


def hold_out(
    model: Any,
    X: np.ndarray,
    y: np.ndarray,
    environments: np.ndarray,
    held: object,
    subjects: np.ndarray | None = None,
) -> tuple[Any, dict[str, float]]:
    """The model fitted without the environment `held` and its subjects, and its scores there."""
    is_held = environments == held
    trains = training_rows(is_held, subjects)
    training = X[trains]
    training[:, np.isnan(training).all(axis=0)] = 0  # histogram boosting refuses an empty column
    model = fitted(
        model,
        training,
        y[trains],
        environments[trains],
        None if subjects is None else subjects[trains],
    )
    return model, scores(model, X[is_held], y[is_held])
