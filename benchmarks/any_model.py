"""Our models beside LightGBM and fairlearn on real tables. Needs `pip install '.[benchmarks]'`.

python benchmarks/any_model.py DATA_DIR [adult] [tables] [regression] [--seeds 3]

Each model sees the same training labels, and is scored on the test rows' true groups. Times are
processor seconds on one thread.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from any_model_data import Table, adult, classifications, flipped, regressions
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

from wgdro_plugin import (
    WeightedGroupDROClassifier,
    WeightedGroupDRORegressor,
    estimate_groups,
    group_report,
)

Fit = Callable[[pd.DataFrame, np.ndarray, np.ndarray, int], Any]
MOST_TRAINING_ROWS = 5000
CONDITIONS = {
    "clean": lambda truth, rng: truth.astype(float),
    "30% noise": lambda truth, rng: flipped(truth, 0.3, rng).astype(float),
    "5% labelled": lambda truth, rng: np.where(rng.random(len(truth)) < 0.05, truth, np.nan),
}


def ours(kind: type, **parameters: Any) -> Fit:
    return lambda X, y, labels, seed: kind(random_state=seed, **parameters).fit(X, y, labels)


def plain(make: Callable[..., Any]) -> Fit:
    return lambda X, y, labels, seed: make(random_state=seed).fit(X, y)


def lightgbm(**parameters: Any) -> Any:
    from lightgbm import LGBMClassifier

    return LGBMClassifier(learning_rate=0.05, num_leaves=15, n_jobs=1, verbose=-1, **parameters)


def group_weighted(X: pd.DataFrame, y: np.ndarray, labels: np.ndarray, seed: int) -> Any:
    """Each labelled group weighs the same. An unlabelled row has its class's mean weight."""
    rows = pd.DataFrame({"y": y, "label": labels})
    share = rows.groupby(["y", "label"])["y"].transform("size") / rows.groupby("y")[
        "label"
    ].transform("count")
    weights = (1 / share / rows["label"].nunique()).fillna(1) / rows.groupby("y")["y"].transform(
        "size"
    )
    return lightgbm(random_state=seed).fit(X, y, sample_weight=weights / weights.mean())


def fairlearn(X: pd.DataFrame, y: np.ndarray, labels: np.ndarray, seed: int) -> Any:
    """Equalised odds on the labelled rows, with costs that balance the two classes."""
    from fairlearn.reductions import EqualizedOdds, ErrorRate, ExponentiatedGradient

    if len(set(y)) > 2:
        return None
    known, costs = ~np.isnan(labels), ErrorRate(costs={"fp": y.mean(), "fn": 1 - y.mean()})
    model = ExponentiatedGradient(
        lightgbm(random_state=seed), EqualizedOdds(), objective=costs, max_iter=10
    )
    model.fit(X[known], y[known] * 1, sensitive_features=labels[known])
    model.predict = partial(model.predict, random_state=seed)
    return model


def trial(table: Table, condition: str, fit: Fit, seed: int) -> dict[str, float]:
    train, test = ~table.is_test, table.is_test
    labels = CONDITIONS[condition](table.attribute[train], np.random.default_rng([seed, 13]))
    start = time.process_time()
    model = fit(table.X[train], table.y[train], labels, seed)
    seconds = time.process_time() - start
    if model is None:
        return {}
    y, guess = table.y[test], model.predict(table.X[test])
    report = group_report(y, guess, table.attribute[test])
    if y.dtype.kind == "f":
        return {"worst": report.worst_group_error, "average": report.average_error}
    found = {"worst": 100 * report.worst_group_accuracy, "average": 100 * report.average_accuracy}
    if y.dtype == bool and hasattr(model, "predict_proba"):
        found["calibration"] = calibration_error(model.predict_proba(table.X[test])[:, 1], y)
    return found | {"seconds": seconds}


def calibration_error(chance: np.ndarray, y: np.ndarray) -> float:
    """The expected calibration error over ten bins of equal width."""
    return np.abs(np.bincount((10 * chance).astype(int), chance - y)).sum() / len(y)


def means(table: Table, condition: str, fit: Fit, seeds: int) -> pd.Series:
    return pd.DataFrame([trial(table, condition, fit, seed) for seed in range(seeds)]).mean()


def cell(found: pd.Series, style: str = ".1f") -> str:
    return f"{found['worst']:{style}} / {found['average']:{style}}" if len(found) else "-"


def line(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def on_adult(data_dir: Path, seeds: int) -> None:
    table, boosted = adult(data_dir), HistGradientBoostingClassifier
    classifier = partial(ours, WeightedGroupDROClassifier)
    boosted(max_iter=2).fit(table.X, table.y)  # first calls pay for imports
    classifier(steps=1)(table.X[:500], table.y[:500], table.attribute[:500], 0)
    fits = {
        "plain": plain(boosted),
        "inside ours": classifier(estimator=boosted()),
        "linear": classifier(),
    }
    line("model", "worst / average", "calibration error", "seconds")
    for name, fit in fits.items():
        found = means(table, "30% noise", fit, seeds)
        line(name, cell(found), f"{found['calibration']:.3f}", f"{found['seconds']:.1f}")
    rows = pd.read_csv(data_dir / "tabular" / "adult.csv").query("split == 'train'")
    X, contradicted = rows.drop(columns=["income", "sex", "race", "split"]), []
    for seed in range(seeds):
        blank = np.random.default_rng([seed, 13]).random(len(rows)) < 0.8
        labels = rows[["sex"]].assign(race=rows["race"].mask(blank))
        estimate = estimate_groups(X, rows["income"], labels, random_state=seed)
        is_male = estimate.memberships @ [value[0] == "Male" for _, value in estimate.groups] > 0.5
        contradicted.append((is_male != (rows["sex"] == "Male"))[blank].mean())
    print(f"With race 80% blank, sex is contradicted on {np.mean(contradicted):.2%} of those rows.")


def shortened(table: Table) -> Table:
    """With at most MOST_TRAINING_ROWS, for fairlearn's sake. The test rows stay."""
    training = np.random.default_rng(0).permutation(np.flatnonzero(~table.is_test))
    rows = np.sort([*training[:MOST_TRAINING_ROWS], *np.flatnonzero(table.is_test)])
    return Table(table.name, table.X.iloc[rows], *(column[rows] for column in table[2:]))


def on_tables(data_dir: Path, seeds: int) -> None:
    fits = {
        "ours, linear": ours(WeightedGroupDROClassifier),
        "ours, boosted": ours(WeightedGroupDROClassifier, estimator=lightgbm()),
        "LightGBM": plain(lightgbm),
        "LightGBM, group-weighted": group_weighted,
        "fairlearn": fairlearn,
    }
    line("table", "labels", *fits)
    for table in map(shortened, classifications(data_dir)):
        for condition in CONDITIONS:
            found = [means(table, condition, fit, seeds) for fit in fits.values()]
            best = max(round(f["worst"], 1) for f in found if len(f))
            is_best = [len(f) and round(f["worst"], 1) == best for f in found]
            line(
                table.name,
                condition,
                *(f"**{cell(f)}**" if b else cell(f) for f, b in zip(found, is_best, strict=True)),
            )


def on_regressions(data_dir: Path, seeds: int) -> None:
    line("table", "model", "plain", "Group DRO, clean", "Group DRO, noisy", "ours, noisy")
    for table in regressions(data_dir):
        for name, make, estimator in (
            ("linear", lambda random_state: LinearRegression(), None),
            ("boosted", HistGradientBoostingRegressor, HistGradientBoostingRegressor()),
        ):
            regressor = partial(ours, WeightedGroupDRORegressor, estimator=estimator)
            given = regressor(group_estimator="given")
            cases = (
                ("clean", plain(make)),
                ("clean", given),
                ("30% noise", given),
                ("30% noise", regressor()),
            )
            line(table.name, name, *(cell(means(table, *case, seeds), "#.4g") for case in cases))


def main() -> None:
    parts = {"adult": on_adult, "tables": on_tables, "regression": on_regressions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)} (default: all)")
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in given.parts or parts:
            parts[name](given.data_dir, given.seeds)


if __name__ == "__main__":
    main()
