"""Regret models beside LightGBM and a random forest, with each environment held out in turn.

Usage: python benchmarks/trees_tables.py DATA_DIR     (needs the `benchmarks` extra)
"""

import sys
import time
import warnings
from collections import defaultdict
from itertools import chain
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn import ensemble
from trees_data import Table, classifications, regressions

import trees
from trees._scores import fitted
from trees._selection import weighted_auc

RESAMPLES = 200
# Each model that chooses its weight, and the same model at weight 0.
CONTROLS = {"default": "weight 0", "cv_worst": "weight 0", "regret forest": "forest 0"}


def models(is_classification: bool) -> dict[str, Any]:
    """All on one thread. The peers get our depth, leaf size and number of trees."""
    kind = "Classifier" if is_classification else "Regressor"
    boosting, forest = (getattr(trees, f"Regret{name}{kind}") for name in ("Boosting", "Forest"))
    shared = {"n_jobs": 1, "random_state": 0}
    return {
        "default": boosting(**shared),
        "weight 0": boosting(regret_weight=0, **shared),
        "cv_worst": boosting(regret_weight="cv_worst", **shared),
        "weight 100": boosting(regret_weight=100, **shared),
        "LightGBM": getattr(lightgbm, f"LGBM{kind}")(
            n_estimators=60, max_depth=3, verbose=-1, **shared
        ),
        "regret forest": forest(**shared),
        "forest 0": forest(regret_weight=0, **shared),
        "random forest": getattr(ensemble, f"RandomForest{kind}")(min_samples_leaf=5, **shared),
    }


def resampled_scores(y: np.ndarray, predicted: np.ndarray, seed: int) -> np.ndarray:
    """AUC or R² on the rows, then on resamples of them. Each class keeps its size."""
    random, counts = np.random.default_rng(seed), np.ones((1 + RESAMPLES, len(y)))
    for rows in (y, ~y) if y.dtype == bool else (np.ones(len(y), bool),):
        n = int(rows.sum())
        counts[1:, rows] = random.multinomial(n, np.full(n, 1 / n), RESAMPLES)
    if y.dtype == bool:
        return np.array([weighted_auc(y, predicted, weights) for weights in counts])
    spreads = counts @ y**2 - (counts @ y) ** 2 / len(y)
    return 1 - counts @ (predicted - y) ** 2 / spreads


def with_interval(scores: np.ndarray) -> str:
    return f"{scores[0]:.3f} ± {1.96 * scores[1:].std():.3f}"


def measure(table: Table) -> dict[str, dict[str, Any]]:
    X, y, environments = table.X.to_numpy(), table.y, table.environments
    found: dict[str, dict[str, Any]] = defaultdict(dict)
    means, candidates = {}, models(y.dtype == bool)
    for name, model in candidates.items():
        scores, weights, seconds = [], [], []
        for seed, label in enumerate(np.unique(environments)):
            held, started = environments == label, time.process_time()
            fit = fitted(model, X[~held], y[~held], environments[~held])
            seconds.append(time.process_time() - started)
            outputs = fit.predict_proba(X[held])[:, 1] if y.dtype == bool else fit.predict(X[held])
            scores.append(resampled_scores(y[held], outputs, seed))
            weights.append(getattr(fit, "regret_weight_", 0))
        means[name] = np.mean(scores, axis=0)
        found["Mean environment: AUC or R², with a 95% interval"][name] = with_interval(means[name])
        found["Worst environment"][name] = with_interval(np.min(scores, axis=0))
        found["Milliseconds of processor time for a fit"][name] = round(1000 * np.mean(seconds))
        if name in CONTROLS:
            found["Weights chosen"][name] = " ".join(f"{weight:g}" for weight in weights)
    found["Mean environment, less that of weight 0"] = {
        name: with_interval(means[name] - means[control])
        for name, control in (CONTROLS | {"weight 100": "weight 0"}).items()
    }
    named = fitted(candidates["default"], table.X, y, environments).unstable_features_
    found["The whole table"] = {"rows": len(y), "named as unstable": ", ".join(named)}
    return found


def main(data_dir: Path) -> None:
    warnings.filterwarnings("ignore", "X does not have valid feature names")  # LightGBM's own
    for is_classification in (True, False):  # load the compiled kernels before any timing
        rows = np.arange(90.0)[:, None], np.arange(90) % 2 == 0, np.arange(90) % 3
        for model in models(is_classification).values():
            fitted(model, *rows)
    tables = chain(classifications(data_dir), regressions(data_dir))
    results = {table.name: measure(table) for table in tables}
    for title in next(iter(results.values())):
        rows = pd.DataFrame({name: found[title] for name, found in results.items()}).T
        print(f"{title}\n{rows.to_string()}\n")


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
