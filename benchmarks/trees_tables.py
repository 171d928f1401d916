"""The default regret forest beside scikit-learn's, with each environment held out in turn.

Usage: python benchmarks/trees_tables.py DATA_DIR
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from trees import RegretForestClassifier, RegretForestRegressor
from trees._benchmarks import heart
from trees._scores import hold_out

ADULT_ROWS = 10_000
Rows = tuple[np.ndarray, np.ndarray, np.ndarray]


def tables(data_dir: Path) -> Iterator[tuple[str, str, int, Rows]]:
    """Each table's name, score, number of seeds and rows."""

    def rows(table: pd.DataFrame, y: pd.Series, environment: str, *unused: str) -> Rows:
        X = pd.get_dummies(table.drop(columns=[y.name, environment, *unused]))
        return X.to_numpy(float), y.to_numpy(), table[environment].to_numpy()

    adult, wine, bikes = (
        pd.read_csv(data_dir / "tabular" / f"{name}.csv")
        for name in ("adult", "wine_quality", "bike_sharing")
    )
    adult = adult.sample(ADULT_ROWS, random_state=0)
    yield "heart, by hospital", "auc", 10, heart.load(data_dir)
    yield "Adult, by race", "auc", 2, rows(adult, adult["income"] == ">50K", "race", "split")
    yield "wine, by colour", "auc", 10, rows(wine, wine["quality"] > 5, "colour")
    yield "bike sharing, by season", "r2", 2, rows(bikes, bikes["cnt"], "season", "dteday")


def mean_score(model: Any, score: str, n_seeds: int, rows: Rows) -> float:
    found = [
        hold_out(model.set_params(random_state=seed), *rows, held)[1][score]
        for seed in range(n_seeds)
        for held in np.unique(rows[2])
    ]
    return float(np.mean(found))


def main(data_dir: Path) -> None:
    warnings.filterwarnings("ignore", "regret needs two")  # wine trains on one colour
    results = {}
    for name, score, n_seeds, rows in tables(data_dir):
        ours, theirs = RegretForestClassifier, RandomForestClassifier
        if score == "r2":
            ours, theirs = RegretForestRegressor, RandomForestRegressor
        results[score, name] = {
            "regret forest": mean_score(ours(), score, n_seeds, rows),
            "scikit-learn": mean_score(theirs(min_samples_leaf=5), score, n_seeds, rows),
        }
    table = pd.DataFrame(results).T
    table.loc[("auc", "mean"), :] = table.loc["auc"].mean()
    table["difference"] = table["regret forest"] - table["scikit-learn"]
    print(table.round(4).to_string())


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
