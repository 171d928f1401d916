"""The figures of docs/model_benchmarks.md: chosen labels, validation labels, words, and no labels.

    python benchmarks/few_labels.py DATA_DIR [--only curves tables ways words] [--images FOLDER]

DATA_DIR holds waterbirds_resnet50.npz, waterbirds_dinov2s.npz, waterbirds_metadata.csv,
tabular/adult.csv and text/cebab.csv. FOLDER is waterbirds_v1.0, which "words" needs.
"""

import argparse
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._runtime import one_thread
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.backbones._image_text_model import IMAGE_MODEL
from wgdro_plugin.backbones._inputs import Images
from wgdro_plugin.backbones._zero_shot import likeliest_descriptions
from wgdro_plugin.data._evidence import MODEL, Evidence
from wgdro_plugin.data._observed import MISSING, Observed
from wgdro_plugin.data.loaders._load import load_dataset
from wgdro_plugin.groups._pipeline import find_groups
from wgdro_plugin.labelling._choice import choose_rows
from wgdro_plugin.models._stored import class_logits
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._fit import fit_model

BUDGETS = (25, 50, 100, 200, 400)
BACKBONES = {"ResNet-50": "waterbirds_resnet50.npz", "DINOv2": "waterbirds_dinov2s.npz"}
WORDS = [("a forest", "a lake or the sea"), ("land background", "water background")]


class Case:
    """The steps of `wgdro train`. The data's own attribute answers the questions, and scores."""

    def __init__(self, scored_on, **settings):
        self.settings = settings
        config = resolve_config(settings)
        self.dataset = dataset = load_dataset(config)
        self.train, self.val = dataset.training_splits(config)
        self.truth, self.val_truth = self.train.observed.attribute, self.val.observed.attribute
        rows = dataset.rows(scored_on)
        self.scored = self.train.held_out(dataset.inputs[rows], dataset.given(rows))

    def label(self, rows=(), answers=None, *, in_val=False):
        """`answers` are a model's. Otherwise the rows' true values are known."""
        rows, attribute = np.asarray(rows, int), np.full(len(self.truth), MISSING)
        attribute[rows] = self.truth[rows] if answers is None else answers
        held_out = self.val_truth if in_val else np.full(len(self.val_truth), MISSING)
        for split, labels in ((self.train, attribute), (self.val, held_out)):
            split.observed = Observed.of(split.observed.y, labels, self.dataset.space)
        if len(rows):
            more = {"verified": attribute} if answers is None else {"votes": {MODEL: attribute}}
            evidence = Evidence.of(np.full(len(attribute), MISSING), **more)
            self.train.observed = replace(self.train.observed, evidence=evidence)
        return self

    def chosen(self, n, seed):
        """Where the data has no answer the row is skipped, and the next one is asked."""
        rows = choose_rows(self.label().train, 4 * n, seed)
        return rows[self.truth[rows] != MISSING][:n]

    def in_two_rounds(self, n, seed):
        first = self.chosen(n // 2, seed)
        return np.append(first, choose_rows(self.label(first).train, n // 2, seed, self.val))

    def random(self, n, seed):
        return np.random.default_rng(seed).permutation(np.flatnonzero(self.truth != MISSING))[:n]

    def worst_group(self, seed, algorithm="WGDRO_EM"):
        config = resolve_config(self.settings | {"seed": seed, "algorithm": algorithm})
        with one_thread():
            groups = find_groups(self.train, self.val, config, algorithm_class(algorithm))
            memberships = groups.memberships
            model = fit_model(self.train, memberships, self.val, groups.validation, config).model
        if groups.known_noise_rate:
            print(f"(seed {seed} finds {groups.known_noise_rate:.1%} noise)")
        observed = self.scored.observed
        correct = pd.Series(class_logits(model, self.scored).argmax(1) == observed.y)
        return 100 * correct.groupby(observed.group).mean().drop(MISSING, errors="ignore").min()

    def scores(self, pick, n):
        return [self.label(pick(self, n, seed)).worst_group(seed) for seed in SEEDS]

    def controls(self):
        """No labels, with the classes balanced; and every label."""
        none = self.label().worst_group(0, "ClassBalancedERM")
        return none, self.label(np.arange(len(self.truth)), in_val=True).worst_group(0, "GroupDRO")


def spread(values):
    return f"{np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}"


def table(*header):
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    return lambda *cells: print(f"| {' | '.join(map(str, cells))} |", flush=True)


@cache
def waterbirds(backbone):
    return Case(flags.scored_on, data=str(flags.data_dir / BACKBONES[backbone]))


def curves():
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for axes, backbone in zip(figure.subplots(1, 2, sharey=True), BACKBONES, strict=True):
        case, row = waterbirds(backbone), table(backbone, *map(str, flags.budgets))
        for pick in (Case.chosen, Case.random):
            scores = np.array([case.scores(pick, n) for n in flags.budgets])
            row(pick.__name__, *map(spread, scores))
            axes.plot(flags.budgets, scores.mean(1), "o-", label=pick.__name__)
            axes.fill_between(flags.budgets, scores.min(1), scores.max(1), alpha=0.15)
        none, every = case.controls()
        print(f"\nNo label, classes balanced: {none:.1f}. Every label: {every:.1f}.")
        axes.axhline(every, color="black", linestyle="--", linewidth=1, label="every label")
        axes.axhline(none, color="gray", linestyle=":", label="no label, classes balanced")
        axes.set(xscale="log", title=f"Waterbirds, {backbone}", xlabel="labels in all")
        axes.set_xticks(flags.budgets, map(str, flags.budgets))
        axes.minorticks_off()
    figure.axes[0].set_ylabel(f"worst-group {flags.scored_on} accuracy (%)")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(flags.plot, dpi=110)


def tables():
    reviews = {
        "data": str(flags.data_dir / "text/cebab.csv"),
        "target": "sentiment",
        "text_column": "review",
        "backbone": "sentence-transformers/all-MiniLM-L6-v2",
    }
    people = {"data": str(flags.data_dir / "tabular/adult.csv"), "target": "income"}
    cases = {
        "CEBaB, `food`": reviews | {"attribute": "food"},
        "CEBaB, `service`": reviews | {"attribute": "service"},
        "Adult, `sex`": people | {"attribute": "sex"},
    }
    picks = [(pick, n) for n in (100, 400) for pick in (Case.chosen, Case.random)]
    row = table("", "no label", *(f"{n} {pick.__name__}" for pick, n in picks), "every label")
    for name, settings in cases.items():
        case = Case(flags.scored_on, **settings)
        none, every = case.controls()
        row(name, f"{none:.1f}", *(spread(case.scores(*pick)) for pick in picks), f"{every:.1f}")


def ways():
    row, cases = table("", *BACKBONES), [waterbirds(backbone) for backbone in BACKBONES]
    runs = {
        "50 chosen, then 50 more": lambda c, s: c.label(c.in_two_rounds(100, s)).worst_group(s),
        "validation labels alone": lambda c, s: c.label(in_val=True).worst_group(s),
        "no label, XRM": lambda c, s: c.label().worst_group(s, "XRM"),
    }
    for name, run in runs.items():
        row(name, *(spread([run(case, seed) for seed in SEEDS]) for case in cases))


def words():
    files = pd.read_csv(flags.data_dir / "waterbirds_metadata.csv")["img_filename"]
    images, case = Images([str(flags.images / file) for file in files]), waterbirds("ResNet-50")
    chosen = [case.chosen(100, seed) for seed in SEEDS]
    row, asked = table("words", "answers right", "ResNet-50"), np.concatenate(chosen)
    for descriptions in WORDS:
        items = images[case.dataset.rows("train")[asked]]
        answers = likeliest_descriptions(items, descriptions, IMAGE_MODEL)
        runs = zip(SEEDS, chosen, np.split(answers, len(SEEDS)), strict=True)
        scores = [case.label(rows, guesses).worst_group(seed) for seed, rows, guesses in runs]
        row(
            " / ".join(descriptions), f"{(answers == case.truth[asked]).mean():.1%}", spread(scores)
        )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (curves, tables, ways, words)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--only", nargs="+", choices=jobs, default=list(jobs))
    parser.add_argument("--images", type=Path, default=Path("waterbirds_v1.0"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--budgets", type=int, nargs="+", default=BUDGETS)
    parser.add_argument("--scored_on", choices=("val", "test"), default="test")
    parser.add_argument("--plot", default="few_labels.png")
    flags = parser.parse_args()
    SEEDS = range(flags.seeds)
    for part in flags.only:
        jobs[part]()
