"""The figures of docs/benchmarks.md on the mistakes that people and rules really make.

    python benchmarks/real_noise.py DATA_DIR [--only training checked votes]

The reference labels score the test rows, and play the person who verifies a row.
"""

import argparse
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from noisy_groups import spread, table
from sklearn.feature_extraction.text import TfidfVectorizer

from wgdro_plugin import WeightedGroupDROClassifier, estimate_groups, rows_to_label
from wgdro_plugin._runtime import one_thread

TABLES = {
    "NHANES, self-reported obesity": "nhanes_obesity",
    "Wilms, the local hospital's histology": "wilms_histology",
    "COMPAS, race from names": "compas_race_from_names",
    "CEBaB, one crowd worker's vote": "cebab_service",
}
IMAGES = {
    "Waterbirds, a colour rule": ("waterbirds_resnet50", "waterbirds", "colour_rule"),
    "the same, on DINOv2": ("waterbirds_dinov2s", "waterbirds", "colour_rule"),
    "CelebA, no lipstick for male": ("celeba_resnet50", "celeba", "lipstick_proxy"),
}
N_CHECKED = 300


@dataclass
class Labels:
    x: object
    rows: pd.DataFrame  # target, attribute_noisy, attribute_true and split

    @classmethod
    def of(cls, data_dir, name):
        if name in IMAGES:
            features, file, column = IMAGES[name]
            stored = np.load(data_dir / f"{features}.npz")
            noisy = pd.read_csv(data_dir / "real_noise" / f"{file}.csv")[column]
            rows = {
                "target": stored["y"],
                "attribute_true": stored["attribute"],
                "split": stored["split"],
            }
            return cls(
                stored["x"].astype(np.float32), pd.DataFrame(rows).assign(attribute_noisy=noisy)
            )
        rows = pd.read_csv(data_dir / "real_noise" / f"{TABLES[name]}.csv")
        if "text" in rows:
            return cls(
                TfidfVectorizer(min_df=3, sublinear_tf=True).fit_transform(rows["text"]), rows
            )
        return cls(rows.loc[:, :"target"].drop(columns="target"), rows)

    def part(self, split):
        own = (self.rows["split"] == split).to_numpy()
        return self.x[own], self.rows[own]

    @property
    def wrong(self):
        known = self.rows.dropna(subset="attribute_true")
        return (known["attribute_noisy"] != known["attribute_true"]).mean()

    def trained(self, group_estimator, column, seed, n_known=0):
        """The worst true group's test accuracy, and the model."""
        (x, train), (x_val, val), (x_test, test) = map(self.part, ("train", "val", "test"))
        more = {"X_val": x_val, "y_val": val["target"], "attributes_val": val[column]}
        if n_known:
            rows = rows_to_label(x, train["target"], train[column], n_known, seed)
            more["known"] = train["attribute_true"].where(np.isin(np.arange(len(train)), rows))
        model = WeightedGroupDROClassifier(group_estimator, random_state=seed)
        hits = (
            model.fit(x, train["target"], train[column], **more).predict(x_test) == test["target"]
        )
        return hits.groupby([test["target"], test["attribute_true"]]).mean().min(), model


def rate_words(model):
    low, high = (f"{100 * end:.0f}" for end in model.noise_rate_interval_)
    if model.identifiable_:
        return f"{100 * model.noise_rate_:.0f}% ({low} to {high})"
    return "unknown" + f", at most {high}%" * (high != "100")


def training(data_dir, seeds):
    row = table("labels", "wrong", "Group DRO", "wgdro", "Group DRO, true labels", "rate found")
    for name in (*IMAGES, *TABLES):
        data = Labels.of(data_dir, name)
        plain, clean = (
            [data.trained("given", column, seed)[0] for seed in seeds[:1]]  # it draws nothing
            for column in ("attribute_noisy", "attribute_true")
        )
        for words, n_known in [(name, 0), ("the same, and 100 rows verified", 100)]:
            if not n_known or name == "Waterbirds, a colour rule":
                runs = [data.trained("em", "attribute_noisy", seed, n_known) for seed in seeds]
                figures = (
                    f"{100 * plain[0]:.1f}",
                    spread([r[0] for r in runs]),
                    f"{100 * clean[0]:.1f}",
                )
                row(words, f"{data.wrong:.1%}", *figures, rate_words(runs[0][1]))


def sampled(truth, draw):
    rows = np.random.default_rng(draw).choice(truth.dropna().index, N_CHECKED, replace=False)
    return truth.where(truth.index.isin(rows))


def checked(data_dir, draws):
    row = table(f"{N_CHECKED} rows checked", "wrong", f"intervals that cover, of {draws}", "widest")
    for name in list(TABLES)[:3]:
        data = Labels.of(data_dir, name)
        y, noisy, truth = (data.rows[c] for c in ("target", "attribute_noisy", "attribute_true"))
        estimates = (
            estimate_groups(data.x, y, noisy, checked=sampled(truth, draw), random_state=draw)
            for draw in range(draws)
        )
        low, high = np.array([estimate.noise_rate_interval for estimate in estimates]).T
        covers = ((low <= data.wrong) & (data.wrong <= high)).sum()
        row(name, f"{data.wrong:.1%}", str(covers), f"{(high - low).max():.3f}")
    sizes, proxy = data.rows.groupby([y, truth]).size(), data.rows.filter(like="p_")
    row, misses = table("COMPAS, from `proxy`", "mean miss of a group's size"), []
    for draw in [None, *range(draws)]:
        more = {} if draw is None else {"checked": sampled(truth, draw)}
        found = estimate_groups(data.x, y, proxy=proxy, random_state=draw or 0, **more)
        misses.append(np.abs(found.memberships.sum(0) / sizes[list(found.groups)] - 1).mean())
    row("alone", f"{misses[0]:.1%}")
    row(f"and {N_CHECKED} checked rows", f"{np.mean(misses[1:]):.1%}")


def votes(data_dir, seeds):
    """Each seed shuffles a row's votes, and holds two of them out."""
    from crowdkit.aggregation import DawidSkene, MajorityVote

    data = Labels.of(data_dir, "CEBaB, one crowd worker's vote")
    row = table("votes a row", "majority", "Dawid-Skene", "wgdro")
    for n in (1, 2, 3):
        agreement = []
        for seed in seeds:
            every = np.random.default_rng(seed).permuted(data.rows.filter(like="vote_"), axis=1)
            seen = pd.DataFrame(every[:, :n])
            long = seen.stack().rename_axis(["task", "worker"]).rename("label").reset_index()
            guesses = [
                peer.fit_predict(long).sort_index() for peer in (MajorityVote(), DawidSkene())
            ]
            found = estimate_groups(data.x, data.rows["target"], votes=seen, random_state=seed)
            guesses.append([found.groups[group][1] for group in found.memberships.argmax(1)])
            agreement.append([(np.array(g)[:, None] == every[:, 3:]).mean() for g in guesses])
        row(str(n), *(f"{100 * share:.1f}" for share in np.mean(agreement, 0)))


if __name__ == "__main__":
    parts = ["training", "checked", "votes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=100)
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    seeds = range(flags.seeds)
    jobs = {
        "training": (training, seeds),
        "checked": (checked, flags.draws),
        "votes": (votes, seeds),
    }
    with one_thread():
        for part in flags.only:
            jobs[part][0](flags.data_dir, jobs[part][1])
