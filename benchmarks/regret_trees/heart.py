"""Table 4.2 of the thesis: UCI Heart Disease, with each hospital held out in turn."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from trees import RegretBoostingClassifier, RegretForestClassifier, RegretTreeClassifier
from trees._scores import hold_out
from wgdro_plugin._errors import InputError

from . import Tables, find_file, spread

HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
THESIS = {
    "thesis: regret tree": (0.67, 0.76, 0.85, 0.70),
    "thesis: tree": (0.67, 0.72, 0.54, 0.59),
    "thesis: forest": (0.72, 0.71, 0.72, 0.68),
}
_SOURCE = "https://archive.ics.uci.edu/dataset/45/heart+disease"


def load(data_dir: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features with missing values as −1, whether there is disease, and the hospital."""
    parts = []
    for name in HOSPITALS:
        path = find_file(data_dir, f"heart/processed.{name}.data", _SOURCE)
        try:
            rows = pd.read_csv(path, header=None, na_values="?", dtype=float).fillna(-1)
            parts.append(rows.to_numpy().reshape(len(rows), 14))
        except ValueError as error:
            raise InputError(
                f"{path} is not 14 columns of numbers. Get it from {_SOURCE}"
            ) from error
    table = np.vstack(parts)
    return table[:, :-1], table[:, -1] > 0, np.repeat(HOSPITALS, [len(part) for part in parts])


def _models(seed: int) -> dict[str, Any]:
    thesis: dict[str, Any] = {"regret_weight": 1000, "max_depth": 5}
    return {
        "regret tree": RegretTreeClassifier(regret="threshold", **thesis),
        "regret tree, pooled": RegretTreeClassifier(regret="threshold_pooled", **thesis),
        "regret forest": RegretForestClassifier(random_state=seed),
        "regret boosting": RegretBoostingClassifier(random_state=seed),
        "stump": DecisionTreeClassifier(max_depth=1, random_state=seed),
        "tree, depth 10": DecisionTreeClassifier(max_depth=10, random_state=seed),
        "forest, 10 trees": RandomForestClassifier(10, max_depth=10, random_state=seed),
        "forest, leaves of 5": RandomForestClassifier(min_samples_leaf=5, random_state=seed),
    }


def _by_hospital(model: Any, *rows: np.ndarray) -> pd.DataFrame:
    X, y, hospitals = rows
    return pd.DataFrame({name: hold_out(model, X, y, hospitals, name)[1] for name in HOSPITALS})


def run(data_dir: Path, seed: int = 0, repeats: int = 20) -> Tables:
    rows = load(data_dir)
    found = {name: _by_hospital(model, *rows) for name, model in _models(seed).items()}
    accuracies = {name: table.loc["accuracy"] for name, table in found.items()}
    table = pd.DataFrame(accuracies | THESIS).T
    others = pd.DataFrame({name: scores.mean(axis=1) for name, scores in found.items()}).T
    table = table.assign(mean=table.mean(axis=1)).join(others[["balanced_accuracy", "auc"]])
    yield "Accuracy at each held-out hospital, then means over the hospitals", table

    random, runs = np.random.default_rng(seed), []
    for repeat in range(repeats):
        kept = np.sort(random.permutation(len(rows[0]))[len(rows[0]) // 10 :])
        sample = [array[kept] for array in rows]
        models = _models((seed + repeat) % 2**32).items()
        runs.append({name: _by_hospital(m, *sample).loc["accuracy"].mean() for name, m in models})
    yield f"Mean accuracy without a random tenth of the rows, {repeats} resamples", spread(runs)
