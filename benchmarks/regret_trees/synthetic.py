"""The thesis's synthetic example (4.6.1), and two shortcuts that reverse at test time."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from trees import RegretBoostingClassifier, RegretForestClassifier, RegretTreeClassifier
from trees._scores import fitted

from . import Tables, spread
from .generators import colour, drift, stack, structural

TEST_ROWS = 10_000
# The generator, its training and test settings, and how many leading features are stable.
SHORTCUTS = {"colour": (colour, (0.1, 0.2), 0.9, 3), "drift": (drift, (2, 1, 0.5), -2, 4)}
_THESIS = {"regret tree": 0.88, "tree": 0.36, "forest": 0.83}


def run(seed: int = 0, repeats: int = 10) -> Tables:
    for training in ((0.2, 2.0), (0.2, 2.0, 5.0)):
        table = spread([_structural(training, (seed + i) % 2**32) for i in range(repeats)])
        title = f"Thesis 4.6.1: accuracy at e = 5 after training on {training}, {repeats} seeds"
        yield title, table.assign(thesis=pd.Series(_THESIS))
    for name in SHORTCUTS:
        for n_rows in (10_000, 2_000):
            table = spread([_shortcut(name, n_rows, (seed + i) % 2**32) for i in range(repeats)])
            yield f"{name}: test accuracy, {n_rows:,} rows an environment, {repeats} seeds", table
    named = {
        f"{name}, {n_rows:,} rows an environment": pd.DataFrame(
            [_named(name, n_rows, (seed + i) % 2**32) for i in range(repeats)]
        ).sum()
        for name in SHORTCUTS
        for n_rows in (10_000, 2_000, 500)
    }
    yield f"Of {repeats} seeds, how often default boosting names", pd.DataFrame(named).T


def _named(name: str, n_rows: int, seed: int) -> dict[str, bool]:
    generate, training, _, n_stable = SHORTCUTS[name]
    X, y, environments = stack(generate, training, n_rows, np.random.default_rng(seed))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*needs three environments")  # colour has two
        named = fitted(RegretBoostingClassifier(), X, y, environments).unstable_features_
    return {
        "every shortcut": set(named) >= set(range(n_stable, X.shape[1])),
        "any stable feature": any(feature < n_stable for feature in named),
    }


def _structural(training: tuple[float, ...], seed: int) -> dict[str, float]:
    random = np.random.default_rng(seed)
    rows, (X, y) = stack(structural, training, 1000, random), structural(5, TEST_ROWS, random)
    models = {
        "regret tree": RegretTreeClassifier(regret_weight=1000, max_depth=4),
        "tree": DecisionTreeClassifier(max_depth=10, random_state=seed),
        "forest": RandomForestClassifier(10, max_depth=10, random_state=seed),
    }
    found = {name: fitted(model, *rows).score(X, y) for name, model in models.items()}
    return found | {"sign of the cause": np.mean((X[:, 0] > 0) == y)}


def _shortcut(name: str, n_rows: int, seed: int) -> dict[str, float]:
    generate, training, test, n_stable = SHORTCUTS[name]
    random = np.random.default_rng(seed)
    X, y, environments = stack(generate, training, n_rows, random)
    X_test, y_test = generate(test, TEST_ROWS, random)
    plain = HistGradientBoostingClassifier(
        max_iter=60, max_depth=3, early_stopping=False, random_state=seed
    )
    contrast: dict[str, Any] = {"regret": "contrast", "regret_weight": 100, "random_state": seed}
    models = {
        "boosting, contrast 100": RegretBoostingClassifier(max_depth=3, **contrast),
        "forest, contrast 100, depth 3": RegretForestClassifier(max_depth=3, **contrast),
        "forest, contrast 100": RegretForestClassifier(**contrast),
        "tree, threshold 1000": RegretTreeClassifier(regret_weight=1000, max_depth=5),
        "plain boosting": plain,
    }
    if len(training) > 2:
        models["boosting, contrast cv"] = RegretBoostingClassifier(random_state=seed)
    found = {key: fitted(m, X, y, environments).score(X_test, y_test) for key, m in models.items()}
    blind = fitted(plain, X[:, :n_stable], y, environments).score(X_test[:, :n_stable], y_test)
    return found | {"blind to the shortcut": blind}
