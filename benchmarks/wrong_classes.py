"""The figures of docs/benchmarks.md on wrong classes, beside cleanlab and label spreading.

    python benchmarks/wrong_classes.py DATA_DIR [--only accuracy audit] [--seeds 3]

Training and validation classes are made wrong. Test rows keep theirs, and their true groups.
"""

import argparse
import warnings
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from noisy_groups import Benchmark, mean_rate, spread, table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

from wgdro_plugin._runtime import one_thread
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._pipeline import denoise

NEIGHBOURS = 21
FEATURES = {
    "Waterbirds": "waterbirds_resnet50.npz",
    "its DINOv2 features": "waterbirds_dinov2s.npz",
    "CelebA": "celeba_resnet50.npz",
}


def inked_digits(data_dir, path):
    """10,000 digits from 0 to 4, whose ink follows their parity in 95% of the rows that train."""
    raw, rng = data_dir / "MNIST" / "raw", np.random.default_rng(0)
    x = np.fromfile(raw / "train-images-idx3-ubyte", np.uint8, offset=16).reshape(-1, 784)
    y = np.fromfile(raw / "train-labels-idx1-ubyte", np.uint8, offset=8).astype(int)
    rows = rng.permutation(np.flatnonzero(y < 5))[:10_000]
    x, y, split = (
        x[rows] / np.float32(255),
        y[rows],
        np.repeat(["train", "val", "test"], [6000, 1500, 2500]),
    )
    ink = (y + (rng.random(len(y)) > np.where(split == "test", 0.5, 0.95))) % 2
    np.savez(
        path,
        x=np.hstack([x * (ink == i)[:, None] for i in (0, 1)]),
        y=y,
        attribute=ink,
        split=split,
    )
    return path


def out_of_fold(z, y):
    model = LogisticRegression(C=0.01, max_iter=1000)
    return cross_val_predict(model, z, y, cv=5, method="predict_proba")


def after_cleanlab(data):
    """It drops the rows that cleanlab flags, in training and validation."""
    from cleanlab.filter import find_label_issues

    splits = data.train, data.val
    y = np.concatenate([split.observed.y for split in splits])
    flagged = find_label_issues(y, out_of_fold(np.vstack([s.z for s in splits]), y), n_jobs=1)
    for split, own in zip(splits, np.split(flagged, [len(data.train)]), strict=True):
        split.observed = replace(split.observed, group=np.where(own, -1, split.observed.group))


def after_spreading(data):
    """Each row takes the commonest class of its nearest neighbours (Stromberg et al. 2024)."""
    splits = data.train, data.val
    z, y = np.vstack([s.z for s in splits]), np.concatenate([s.observed.y for s in splits])
    voted = KNeighborsClassifier(NEIGHBOURS, metric="cosine").fit(z, y).predict(z)
    for split, own in zip(splits, np.split(voted, [len(data.train)]), strict=True):
        split.observed = Observed.of(own, split.observed.attribute, split.observed.space)


def accuracy(sets, seeds):
    header = "GroupDRO", "after cleanlab", "after spreading", "WGDRO_EM", "estimated rate"
    row = table("data", "wrong classes", *header, "actual rate")
    cases = [(f"{rate:.0%}", {"class_noise": rate}) for rate in (0, 0.05, 0.2)]
    both = ("10%, and 20% of attributes", {"class_noise": 0.1, "group_noise": "attribute:0.2"})
    for name, data in sets.items():
        own = [cases[0], ("10%", {"class_noise": 0.1})] if name == "digits" else [*cases, both]
        for words, settings in own:
            found, rates, actual = np.zeros((4, len(seeds))), [], []
            for seed in seeds:
                for i, mend in enumerate([copy, after_cleanlab, after_spreading]):
                    config = data.label({**settings, "algorithm": "GroupDRO", "seed": seed})
                    mend(data)
                    found[i, seed] = data.trained(config)[0]
                found[3, seed], groups = data.trained(data.label({**settings, "seed": seed}))
                rates.append(groups.estimate.class_noise_rate)
                actual.append(
                    (data.train.observed.y != data.dataset.y[data.dataset.rows("train")]).mean()
                )
            row(name, words, *map(spread, found), mean_rate(rates), f"{np.mean(actual):.3f}")


def audit(data, really_wrong, seeds):
    """On all rows, as `wgdro audit` reads them."""
    from cleanlab.rank import get_label_quality_scores

    dataset, row = data.dataset, table("wrong classes", "measure", "cleanlab", "wgdro audit")
    every = data.train.held_out(dataset.inputs, dataset.given(np.arange(len(dataset.y))))

    def suspicions(y, seed):
        every.observed = Observed.of(y, dataset.attribute, dataset.space)
        prior = denoise(every, None, {"seed": seed}).classes.prior
        return -get_label_quality_scores(y, out_of_fold(every.z, y)), -prior[np.arange(len(y)), y]

    for rate in (0.05, 0.2):
        precisions = []
        for seed in seeds:
            y = dataset.y ^ really_wrong  # the right classes
            wrong = np.random.default_rng(seed).random(len(y)) < rate
            precisions.append(
                [average_precision_score(wrong, s) for s in suspicions(y ^ wrong, seed)]
            )
        row(
            f"{rate:.0%} flipped",
            "average precision",
            *(f"{p:.3f}" for p in np.mean(precisions, 0)),
        )
    found = (really_wrong[np.argsort(-s)[:300]].sum() for s in suspicions(dataset.y, 0))
    row(f"the {really_wrong.sum()} real ones", "among the first 300", *map(str, found))


if __name__ == "__main__":
    import tempfile

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=["accuracy", "audit"], default=["accuracy", "audit"]
    )
    parser.add_argument("--seeds", type=int, default=3)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    with one_thread(), tempfile.TemporaryDirectory() as folder:
        paths = {name: flags.data_dir / file for name, file in FEATURES.items()}
        paths["digits"] = inked_digits(flags.data_dir, Path(folder, "digits.npz"))
        sets = {name: Benchmark(path) for name, path in paths.items()}
        if "accuracy" in flags.only:
            accuracy(sets, range(flags.seeds))
        if "audit" in flags.only:
            real = pd.read_csv(flags.data_dir / "real_noise" / "waterbirds.csv")["class_is_wrong"]
            audit(sets["Waterbirds"], real.to_numpy(), range(flags.seeds))
