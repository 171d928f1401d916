"""How near `group_report` comes to a plain model's true worst group, from noisy labels.

python benchmarks/group_report.py DATA_DIR [--draws 100]

Each draw flips 30% of the test rows' attribute labels anew. On the tables it also draws the rows,
with replacement, so the truth is that of the whole test set and the intervals must cover both.
"""

import argparse
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from any_model_data import Table, classifications, flipped, regressions
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression

from wgdro_plugin import group_report
from wgdro_plugin.data._components import Components

MOST_ROWS = 5000


def draws(table: Table, guess: np.ndarray, n: int, draws_rows: bool) -> Iterator[dict]:
    X, y, truth = (np.asarray(a)[table.is_test] for a in (table.X, table.y, table.attribute))
    figure = "error" if y.dtype.kind == "f" else "accuracy"
    true = getattr(group_report(y, guess, truth), f"worst_group_{figure}")
    for seed in range(n):
        rng, rows = np.random.default_rng([seed, 13]), np.arange(len(y))
        if draws_rows:
            rows = rng.choice(rows, min(len(y), MOST_ROWS))
        report = group_report(y[rows], guess[rows], flipped(truth[rows], 0.3, rng), X[rows])
        found, (low, high) = getattr(report, f"worst_group_{figure}"), report.worst_group_interval
        yield {
            "true": true,
            "as labelled": getattr(report, f"worst_group_{figure}_as_labeled"),
            "denoised": found,
            "mean miss": abs(found - true),
            "width": high - low,
            "covers": low <= true <= high,
            "noise found": bool(report.estimate.identifiable and report.estimate.noise_rate),
        }


def show(name: str, found: Iterator[dict]) -> None:
    table = pd.DataFrame(found)
    means = "  ".join(f"{key} {value:.4g}" for key, value in table.mean().items())
    print(
        f"{name} ({len(table)} draws): {means}  largest miss {table['mean miss'].max():.3g}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--draws", type=int, default=100, help="on Waterbirds")
    parser.add_argument("--table_draws", type=int, default=10)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with np.load(given.data_dir / "waterbirds_resnet50.npz") as file:
        x, y, split = file["x"].astype(np.float32), file["y"], file["split"]
        birds = Table("Waterbirds", x, y, file["attribute"], split == "test")
    model = LogisticRegression(max_iter=300).fit(x[split == "train"], y[split == "train"])
    # Every draw has the same features, and so the same principal components.
    with mock.patch.object(Components, "fit", return_value=Components.fit(x[birds.is_test])):
        if given.draws:
            show(birds.name, draws(birds, model.predict(x[birds.is_test]), given.draws, False))
    kinds = (
        (classifications, HistGradientBoostingClassifier),
        (regressions, HistGradientBoostingRegressor),
    )
    for tables, kind in kinds if given.table_draws else ():
        for table in tables(given.data_dir):
            model = kind(random_state=0).fit(table.X[~table.is_test], table.y[~table.is_test])
            guess = model.predict(table.X[table.is_test])
            show(table.name, draws(table, guess, given.table_draws, True))


if __name__ == "__main__":
    main()
