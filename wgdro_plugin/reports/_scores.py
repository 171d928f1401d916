"""Which class each column of scores belongs to: by its name, checked against the predictions."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from wgdro_plugin._errors import InputError
from wgdro_plugin.groups._shares import wilson
from wgdro_plugin.reports._intervals import areas_under_curve, auc_rows

_CLEAR_GAIN = 0.25  # in a mean percentile rank; a model's own scores gain 0.5 or more


def scores_by_class(
    scores: pd.DataFrame,
    classes: Sequence[Any],
    y: np.ndarray,
    predicted: np.ndarray,
    positive: int | None,
) -> np.ndarray:
    """(rows, classes). Columns that do not name the classes are in their order."""
    named, numbers = [_class_named(name, classes) for name in scores], scores.to_numpy()
    if len(named) == 1 and len(classes) == 2:
        stated = [owner for owner in (named[0], positive) if owner is not None]
        return _of_two_classes(scores.iloc[:, 0], classes, y, predicted, stated)
    if all(named.count(code) == 1 for code in range(len(classes))):
        return numbers[:, [named.index(code) for code in range(len(classes))]]
    cure = f"Name each after its class, or give them in this order: {_listed(classes)}"
    if len(named) != len(classes):
        raise InputError(
            f"there are {len(named)} column(s) of scores for {len(classes)} classes. {cure}"
        )
    if _predictions_contradict(numbers, predicted):
        raise InputError(
            f"the predictions do not follow {_listed(list(scores))} in that order. {cure}"
        )
    return numbers


def _of_two_classes(
    score: pd.Series,
    classes: Sequence[Any],
    y: np.ndarray,
    predicted: np.ndarray,
    stated: list[int],
) -> np.ndarray:
    """`stated` are the classes that the user may have meant it for."""
    as_score_of = [np.outer(score, signs) for signs in ([1, -1], [-1, 1])]
    possible = [
        owner
        for owner in stated or (1, 0)
        if not _predictions_contradict(as_score_of[owner], predicted)
    ]
    if not possible:
        meant, other = classes[stated[0]], classes[1 - stated[0]]
        raise InputError(
            f"{score.name!r} should be the score of {meant!r}, but is higher where {other!r} is "
            f"predicted. If it is that class's, add --positive {other} (in Python, pos_label)"
        )
    if not stated and len(possible) == 2 and _is_below_chance(score.to_numpy(), y == 1):
        raise InputError(
            f"neither its name nor the predictions show whose score {score.name!r} is, and it is "
            f"higher for {classes[0]!r}. Name its class with --positive (in Python, pos_label)"
        )
    return as_score_of[possible[0]]


def _class_named(column: object, classes: Sequence[Any]) -> int | None:
    """The class whose words the name holds: the longest, so that p_not_ill is not p_ill."""
    name = _words(column)
    found = [
        (words.count(" "), name.rfind(words), code)
        for code, words in enumerate(map(_words, classes))
        if words in name
    ]
    return max(found)[2] if found else None


def _words(name: object) -> str:
    """Between spaces. A sign counts as a word, as in >50K or -1."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W_])-(?=[^\W_])|(?<=\d)\.0\b", " ", str(name))
    words = re.findall(r"[^\W\d_]+|\d+|[^\w\s]", text.casefold())
    return f" {' '.join(words)} "


def _predictions_contradict(scores: np.ndarray, predicted: np.ndarray) -> bool:
    """Whether the rows predicted as a class rank clearly higher under another order of columns."""
    ranks = pd.DataFrame(scores).rank(pct=True).groupby(predicted).mean()
    means = ranks.reindex(range(scores.shape[1]), fill_value=0).to_numpy()
    best = means[linear_sum_assignment(means, maximize=True)]
    return bool((best - means.diagonal()).max() > _CLEAR_GAIN)


def _is_below_chance(score: np.ndarray, is_positive: np.ndarray) -> bool:
    auc = areas_under_curve(score, is_positive, np.ones((len(score), 1)))[0]
    sizes = (np.array([rows.sum()]) for rows in (is_positive, ~is_positive))
    return bool(wilson(auc, auc_rows(auc, *sizes))[1][0] < 0.5)


def _listed(names: Sequence[Any]) -> str:
    return ", ".join(map(str, names[:40]))
