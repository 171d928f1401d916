"""Deep feature reweighting (Kirichenko et al. 2023). It fits on validation data."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import register
from wgdro_plugin._settings import SEED, Config, Setting
from wgdro_plugin.algorithms._method import LastLayer
from wgdro_plugin.algorithms._weighted_sums import ERM
from wgdro_plugin.data._observed import MISSING, Observed

_INVERSE_PENALTIES = (1.0, 0.7, 0.3, 0.1, 0.07, 0.03, 0.01)


@register
class DFR(ERM):
    """Averages L1-penalised last layers, each fitted on a group-balanced validation subset."""

    fits_on_validation = needs_classes = True
    n_subsets = Setting("dfr_subsets", int, 20, "last layers averaged", within="[1, inf)")
    scaled_by = Setting(
        "dfr_scaler", str, "train", "the rows that scale the features", choices=("train", "val")
    )
    settings = (n_subsets, scaled_by)

    @classmethod
    def refit(
        cls,
        features: np.ndarray,
        val: Observed,
        train_features: Callable[[], np.ndarray],
        config: Config,
    ) -> LastLayer:
        y, group, subjects, n_classes = val.y, val.group, val.subjects, val.space.n_classes
        rng = np.random.default_rng(SEED.of(config))
        groups = [np.flatnonzero(group == g) for g in np.unique(group[group != MISSING])]
        groups = [rng.permutation(rows) for rows in groups if len(rows) > 1]
        if len(groups) < 2:
            raise InputError("DFR needs two labelled validation groups of two rows. Label more")
        fitted, held_back = _halves(groups, np.arange(len(y)) if subjects is None else subjects)
        scaling = train_features() if cls.scaled_by.of(config) == "train" else features
        scaler = StandardScaler().fit(scaling.astype(np.float64))
        x = scaler.transform(features.astype(np.float64))

        def fit(groups: list[np.ndarray], inverse_penalty: float) -> np.ndarray:
            size = min(map(len, groups))
            subset = np.concatenate([rng.choice(rows, size, replace=False) for rows in groups])
            return _one_against_rest(x[subset], y[subset], n_classes, inverse_penalty)

        def held_back_score(inverse_penalty: float) -> float:
            layer = fit(fitted, inverse_penalty)
            correct = (x @ layer[:, :-1].T + layer[:, -1]).argmax(1) == y
            return float(min(correct[rows].mean() for rows in held_back))

        score, best = max((held_back_score(c), c) for c in _INVERSE_PENALTIES)
        layer = np.mean([fit(groups, best) for _ in range(cls.n_subsets.of(config))], axis=0)
        weight = layer[:, :-1] / scaler.scale_
        return LastLayer(weight, layer[:, -1] - weight @ scaler.mean_, score, {"dfr_c": best})


def _halves(groups: list[np.ndarray], subjects: np.ndarray) -> list[list[np.ndarray]]:
    """Each group's rows to fit on, and to hold back. A subject's rows stay in one half."""
    half = np.full(subjects.max() + 1, -1)
    for rows in sorted(groups, key=len):
        own = pd.unique(subjects[rows])
        free, first = own[half[own] < 0], (half[own] == 0).sum() > (half[own] == 1).sum()
        half[free] = (np.arange(len(free)) + first) % 2
    parts = ([rows[half[subjects[rows]] == side] for rows in groups] for side in (0, 1))
    halves = [[rows for rows in part if len(rows)] for part in parts]
    if min(map(len, halves)) < 2:
        raise InputError("DFR needs two labelled validation groups of two subjects. Label more")
    return halves


def _one_against_rest(x: np.ndarray, y: np.ndarray, n_classes: int, c: float) -> np.ndarray:
    """(classes, features + 1): the weights, then the bias."""
    layer = np.zeros((n_classes, x.shape[1] + 1))
    for label in range(n_classes):
        is_label = y == label
        if is_label.all() or not is_label.any():
            layer[label, -1] = 10 if is_label.any() else -10
        elif n_classes > 2 or label == 1:
            model = LogisticRegression(C=c, l1_ratio=1, solver="liblinear", random_state=0)
            model.fit(x, is_label)
            layer[label] = [*model.coef_[0], model.intercept_[0]]
    return layer
