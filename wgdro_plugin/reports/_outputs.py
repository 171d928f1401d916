"""A model's outputs, as its user has them, matched to the target."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin.groups._by_group import FEWEST_ROWS
from wgdro_plugin.reports._measures import Outputs
from wgdro_plugin.reports._scores import scores_by_class
from wgdro_plugin.tables import as_numbers, is_quantity, label_key, place

Warn = Callable[[str], None]
_AS_NUMBER = {"false": "0", "true": "1"}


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


def read(
    predictions: pd.Series,
    y: np.ndarray,
    classes: Sequence[Any] | None,  # None for a numeric target
    warn: Warn,
    scores: pd.DataFrame | None,
    positive: Any,
    baseline: pd.Series | None,
) -> Outputs:
    """`y` holds positions in `classes`. `scores` has a column for each class, or one for two."""
    predicted = _predicted(predictions, y, classes, warn)
    theirs = None if baseline is None else _predicted(baseline, y, classes, warn)
    if classes is None:
        return Outputs(predicted, baseline=theirs)
    chosen = by_class = chances = None
    if positive is not None:
        if len(classes) != 2:
            raise InputError(f"there are {len(classes)} classes, so none is positive. Name none")
        if (chosen := int(_positions([positive], classes)[0])) < 0:
            raise unknown_name("positive class", positive, classes)
    if scores is not None:
        numbers = np.column_stack([_complete(c, "a score is a number") for _, c in scores.items()])
        numeric = pd.DataFrame(numbers, columns=scores.columns)
        by_class = scores_by_class(numeric, classes, y, predicted, chosen)
        chances = _as_probabilities(numbers, by_class)
    return Outputs(predicted, by_class, 1 if chosen is None else chosen, chances, theirs)


def losses(
    predictions: pd.Series, targets: np.ndarray, classes: Sequence[Any] | None, warn: Warn
) -> np.ndarray:
    """1 for a miss, or the absolute error."""
    predicted = _predicted(predictions, targets, classes, warn)
    return np.abs(predicted - targets) if classes is None else 1.0 * (predicted != targets)


def _predicted(
    predictions: pd.Series, y: np.ndarray, classes: Sequence[Any] | None, warn: Warn
) -> np.ndarray:
    if classes is None:
        return _complete(predictions, "regression needs numbers")
    _check_no_blank(predictions, predictions.isna().to_numpy())
    predicted = codes_of(predictions, classes)
    if (unknown := predicted < 0).any():
        first = f"{predictions.name!r} holds {predictions[unknown].tolist()[0]!r}"
        found = f"{first} at {place(predictions, unknown)}, which is no class of the target"
        has_many = predictions[unknown].nunique() > max(len(classes), 5)
        if has_many or _is_coded_otherwise(predicted, y):
            raise InputError(
                f"{found} ({', '.join(map(str, classes[:10]))}). Give the predicted class, spelled "
                "or numbered as there; a probability goes beside it, as the score"
            )
        warn(f"{found}. {unknown.sum():,} such row(s) count as wrong")
    return predicted


def codes_of(predictions: pd.Series, classes: Sequence[Any]) -> np.ndarray:
    """Positions in `classes`, or -1."""
    codes, labels = pd.factorize(predictions)
    return np.append(_positions(labels, classes), -1).astype(int)[codes]


def _as_probabilities(given: np.ndarray, by_class: np.ndarray) -> np.ndarray | None:
    """None for other scores. Beside one column, `by_class` has its negative."""
    if given.min() < 0 or given.max() > 1:
        return None
    chances = by_class + (by_class.min(0) < 0)
    return chances if np.allclose(chances.sum(1), 1, atol=0.01 * chances.shape[1]) else None


def _is_coded_otherwise(predicted: np.ndarray, y: np.ndarray) -> bool:
    """Whether the predictions that are no class (-1) are more than a model's odd mistake.

    A model may know a class that these rows lack. Under another coding, a class is also never
    predicted, and either its rows get the unknown label or all predictions are about chance.
    """
    unknown, sizes = predicted < 0, np.bincount(y)
    times_predicted = np.bincount(predicted[~unknown], minlength=len(sizes))[: len(sizes)]
    is_renamed = (np.bincount(y, unknown) > np.maximum(sizes / 2, FEWEST_ROWS)).any()
    is_chance = (predicted == y).mean() < 2 * (sizes @ times_predicted) / len(y) ** 2
    return bool(unknown.mean() > 0.5 or (not times_predicted.all() and (is_renamed or is_chance)))


def _positions(labels: Sequence[Any], classes: Sequence[Any]) -> np.ndarray:
    """-1 for a label that is no class. True and False match 1 and 0, as in Python."""

    def key(label: Any) -> str:
        return _AS_NUMBER.get(spelling := label_key(label), spelling)

    exact = {label: i for i, label in enumerate(classes)}
    spelled = {key(label): i for label, i in exact.items()}
    return np.array([exact.get(label, spelled.get(key(label), -1)) for label in labels])


def _complete(column: pd.Series, why: str) -> np.ndarray:
    numbers = as_numbers(column, why)
    _check_no_blank(column, np.isnan(numbers))
    return numbers


def _check_no_blank(column: pd.Series, is_blank: np.ndarray) -> None:
    if is_blank.any():
        raise InputError(
            f"{column.name!r} is blank at {place(column, is_blank)}. Fill it in, or remove the row"
        )
