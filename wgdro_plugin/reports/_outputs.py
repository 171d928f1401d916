"""A model's outputs, as its user has them, matched to the target."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin.data._labels import place
from wgdro_plugin.reports._measures import Outputs
from wgdro_plugin.tables import as_numbers, is_quantity, label_key


def likely_task(target: pd.Series, predictions: pd.Series) -> str:
    """Regression, where the target is a quantity or the predictions fall between its values."""
    y, guess = (pd.to_numeric(c, errors="coerce").astype(float) for c in (target, predictions))
    if min(y.count(), guess.count()) < 0.9 * len(y) or y.nunique() <= 2:
        return "classification"
    is_between = (guess % 1 > 0) & ~guess.isin(y)
    is_rarely_exact = (y.to_numpy() == guess.to_numpy()).mean() < 0.3
    is_measured = is_quantity(y) and (is_rarely_exact or (y % 1 > 0).any())
    is_numeric = is_measured or is_between.mean() > 0.25
    return "regression" if is_numeric else "classification"


def numeric_outputs(predictions: pd.Series) -> Outputs:
    return Outputs(_complete(predictions, "regression needs numbers"))


def class_outputs(
    predictions: pd.Series,
    classes: Sequence[Any],
    scores: pd.DataFrame | None,
    positive: Any,
    warn: Callable[[str], None],
) -> Outputs:
    """`scores` has a column for each class in order, or one for the `positive` class of two."""
    _check_no_blank(predictions, predictions.isna().to_numpy())
    codes, labels = pd.factorize(predictions)
    known = _positions(labels, classes)
    predicted = known[codes]
    if (unknown := predicted < 0).any():
        first = f"{predictions.name!r} holds {predictions[unknown].tolist()[0]!r}"
        found = f"{first} at {place(predictions, unknown)}, which is no class of the target"
        if unknown.mean() > 0.5 or (known < 0).sum() > max(len(classes), 5):
            raise InputError(
                f"{found} ({', '.join(map(str, classes[:10]))}). Give the predicted class, spelled "
                "as there; a probability goes beside it, as the score"
            )
        warn(f"{found}. {unknown.sum():,} such row(s) count as wrong")
    chosen = 1
    if positive is not None:
        if len(classes) != 2:
            raise InputError(f"there are {len(classes)} classes, so none is positive. Name none")
        if (chosen := int(_positions([positive], classes)[0])) < 0:
            raise unknown_name("positive class", positive, classes)
    return Outputs(predicted, None if scores is None else _scores(scores, classes, chosen), chosen)


def _positions(labels: Sequence[Any], classes: Sequence[Any]) -> np.ndarray:
    exact = {label: i for i, label in enumerate(classes)}
    spelled = {label_key(label): i for label, i in exact.items()}
    return np.array([exact.get(label, spelled.get(label_key(label), -1)) for label in labels])


def _scores(table: pd.DataFrame, classes: Sequence[Any], positive: int) -> np.ndarray:
    scores = np.column_stack([_complete(c, "a score is a number") for _, c in table.items()])
    if scores.shape[1] == 1 and len(classes) == 2:
        return scores * np.where(np.arange(2) == positive, 1, -1)
    if scores.shape[1] != len(classes):
        raise InputError(
            f"there are {scores.shape[1]} column(s) of scores for {len(classes)} classes. Give one "
            f"for each, in this order: {', '.join(map(str, classes[:40]))}"
        )
    return scores


def _complete(column: pd.Series, why: str) -> np.ndarray:
    numbers = as_numbers(column, why)
    _check_no_blank(column, np.isnan(numbers))
    return numbers


def _check_no_blank(column: pd.Series, is_blank: np.ndarray) -> None:
    if is_blank.any():
        raise InputError(
            f"{column.name!r} is blank at {place(column, is_blank)}. Fill it in, or remove the row"
        )
