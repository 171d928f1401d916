"""The demo's runs, table and plot."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from wgdro_plugin._files import atomic_write
from wgdro_plugin._render import text_table
from wgdro_plugin._runtime import one_thread, progress_bar
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._split import Examples
from wgdro_plugin.data.loaders._digits import SHORTCUT_SHARE, SIDE, digits_on_photos
from wgdro_plugin.groups._pipeline import find_groups
from wgdro_plugin.models._stored import class_logits
from wgdro_plugin.training._config import resolve_config
from wgdro_plugin.training._fit import fit_model
from wgdro_plugin.training._scoring import Scorer

_COLOURS = {"ERM": "#777777", "GroupDRO": "#d55e00", "WGDRO_EM": "#0072b2"}
_RATES = (0.0, 0.1, 0.3, 0.5)
_SEEDS = (0, 1, 2)


def run_demo(output_dir: str) -> None:
    dataset = digits_on_photos()
    print(
        f"Is the digit even or odd? In training, the background gives it away {SHORTCUT_SHARE:.0%}"
        f" of the time.\nWorst-group test accuracy, mean of {len(_SEEDS)} noise seeds:\n",
        flush=True,
    )
    table = [["group noise", *_COLOURS, "noise found"]]
    accuracies = np.empty((len(_RATES), len(_COLOURS), len(_SEEDS)))
    for row, rate in zip(accuracies, progress_bar(_RATES, "noise rates"), strict=True):
        noise = f"uniform:{rate}" if rate else "none"
        with one_thread():
            runs = np.array([[_run(dataset, a, noise, seed) for seed in _SEEDS] for a in _COLOURS])
        row[:] = runs[..., 0]
        found = "unknown" if np.isnan(mean := runs[-1, :, 1].mean()) else f"{mean:.1%}"
        table.append([noise, *(f"{accuracy:.1%}" for accuracy in row.mean(1)), found])
    print(text_table(table))
    path = Path(output_dir) / "demo.png"
    with atomic_write(path) as file:
        _plot(dataset, accuracies).savefig(file, format="png", dpi=130)
    print(f"\nThe plot is in {path}")


def _run(dataset: Dataset, algorithm: str, noise: str, seed: int) -> tuple[float, float]:
    """The worst-group test accuracy, and the estimated noise rate."""
    config = resolve_config({"algorithm": algorithm, "group_noise": noise, "seed": seed})
    train, val = dataset.training_splits(config)
    groups = find_groups(train, val, config, algorithm_class(algorithm))
    model = fit_model(train, groups.memberships, val, groups.validation, config).model
    predictions = class_logits(model, Examples(dataset.inputs[dataset.rows("test")])).argmax(1)
    worst = Scorer(dataset).figures("test", predictions)["worst_group_accuracy"]
    return worst, np.nan if groups.known_noise_rate is None else groups.known_noise_rate


def _plot(dataset: Dataset, accuracies: np.ndarray) -> Figure:
    figure = Figure(figsize=(9.5, 3.8), layout="constrained")
    examples, curves = figure.subplots(1, 2, width_ratios=[1, 1.1])
    train = dataset.rows("train")
    group = dataset.given(train).group
    assert isinstance(dataset.inputs, np.ndarray)
    images = np.array([dataset.inputs[train[group == g][:5]] for g in range(4)])
    tiles = np.pad(
        images.reshape(4, 5, SIDE, SIDE, 3),
        [(0, 0)] * 2 + [(1, 0)] * 2 + [(0, 0)],
        constant_values=1,
    )
    examples.imshow(np.vstack([np.hstack(row) for row in tiles]).clip(0, 1))
    labels = [f"{name}\n{(group == g).sum():,}" for g, name in enumerate(dataset.group_names)]
    examples.set(xticks=[], title="Training groups and their sizes", frame_on=False)
    examples.set_yticks((SIDE + 1) * (np.arange(4) + 0.5), labels)
    rates = 100 * np.array(_RATES)
    for (name, colour), runs in zip(_COLOURS.items(), 100 * accuracies.swapaxes(0, 1), strict=True):
        curves.plot(rates, runs.mean(1), "o-", color=colour, label=name)
        curves.fill_between(rates, runs.min(1), runs.max(1), color=colour, alpha=0.15, linewidth=0)
    curves.set(
        xlabel="wrong group labels (%)",
        ylabel="worst-group test accuracy (%)",
        title=f"Mean and range of {len(_SEEDS)} noise seeds",
    )
    curves.spines[["top", "right"]].set_visible(False)
    curves.legend(frameon=False)
    return figure
