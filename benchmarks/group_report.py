"""How often the report's intervals cover, how wide they are, and how long it takes.

python benchmarks/group_report.py DATA_DIR [PART ...] [--draws N]

The parts are checked, unchecked, few_labels, paired, worst_pairs, power_bound and speed.
An interval covers if it holds the accuracy of the scored rows' true group. Widths are in points.
"""

import argparse
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from any_model_data import flipped
from scipy.stats import binom
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score
from sklearn.model_selection import cross_val_predict

from wgdro_plugin import group_report
from wgdro_plugin.data._components import Components
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._run import train_run
from wgdro_plugin.training._test_predictions import Predicted

TABLES = {
    "NHANES": "nhanes_obesity.csv",
    "Wilms": "wilms_histology.csv",
    "COMPAS": "compas_race_from_names.csv",
}
IMAGES = {"Waterbirds": ("waterbirds", "colour_rule"), "CelebA": ("celeba", "lipstick_proxy")}
N_CHECKED = 300


def features(table):
    return table.drop(columns=table.filter(regex="^(target|attribute_|p_|vote_|split)").columns)


def scored_table(data_dir, name):
    """Features, classes, a balanced model's out-of-fold predictions, labels and true values."""
    table = pd.read_csv(data_dir / "real_noise" / TABLES[name])
    x = pd.get_dummies(features(table), dtype=float)
    x, y = ((x - x.mean()) / x.std()).fillna(0).to_numpy(), pd.factorize(table["target"])[0]
    guess = cross_val_predict(LogisticRegression(class_weight="balanced"), x, y, cv=3)
    return x, y, guess, *attributes(table)


def attributes(table):
    both = pd.concat([table["attribute_noisy"], table["attribute_true"]])
    return pd.factorize(both)[0].reshape(2, -1)


def scored_images(data_dir, name):
    """The same, for the test rows and a plain model."""
    stem, column = IMAGES[name]
    labels = pd.read_csv(data_dir / "real_noise" / f"{stem}.csv")[column].to_numpy()
    with np.load(data_dir / f"{stem}_resnet50.npz") as file:
        x, y, split, truth = (file[key] for key in ("x", "y", "split", "attribute"))
    train, test = np.flatnonzero(split == "train")[:5000], np.flatnonzero(split == "test")[:6000]
    model = LogisticRegression(max_iter=100).fit(x[train].astype(np.float32), y[train])
    x = x[test].astype(np.float32)
    return x, y[test], model.predict(x), labels[test], truth[test]


def scored_texts(data_dir):
    table = pd.read_csv(data_dir / "real_noise" / "cebab_service.csv").dropna(
        subset="attribute_true"
    )
    x, y = TfidfVectorizer(max_features=500).fit_transform(table["text"]), table["target"]
    guess = cross_val_predict(LogisticRegression(), x, y, cv=3)
    return x.toarray(), y.to_numpy(str), guess, *attributes(table)


def ends_of(report):
    return report.by_group[["accuracy_low", "accuracy_high"]]


def scores(ends, truth):
    """A group that the report lacks has no interval to cover with, nor a width."""
    low, high = ends.reindex(truth.index).to_numpy().T
    covers = (low - 1e-9 <= truth) & (truth <= high + 1e-9)
    return {"covers": covers.mean(), "width": 100 * np.nanmean(high - low)}


def ppi_ends(y, hit, labels, truth, rows):
    """ppi_py's interval for the mean of 1[group]·(hit − accuracy), over the group's share."""
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    ends, rest = {}, np.setdiff1d(np.arange(len(y)), rows)
    for label in np.unique(y):
        for value in np.unique(truth):
            true, cheap = (1.0 * ((y == label) & (each == value)) for each in (truth, labels))

            def parts(quantity, true=true, cheap=cheap):
                return (true * quantity)[rows], (cheap * quantity)[rows], (cheap * quantity)[rest]

            share, hits = (ppi_mean_pointestimate(*parts(q)).item() for q in (1, hit))
            accuracy = hits / max(share, 1e-9)
            half = np.ptp(ppi_mean_ci(*parts(hit - accuracy), alpha=0.05)) / 2 / max(share, 1e-9)
            ends[f"y={label}, attribute={value}"] = np.clip(
                [accuracy - half, accuracy + half], 0, 1
            )
    return pd.DataFrame(ends).T


def checked(data_dir, draws=100):
    for name in TABLES | IMAGES:
        scored = scored_table if name in TABLES else scored_images
        _, y, guess, labels, truth = scored(data_dir, name)
        true, first = (
            group_report(y, guess, truth).by_group["accuracy"],
            group_report(y, guess, labels),
        )
        for seed in range(draws):
            random = np.random.default_rng(seed).choice(len(y), N_CHECKED, replace=False)
            found = {
                "checked rows alone": ends_of(
                    group_report(y[random], guess[random], truth[random])
                ),
                "ppi_py": ppi_ends(y, guess == y, labels, truth, random),
            }
            drawn = {"at random": random, "rows_to_check": first.rows_to_check(N_CHECKED, seed)}
            for way, rows in drawn.items():
                values = np.where(np.isin(np.arange(len(y)), rows), truth, np.nan)
                found[way] = ends_of(group_report(y, guess, labels, checked=values))
            for way, ends in found.items():
                yield {"case": f"{name}, {way}", **scores(ends, true)}


def unchecked(data_dir, draws=20):
    def on(case, x, y, guess, labels, truth):
        true, report = group_report(y, guess, truth), group_report(y, guess, labels, x)
        (low, high), worst = report.worst_group_interval, true.worst_group_accuracy
        found = {"case": case, "given": float(not np.isnan(low))}
        if found["given"]:
            found["covers"] = scores(ends_of(report), true.by_group["accuracy"])["covers"]
            found |= {
                "worst covers": float(low <= worst <= high),
                "worst width": 100 * (high - low),
            }
        return found | {"worst misses by": 100 * abs(report.worst_group_accuracy - worst)}

    sets = {name: scored_table(data_dir, name) for name in TABLES} | {
        "CEBaB": scored_texts(data_dir)
    }
    sets |= {name: scored_images(data_dir, name) for name in IMAGES}
    for name, (x, y, guess, labels, truth) in sets.items():
        # Every draw has the same features, and so the same principal components.
        with mock.patch.object(Components, "fit", return_value=Components.fit(x)):
            yield on(f"{name}, real mistakes", x, y, guess, labels, truth)
            mixed = flipped(labels, 0.2, np.random.default_rng(0))
            yield on(f"{name}, those and 20% flipped", x, y, guess, mixed, truth)
            for seed in range(draws if name == "Waterbirds" else 0):
                noisy = flipped(truth, 0.3, np.random.default_rng(seed))
                yield on(f"{name}, 30% flipped", x, y, guess, noisy, truth)


def few_labels(data_dir, draws=20):
    """`wgdro train` on COMPAS, with the true race of 5% of the rows and nothing else."""
    table = pd.read_csv(data_dir / "real_noise" / TABLES["COMPAS"])
    kept = features(table).join(table[["target", "split"]])
    for model in ("linear", "boosted"):
        for seed in range(draws):
            race = table["attribute_true"].sample(frac=0.05, random_state=seed)
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                kept.assign(race=race).to_csv(folder / "a.csv", index=False)
                given = {"data": str(folder / "a.csv"), "target": "target", "checked": "race"}
                summary = train_run(resolve_config(given | {"model": model}), folder / "run")[0]
                test = Predicted.read(folder / "run")
            rows, classes = table.iloc[test.row], np.array(summary["classes"])
            y, guess = rows["target"], classes[test.prediction]
            true = group_report(y, guess, rows["attribute_true"].rename("race")).by_group
            ends = pd.DataFrame(summary["report"]["by_group"]).set_index("group")
            alone = group_report(y, guess, race.reindex(rows.index).rename("race"))
            for way, found in {"": ends, ", its checked test rows alone": alone.by_group}.items():
                found = found[["accuracy_low", "accuracy_high"]]
                yield {"case": model + way, **scores(found, true["accuracy"])}


def paired(data_dir, draws=200):
    """200 subjects with ten like rows each, in four groups."""
    subjects = np.arange(200).repeat(10)
    y, site = subjects % 2, subjects // 2 % 2
    gains = {"equal": (0.75, 0.75), "20 points better": (0.85, 0.65)}
    for (case, accuracies), is_shared in product(gains.items(), (False, True)):
        case += ", mostly the same hard subjects" if is_shared else ", independent mistakes"
        for seed in range(draws):
            first, second, choice = np.random.default_rng(seed).random((3, 200))
            hardness = first, np.where(choice < 0.8 * is_shared, first, second)
            ours, theirs = (
                y ^ (h > a)[subjects] for h, a in zip(hardness, accuracies, strict=True)
            )
            found = group_report(y, ours, site, baseline=theirs, subjects=subjects).against_baseline
            claims = (found["low"] > 0) | (found["high"] < 0)
            yield {"case": case, "a group": claims[:-2].mean(), **claims[-2:] * 1.0}


def worst_pairs(data_dir, draws=500):
    """How often the interval of the worst groups' difference covers, and excludes 0."""
    cases = {  # each group's accuracy under both models, its rows, and the share of joint mistakes
        "4 tied, 20 points better": ([0.85] * 4, [0.65] * 4, 50, 0),
        "4 tied, with joint mistakes": ([0.85] * 4, [0.65] * 4, 50, 0.8),
        "12 tied, equal": ([0.75] * 12, [0.75] * 12, 50, 0.5),
        "different worst groups": ([0.6, 0.9, 0.9, 0.9], [0.9, 0.6, 0.9, 0.9], 50, 0.5),
        "small groups": ([0.7, 0.8, 0.9, 0.9], [0.7, 0.8, 0.9, 0.9], [8, 12, 200, 200], 0.5),
        "one small bad group": ([0.85] * 12, [0.55] + [0.9] * 11, [15] + [300] * 11, 0.5),
        "robust, plain": ([0.85, 0.86, 0.87, 0.88], [0.6, 0.75, 0.97, 0.98], [60, 200] * 2, 0.8),
        "4 tied against 1 bad, same misses": ([0.85] * 4, [0.65] + [0.85] * 3, 50, 1),
        "1 worst against 4 tied": ([0.7] + [0.85] * 3, [0.7] * 4, 50, 0),
        "1 worst against 12 tied": ([0.7] + [0.9] * 11, [0.7] * 12, 50, 0),
        "1 worst against 30 tied": ([0.7] + [0.9] * 29, [0.7] * 30, 50, 0.5),
    }
    for case, (a, b, sizes, joint) in cases.items():
        group, truth = np.arange(len(a)).repeat(sizes), min(a) - min(b)
        y = group % 2
        for seed in range(draws):
            first, second, choice = np.random.default_rng(seed).random((3, len(y)))
            ours = y ^ (first > np.array(a)[group])
            theirs = y ^ (np.where(choice < joint, first, second) > np.array(b)[group])
            report = group_report(y, ours, group // 2, baseline=theirs)
            _, low, high = report.against_baseline.loc["worst group"]
            found = {"covers": low <= truth <= high, "excludes 0": not low <= 0 <= high}
            yield {"case": case, "truth": 100 * truth, **found, "width": 100 * (high - low)}


def power_bound(data_dir, draws=200_000):
    """The best possible test (Neyman and Pearson) between two pairs of models, on 4 groups of 50.

    Ours has 85% in every group, and theirs 65%. Or ours has 68% in one, and theirs in all.
    """
    rng = np.random.default_rng(0)

    def evidence(ours, theirs):
        a, b = (rng.binomial(50, each, (draws, 4)) for each in (ours, theirs))
        one_is_low = binom.pmf(a, 50, 0.68) / binom.pmf(a, 50, 0.85)
        all_are_low = binom.pmf(b, 50, 0.65) / binom.pmf(b, 50, 0.68)
        return all_are_low.prod(1) / one_is_low.mean(1)

    gain, tie = evidence(0.85, 0.65), evidence([0.68, 0.85, 0.85, 0.85], 0.68)
    for false in (0.025, 0.05, 0.08, 0.11):
        yield {"case": f"{false:.1%} false", "found": (gain > np.quantile(tie, 1 - false)).mean()}


def speed(data_dir, draws=100):
    """Processor seconds for a million rows; `draws` is fairlearn's number of bootstrap draws."""
    from fairlearn.metrics import MetricFrame

    rng, n = np.random.default_rng(0), 1_000_000
    y, site, score = rng.integers(2, size=n), rng.integers(5, size=n), rng.random(n)
    guess, rows = (score > 0.5) * 1, {"y_true": y, "sensitive_features": site}
    bootstrap = {"n_boot": draws, "ci_quantiles": [0.025, 0.975]}
    runs = {
        "group_report": lambda: group_report(y, guess, site, y_score=score),
        "MetricFrame": lambda: MetricFrame(
            metrics=accuracy_score, y_pred=guess, **rows, **bootstrap
        ),
    }
    for case, run in runs.items():
        start = time.process_time()
        run()
        yield {"case": case, "seconds": time.process_time() - start}


def main():
    every = (checked, unchecked, few_labels, paired, worst_pairs, power_bound, speed)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--draws", type=int)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.parts:
        found = pd.DataFrame(parts[name](given.data_dir, *filter(None, [given.draws])))
        print(name, found.groupby("case", sort=False).mean().round(3).to_string(), flush=True)


if __name__ == "__main__":
    main()
