"""Which of the user's columns move a model most."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

_MOST_ROWS, _SHORTLIST, _SHOWN = 500, 24, 10


def feature_effects(
    outputs: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    names: Sequence[str],
    columns: Sequence[str],
    use: np.ndarray,
    classes: Sequence[str],
) -> list[dict[str, Any]]:
    """The largest effects of the `columns` that the features `names` come from.

    An effect is the root mean square by which the outputs move when the column is shuffled,
    over √2: in a linear model, |coefficient| × standard deviation. Only the columns with most
    `use` are tried. Without `classes`, the outputs are the predicted numbers.
    """
    rng, sources = np.random.default_rng(0), np.array(columns)
    x = x[rng.permutation(len(x))[:_MOST_ROWS]]
    before, found = _contrasts(outputs(x)), []
    for column in pd.Series(use).groupby(sources).sum().nlargest(_SHORTLIST).index:
        own, shuffled = np.flatnonzero(sources == column), x.copy()
        shuffled[:, own] = np.roll(x[:, own], 1, axis=0)
        change, moved = _contrasts(outputs(shuffled)) - before, (shuffled - x)[:, own]
        if np.abs(change).max() < 1e-12:
            continue
        together = moved.T @ change / (np.linalg.norm(moved, axis=0)[:, None] + 1e-300)
        feature, output = np.unravel_index(np.abs(together).argmax(), together.shape)
        entry: dict[str, Any] = {
            "column": str(column),
            "effect": float(np.sqrt((change**2).mean(0).max() / 2)),
            "feature": names[int(own[feature])],
            "direction": "raises" if together[feature, output] > 0 else "lowers",
            "class": classes[-1 if len(classes) == 2 else output] if classes else None,
        }
        found.append(entry)
    return sorted(found, key=lambda entry: -entry["effect"])[:_SHOWN]


def _contrasts(outputs: np.ndarray) -> np.ndarray:
    """The log-odds of two classes; of more, each against their mean."""
    if outputs.shape[1] > 2:
        return outputs - outputs.mean(1, keepdims=True)
    return np.diff(outputs, axis=1) if outputs.shape[1] == 2 else outputs
