"""The figures of docs/benchmarks.md on accuracy, noise rates, the audit, speed and memory.

    python benchmarks/noisy_groups.py DATA_DIR [--only waterbirds dinov2 adult audit speed]

DATA_DIR holds waterbirds_resnet50.npz, waterbirds_dinov2s.npz and tabular/adult.csv.
"""

import argparse
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

from wgdro_plugin import WeightedGroupDROClassifier
from wgdro_plugin._runtime import one_thread
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.groups._pipeline import find_groups
from wgdro_plugin.labelling._audit import audit_labels
from wgdro_plugin.models._stored import class_logits
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._fit import fit_model
from wgdro_plugin.training._run import train_run
from wgdro_plugin.training._scoring import Scorer


class Benchmark:
    """The steps of `wgdro train`, with the components shared and room for other kinds of noise."""

    def __init__(self, path):
        self.path = str(path)
        config = resolve_config({"data": self.path})
        self.dataset = load_dataset(config)
        self.train, self.val = self.dataset.training_splits(config)
        test = self.dataset.rows("test")
        self.test = self.train.held_out(self.dataset.inputs[test], self.dataset.given(test))

    def label(self, settings, flip_chance=None):
        config = resolve_config({"data": self.path, **settings})
        for number, (name, split) in enumerate([("train", self.train), ("val", self.val)]):
            split.observed = true = self.dataset.observed(name, config)
            if flip_chance:
                draw = np.random.default_rng([config["seed"], number]).random(len(true))
                attribute = true.attribute ^ (draw < flip_chance(self, name))
                split.observed = Observed.of(true.y, attribute, true.space)
        return config

    def trained(self, config):
        """The worst-group test accuracy, and the groups, for the labels that the splits have."""
        groups = find_groups(self.train, self.val, config, algorithm_class(config["algorithm"]))
        model = fit_model(self.train, groups.memberships, self.val, groups.validation, config).model
        test = Scorer(self.dataset).figures("test", class_logits(model, self.test).argmax(1))
        return test["worst_group_accuracy"], groups

    def run(self, settings, flip_chance=None):
        worst, groups = self.trained(self.label(settings, flip_chance))
        actual = Scorer(self.dataset).label_figures(self.train, None)["actual_noise_rate"]
        return worst, groups.known_noise_rate, actual

    def truth(self, name):
        return self.dataset.attribute[self.dataset.rows(name)]


def one_sided(data, name):
    return np.where(data.truth(name) == 1, 0.3, 0.05)


def boundary_distance(data, name):
    probe = LogisticRegression(C=0.01, max_iter=1000).fit(data.train.z, data.truth("train"))
    return np.abs(probe.decision_function(getattr(data, name).z))


def near_boundary(data, name):
    """A fifth of the labels; the chance falls from 0.8 with a row's rank in distance."""
    distance = boundary_distance(data, name)
    return 0.8 * (1 - distance.argsort().argsort() / len(distance)) ** 3


def always_at_boundary(data, name):
    """The nearest rows are all flipped, so their labels teach the opposite."""
    distance = boundary_distance(data, name)
    chance = np.exp(-1.5 * distance / distance.std())
    return np.minimum(0.2 * chance / chance.mean(), 1)


def simulated(*noises):
    return [(f"`{noise}`", {"group_noise": noise}, None) for noise in noises]


UNEVEN = [
    ("one value flips at 0.3, the other at 0.05", {}, one_sided),
    ("a fifth flipped near the boundary", {}, near_boundary),
]
BOTH = {"labeled_fraction": 0.1, "group_noise": "attribute:0.2"}
CASES = [
    *simulated("none", "uniform:0.1", "uniform:0.3", "uniform:0.5"),
    *simulated("variable:0.1", "attribute:0.2"),
    *UNEVEN,
    ("all flipped at the boundary", {}, always_at_boundary),
    *((f"{share:.0%} labelled", {"labeled_fraction": share}, None) for share in (0.1, 0.02, 0.01)),
    ("10% labelled and `attribute:0.2`", BOTH, None),
]


def spread(values):
    return f"{100 * np.mean(values):.1f} ± {100 * np.std(values, ddof=1):.1f}"


def mean_rate(rates):
    known = pd.Series(rates, dtype=float).dropna()
    if known.empty:
        return "unknown"
    n_unknown = len(rates) - len(known)
    return f"{known.mean():.3f}" + (f" ({n_unknown} unknown)" if n_unknown else "")


def table(*header):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    return lambda *cells: print(f"| {' | '.join(cells)} |", flush=True)


def accuracy(path, seeds):
    data = Benchmark(path)
    row = table(path.stem, "GroupDRO", "WGDRO_EM", "estimated rate", "actual rate")
    for name, settings, flips in CASES:
        with one_thread():
            peer = [
                data.run({**settings, "algorithm": "GroupDRO", "seed": s}, flips) for s in seeds
            ]
            ours = np.array([data.run({**settings, "seed": seed}, flips) for seed in seeds], float)
        rates = mean_rate(ours[:, 1]), f"{ours[:, 2].mean():.3f}"
        row(name, spread([run[0] for run in peer]), spread(ours[:, 0]), *rates)


def adult(path, seeds):
    people = pd.read_csv(path).drop(columns="native_country")
    people["race"] = people["race"] == people["race"].mode()[0]
    row = table("Adult", "GroupDRO", "WGDRO_EM", "estimated rate")
    with tempfile.TemporaryDirectory() as folder:
        people.to_csv(f"{folder}/adult.csv", index=False)
        fixed = {"data": f"{folder}/adult.csv", "target": "income", "test_groups": "given"}

        def summaries(**settings):
            configs = (resolve_config({**fixed, **settings, "seed": seed}) for seed in seeds)
            return [train_run(config, tempfile.mkdtemp(dir=folder))[0] for config in configs]

        for attribute, noise in [("race", "none"), ("sex", "none"), ("sex", "attribute:0.2")]:
            peer, ours = (
                summaries(algorithm=algorithm, attribute=attribute, group_noise=noise)
                for algorithm in ("GroupDRO", "WGDRO_EM")
            )
            row(
                f"`{attribute}`, noise `{noise}`",
                *(spread([r["test"]["worst_group_accuracy"] for r in rs]) for rs in (peer, ours)),
                mean_rate([r["estimated_noise_rate"] if r["identifiable"] else None for r in ours]),
            )


def audit(path, seeds):
    """cleanlab gets the same components and the class, and its probe's penalty is tuned."""
    from cleanlab.rank import get_label_quality_scores

    data = Benchmark(path)
    row = table("average precision", "cleanlab", "wgdro audit")
    for name, settings, flips in [*simulated("attribute:0.1", "attribute:0.2"), *UNEVEN]:
        precisions = []
        for seed in seeds:
            config = data.label({**settings, "seed": seed}, flips)
            labels = data.train.observed.attribute
            wrong = labels != data.truth("train")
            probe = LogisticRegressionCV(Cs=np.logspace(-4, 0, 5), cv=3, scoring="neg_log_loss")
            x = np.column_stack([data.train.z, 10 * data.train.observed.y])
            held_out = cross_val_predict(probe, x, labels, cv=5, method="predict_proba")
            theirs = -get_label_quality_scores(labels, held_out)
            ours = -audit_labels(data.train, config).suspects.argsort()
            precisions.append([average_precision_score(wrong, s) for s in (theirs, ours)])
        row(name, *(f"{value:.3f}" for value in np.mean(precisions, 0)))


def speed(path):
    data = Benchmark(path)
    data.label({"group_noise": "attribute:0.2"})
    rng = np.random.default_rng(0)

    def rows(split, copies):
        x = np.tile(split.features, (copies, 1))
        x += 0.1 * x.std(0) * rng.standard_normal(x.shape, np.float32) * (copies > 1)
        return x, np.tile(split.observed.y, copies), np.tile(split.observed.attribute, copies)

    row, results = table("fit", "rows", "seconds", "peak MB"), []
    for copies in (1, 10):
        train, val = rows(data.train, copies), rows(data.val, copies)

        def fit(train=train, val=val):
            held_out = dict(zip(("X_val", "y_val", "attributes_val"), val, strict=True))
            WeightedGroupDROClassifier(random_state=0).fit(*train, **held_out)

        results.append((median_seconds(fit), peak_megabytes(fit)))
        row("ours", f"{len(train[1]):,}", f"{results[-1][0]:.2f}", f"{results[-1][1]:.0f}")
    x, y, _ = rows(data.train, 1)
    peer = median_seconds(lambda: LogisticRegressionCV(Cs=5, cv=5, max_iter=1000).fit(x, y))
    row("LogisticRegressionCV", f"{len(y):,}", f"{peer:.2f}", "")
    growth = np.divide(results[1], results[0])
    print(f"\nTime against the peer: {results[0][0] / peer:.2f}.", end=" ")
    print(f"At ten times the rows: {growth[0]:.1f} times the time, {growth[1]:.1f} the memory.")


def median_seconds(work):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return np.median(seconds)


def peak_megabytes(work):
    """What NumPy allocates beyond the input; benchmarks/limits.py measures whole processes."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


if __name__ == "__main__":
    parts = ["waterbirds", "dinov2", "adult", "audit", "speed"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=5)
    flags = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    resnet, seeds = flags.data_dir / "waterbirds_resnet50.npz", range(flags.seeds)
    jobs = {
        "waterbirds": lambda: accuracy(resnet, seeds),
        "dinov2": lambda: accuracy(flags.data_dir / "waterbirds_dinov2s.npz", seeds),
        "adult": lambda: adult(flags.data_dir / "tabular" / "adult.csv", seeds),
        "audit": lambda: audit(resnet, seeds),
        "speed": lambda: speed(resnet),
    }
    for part in flags.only:
        jobs[part]()
