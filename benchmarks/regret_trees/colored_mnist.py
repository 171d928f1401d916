"""Colored MNIST (Arjovsky et al.): accuracy where the colour reverses, and table 4.1."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from trees import RegretBoostingClassifier, RegretTreeClassifier, audit
from trees._scores import fitted
from wgdro_plugin._errors import InputError

from . import Tables, find_file, spread
from .generators import flipped

FLIP_RATES = (0.1, 0.2, 0.9)  # of the colour; the last is the test environment
_SOURCE = "torchvision.datasets.MNIST(DATA_DIR, download=True)"
_AUDITED_DEPTH = 13


def _load(data_dir: Path) -> tuple[np.ndarray, np.ndarray]:
    """The training digits at 14 by 14 pixels, and their labels."""
    images, labels = (
        np.fromfile(find_file(data_dir, f"MNIST/raw/train-{name}-ubyte", _SOURCE), np.uint8)
        for name in ("images-idx3", "labels-idx1")
    )
    images, labels = images[16:], labels[8:]
    if len(labels) == 0 or len(images) != len(labels) * 28 * 28:
        raise InputError(f"the MNIST files in {data_dir} are cut short. Get them from {_SOURCE}")
    return images.reshape(-1, 28, 28)[:, ::2, ::2].reshape(len(labels), -1), labels


def _coloured(images: np.ndarray, digits: np.ndarray, seed: int) -> tuple[np.ndarray, ...]:
    """Grey images, colours, classes and environments."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(digits))
    y = flipped(digits[order] < 5, 0.25, random)
    rates = np.resize(FLIP_RATES, len(y))
    return images[order].astype(np.float32), flipped(y, rates, random)[:, None], y, rates


def _in_channels(grey: np.ndarray, is_red: np.ndarray) -> np.ndarray:
    return np.hstack([grey * is_red, grey * ~is_red])


def run(data_dir: Path, seed: int = 0, repeats: int = 3) -> Tables:
    images, digits = _load(data_dir)
    channels, columns = [], []
    for run_seed in ((seed + i) % 2**32 for i in range(repeats)):
        grey, is_red, y, rates = _coloured(images, digits, run_seed)
        models = _models(run_seed)
        blind = _accuracies({"blind to the colour": models["plain boosting"]}, grey, y, rates)
        channels.append(_accuracies(models, _in_channels(grey, is_red), y, rates) | blind)
        columns.append(_accuracies(models, np.hstack([grey, is_red]), y, rates) | blind)
    yield (
        f"Test accuracy with the digit in a red or a green channel, {repeats} seeds",
        spread(channels),
    )
    yield f"Test accuracy with grey pixels and a colour column, {repeats} seeds", spread(columns)

    grey, is_red, y, rates = _coloured(images, digits, seed)
    X = _in_channels(grey, is_red)
    tree = DecisionTreeClassifier(max_depth=_AUDITED_DEPTH, random_state=seed).fit(X, y)
    table: pd.DataFrame = audit(tree, X, y, rates).by_depth()
    yield "Table 4.1: an ordinary tree's regret on all three environments, by depth", table


def _models(seed: int) -> dict[str, Any]:
    return {
        "boosting, contrast 100": RegretBoostingClassifier(regret_weight=100, random_state=seed),
        "tree, contrast 100": RegretTreeClassifier(
            regret="contrast", regret_weight=100, max_depth=5
        ),
        "tree, threshold 1000": RegretTreeClassifier(regret_weight=1000, max_depth=5),
        "plain tree": DecisionTreeClassifier(max_depth=10, random_state=seed),
        "plain forest": RandomForestClassifier(10, max_depth=10, random_state=seed),
        "plain boosting": HistGradientBoostingClassifier(
            max_iter=60, max_depth=3, early_stopping=False, random_state=seed
        ),
    }


def _accuracies(
    models: dict[str, Any], X: np.ndarray, y: np.ndarray, rates: np.ndarray
) -> dict[str, float]:
    test = rates == FLIP_RATES[-1]
    training = X[~test], y[~test], rates[~test]
    return {name: fitted(m, *training).score(X[test], y[test]) for name, m in models.items()}
