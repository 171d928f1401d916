"""For docs/model_benchmarks.md: what `find_slices` finds, beside Sliceline, and the whole loop.

    python benchmarks/slices.py DATA_DIR [--only images planted chance loop]

DATA_DIR holds waterbirds_resnet50.npz, waterbirds_dinov2s.npz, celeba_resnet50.npz and
tabular/adult.csv. Times are CPU seconds on one thread.
"""

import argparse
import io
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from wgdro_plugin import find_slices
from wgdro_plugin.cli import main as wgdro

IMAGES = ("waterbirds_resnet50", "waterbirds_dinov2s", "celeba_resnet50")
PLANTED = (
    "age > 50 and sex == 'Female'",
    "hours_per_week > 45 and occupation == 'Sales'",
    "race == 'Black' and age <= 30",
    "workclass == 'Self-emp-not-inc' and hours_per_week <= 35",
)


@cache
def images(file: Path) -> dict[str, np.ndarray]:
    """Its arrays, and the predictions of a plain logistic regression."""
    with np.load(file.with_suffix(".npz")) as arrays:
        data = dict(arrays) | {"x": arrays["x"].astype(np.float32)}
    train = data["split"] == "train"
    model = LogisticRegression(max_iter=200).fit(data["x"][train], data["y"][train])
    return data | {"prediction": model.predict(data["x"])}


@cache
def adult(folder: Path) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The test rows' features and classes, and a boosted model's predictions."""
    X = pd.read_csv(folder / "tabular" / "adult.csv")
    y, test = pd.factorize(X.pop("income"), sort=True)[0], (X.pop("split") == "test").to_numpy()
    coded = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    model = HistGradientBoostingClassifier(random_state=0).fit(coded[~test], y[~test])
    return X[test].reset_index(drop=True), y[test], model.predict(coded[test])


def ours(X, y, guess, seed):
    return [found.rows for found in find_slices(y, guess, X, random_state=seed)]


def sliceline(X, y, guess, seed):
    """Its best three of each class, on five quantile bins of each number or of 10 components."""
    from sliceline.slicefinder import Slicefinder

    if not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(PCA(10, random_state=seed).fit_transform(X)).add_prefix("x")
    bins = {n: pd.qcut(c, 5, duplicates="drop") for n, c in X.select_dtypes("number").items()}
    codes, found = X.assign(**bins).apply(lambda c: pd.factorize(c)[0] + 1).to_numpy(), []
    for rows in (np.flatnonzero(y == label) for label in np.unique(y)):
        finder = Slicefinder(alpha=0.95, k=3, max_l=2, min_sup=50, verbose=False)
        finder.fit(codes[rows], (guess != y)[rows].astype(float))
        if len(finder.top_slices_):
            found += [rows[inside > 0] for inside in finder.transform(codes[rows]).T]
    return sorted(found, key=lambda rows: (guess == y)[rows].mean())


def timed(method, *arguments):
    start = time.process_time()
    return method(*arguments), time.process_time() - start


def show(title: str, results: list[dict], by: list[str]) -> None:
    summary = pd.DataFrame(results).groupby(by, sort=False).agg(["mean", "min"])
    print(title, summary.round(3).to_string(), "", sep="\n", flush=True)


def on_images(folder: Path, seeds: int) -> None:
    results = []
    for name in IMAGES:
        data = images(folder / name)
        x, y, a, guess = (
            data[k][data["split"] == "test"] for k in ("x", "y", "attribute", "prediction")
        )
        minority = (y == 1) & (a == 1) if "celeba" in name else y != a
        for method, seed in ((m, seed) for m in (ours, sliceline) for seed in range(seeds)):
            found, seconds = timed(method, x, y, guess, seed)
            large = [rows for rows in found[:3] if len(rows) >= 50]
            rows = max(large, key=lambda rows: minority[rows].mean())
            of_class = minority[y == np.bincount(y[rows]).argmax()].mean()
            figures = {
                "precision": minority[rows].mean(),
                "of its class": of_class,
                "rows": len(rows),
            }
            results.append({"data": name, "method": method.__name__, **figures, "seconds": seconds})
    show("The purest of the first three slices with 50 rows or more", results, ["data", "method"])


def planted(folder: Path, seeds: int) -> None:
    """The model's answer is wrong for 60% of the rows that meet a rule, beside its own misses."""
    (X, y, guess), results = adult(folder), []
    for rule, seed in ((rule, seed) for rule in PLANTED for seed in range(seeds)):
        inside = X.eval(rule).to_numpy()
        is_hit = inside & (np.random.default_rng(seed).random(len(y)) < 0.6)
        failing, names = (
            np.where(is_hit, 1 - y, guess),
            [n for n in X if f"{n} " in rule],
        )
        words = [found.description for found in find_slices(y, failing, X, random_state=seed)]
        is_named = any(all(name in each for name in names) for each in words)
        for method in (ours, sliceline):
            found, seconds = timed(method, X, y, failing, seed)
            rows = max(found, key=lambda rows: inside[rows].sum() / (len(rows) + inside.sum()))
            figures = {
                "precision": inside[rows].mean(),
                "recall": inside[rows].sum() / inside.sum(),
            }
            figures |= {
                "seconds": seconds,
                "names both": float(is_named) if method is ours else np.nan,
            }
            results.append({"method": method.__name__, **figures})
    show("Adult: the slice nearest to a planted failure", results, ["method"])


def chance(folder: Path, _: int) -> None:
    birds, (X, y, _), results = images(folder / IMAGES[1]), adult(folder), []
    x = PCA(128, random_state=0).fit_transform(birds["x"][:2000])
    cases = {"Adult": (X[:2000], y[:2000]), "Waterbirds": (x, birds["y"][:2000])}
    for name, (X, y) in cases.items():
        for method, draws in ((ours, 100), (sliceline, 10)):
            for seed in range(draws):
                guess = np.where(np.random.default_rng(seed).random(len(y)) < 0.2, 1 - y, y)
                reported = bool(method(X, y, guess, seed))
                results.append({"data": name, "method": method.__name__, "reported": reported})
    show("2,000 rows, a fifth missed at random", results, ["data", "method"])


def loop(folder: Path, seeds: int) -> None:
    """The commands as a user types them. The data's own backgrounds confirm the 100 rows."""
    results = []
    for name, seed in ((name, seed) for name in IMAGES[:2] for seed in range(seeds)):
        data = images(folder / name)
        with tempfile.TemporaryDirectory() as work, redirect_stdout(io.StringIO()):
            results.append({"data": name, **_loop(data, Path(work), seed)})
    show("Worst true group, on the test rows that neither step saw", results, ["data"])


def _loop(data: dict[str, np.ndarray], work: Path, seed: int) -> dict[str, float]:
    y, background, own = data["y"], data["attribute"], work / "slice_1"
    table = pd.DataFrame(data["x"]).add_prefix("x")
    table.assign(y=y, prediction=data["prediction"], split=data["split"]).to_parquet(
        work / "birds.parquet"
    )
    words = f"--data {work}/birds.parquet --target y --output_dir {work} --seed {seed}"
    assert wgdro(["evaluate", *words.split()]) == 0

    def worst_groups() -> pd.Series:
        assert wgdro(["retrain", "--evaluation", str(work)]) == 0
        newest = max(own.glob("run_*/comparison.csv"), key=lambda file: file.stat().st_mtime)
        compared = pd.read_csv(newest)
        hits = compared[["first_model", "new_model"]].eq(compared["target"], axis=0)
        return hits.groupby([compared["target"], background[compared["row"]]]).mean().min()

    plain, guessed = worst_groups()
    sheet = pd.read_csv(own / "answers.csv", dtype=str)
    like, unlike = sheet["possible_answers"][0].split(" | ")
    shared = background[pd.read_json(work / "slices.json", typ="series")["slices"][0]["rows"]]
    is_like = background[sheet["row"].astype(int)] == np.bincount(shared).argmax()
    sheet.assign(answer=np.where(is_like, like, unlike)).to_csv(own / "answers.csv", index=False)
    return {"plain": plain, "guesses alone": guessed, "confirmed": worst_groups()["new_model"]}


def main() -> None:
    parts = {"images": on_images, "planted": planted, "chance": chance, "loop": loop}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in given.only:
            parts[name](given.data_dir, given.seeds)


if __name__ == "__main__":
    main()
