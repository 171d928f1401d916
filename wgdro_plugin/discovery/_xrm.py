"""Cross-risk minimisation (Pezeshki et al. 2024): groups from no label at all.

Two linear twins each train on half of the rows, and take over each other's confident mistakes.
They settle on the easiest cue, and the rows on which it fails are each class's minority.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.utils.extmath import randomized_svd

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.data._units import first_rows
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups._ridge import class_margins

_AXES, _STEPS, _MOST_ROWS = 64, 400, 20_000
_MEAN_OVER_SPREAD = 3.3  # a large mean acts as a bias that is learned first
_FEWEST_MISSED = 10
_LEAST_MARGIN_RATIO, _LEAST_LIFT, _LEAST_SKILL = 0.32, 0.09, 0.3


@dataclass(frozen=True)
class Twins:
    weights: np.ndarray  # (features, twins, classes)
    bias: np.ndarray  # (twins, classes)
    on_components: bool

    def logits(self, split: Split) -> np.ndarray:
        x = split.z if self.on_components else split.features
        return np.tensordot(x, self.weights, 1) + self.bias

    def missed(self, split: Split) -> np.ndarray:
        """The rows that either twin gets wrong."""
        return (self.logits(split).argmax(2) != split.observed.y[:, None]).any(1)


@dataclass(frozen=True)
class InferredGroups:
    """Group 2c holds the majority of class c, and 2c + 1 its minority."""

    twins: Twins | None  # None where no shortcut was found

    def __call__(self, split: Split) -> np.ndarray:
        missed = self.twins.missed(split) if self.twins else 0
        return one_hot(2 * split.observed.y + missed, 2 * split.observed.space.n_classes)


def fit_xrm(train: Split, seed: int) -> GroupEstimate:
    if train.observed.numbers is not None:
        raise InputError("XRM needs classes, and the target holds numbers. Label some rows instead")
    rng = np.random.default_rng([seed, 5])
    rows = rng.permutation(len(train))[:_MOST_ROWS]
    units = first_rows(train.units[rows])
    twins = _fit_twins(train, rows, (rng.random(len(rows)) < 0.5)[units], rng)
    share = twins.missed(train).mean()
    if doubt := _doubt(train, rows, twins, units, seed):
        inferred = InferredGroups(None)
        note = f"XRM found no shortcut: {doubt}. The groups are the classes."
    else:
        inferred = InferredGroups(twins)
        note = (
            f"XRM found a cue that misleads on {share:.1%} of the training rows, and made those "
            "each class's minority. It cannot know whether that cue is a shortcut: look at them."
        )
    return GroupEstimate(
        memberships=inferred(train), note=note, _warns=bool(doubt), _inferred=inferred
    )


def _fit_twins(
    train: Split, rows: np.ndarray, in_first: np.ndarray, rng: np.random.Generator
) -> Twins:
    """On the leading axes of the uncentred features, since their spreads say what is easy."""
    x = train.features[rows]
    spreads = x.std(0, dtype=np.float64)
    # In a table one column's unit could hide all others.
    has_units = spreads.max() > 10 * np.median(spreads) and (
        spreads.max() ** 2 > 0.1 * (spreads**2).sum()
    )
    x = train.z[rows] if has_units else x
    axes = randomized_svd(x, min(_AXES, *x.shape), random_state=0)[2].T
    x = x @ axes
    wanted = _MEAN_OVER_SPREAD**2 * np.linalg.eigvalsh(np.atleast_2d(np.cov(x.T)))[-1]
    constant = np.sqrt(max(wanted - x.mean(0) @ x.mean(0), 0))
    x = np.column_stack([x, np.full(len(x), constant)])
    scale = np.linalg.norm(x, 2) / np.sqrt(len(x)) or 1.0
    n_classes, y = train.observed.space.n_classes, train.observed.y[rows]
    weights = _descend((x / scale).astype(np.float32), y, n_classes, in_first, rng) / scale
    return Twins(np.tensordot(axes, weights[:-1], 1), constant * weights[-1], bool(has_units))


def _descend(
    x: np.ndarray, y: np.ndarray, n_classes: int, in_first: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Weights (features, twins, classes). The step size is 1, as is the top second moment."""
    weights, columns = np.zeros((2 * n_classes, x.shape[1]), np.float32), x.T.copy()
    twin, every = np.where(in_first, 0, 1), np.arange(len(y))
    for _ in progress_bar(range(_STEPS), "looking for a shortcut"):
        chances = softmax((weights @ columns).reshape(2, n_classes, -1), axis=1)
        held_out, cell = np.where(in_first, chances[1], chances[0]), twin * n_classes + y
        row_weights = np.zeros((2, 1, len(y)), np.float32)
        row_weights[twin, 0, every] = 1 / (n_classes * np.bincount(cell)[cell])
        chances[twin, y, every] -= 1
        weights -= (chances * row_weights).reshape(2 * n_classes, -1) @ x
        flips = rng.random(len(y)) < (n_classes * held_out.max(0) - 1) / (n_classes - 1)
        y = np.where(flips, held_out.argmax(0), y)
    return weights.T.reshape(-1, 2, n_classes)


def _doubt(train: Split, rows: np.ndarray, twins: Twins, units: np.ndarray, seed: int) -> str:
    """Why the twins' mistakes mark no shortcut, or "". Training for such groups does harm."""
    missed, y, z = twins.missed(train)[rows], train.observed.y[rows], train.z[rows]
    if missed.sum() < _FEWEST_MISSED:
        return "the easiest cue gets nearly every row right"
    folds = Folds.of(units, 2 * y + missed, seed).held_out
    plain, balanced = (class_margins(z, y, g, folds, 1.0) > 0 for g in (y, 2 * y + missed))
    chance = 1 / train.observed.space.n_classes
    worst = min(balanced[part].sum() / max(part.sum(), 1) for part in (missed, ~missed))
    if worst < chance + _LEAST_SKILL * (1 - chance):
        return "no other cue gets right the rows on which the easiest one fails"
    second, first = np.sort(twins.logits(train)[rows].mean(1))[:, -2:].T
    margins = first - second
    if np.median(margins[missed]) < _LEAST_MARGIN_RATIO * np.median(margins[~missed]):
        return "the easiest cue fails only on borderline rows"
    if balanced[missed].mean() - plain[missed].mean() < _LEAST_LIFT:
        return "a plain model does about as well on the rows where the easiest cue fails"
    return ""
