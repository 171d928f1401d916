"""Which rows are worth labelling: those that may belong to a small group, or define a slice."""

import numpy as np

from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups._pipeline import denoise
from wgdro_plugin.groups._ridge import class_margins

_COMPONENTS = 32
_STRENGTH = 10.0  # times the components' mean variance: the model keeps to the easiest cues
_HARD_SHARE = 0.05
LIKE, UNLIKE = 0, 1


def choose_rows(train: Split, n: int, seed: int, val: Split | None = None) -> np.ndarray:
    """Up to `n` unlabelled rows, most useful first; if all have a label, unverified ones.

    The classes take turns. Three picks in four are rows that a simple model of the class gets
    wrong, and the fourth is random, so that the large groups are seen too. Where the labels so far
    show the attribute, one of those three goes to an uncertain row of a small group instead.
    """
    observed, rng = train.observed, np.random.default_rng([seed, 4])
    y, is_open = observed.y, ~observed.labeled
    if not is_open.any():
        is_open = observed.sources.verified == MISSING
    if not is_open.any():
        return np.zeros(0, np.int64)
    units, z = train.units, train.z[:, :_COMPONENTS]
    folds = Folds.of(units, y, seed).held_out
    margin = class_margins(z, y, y, folds, _STRENGTH * z.var(0).mean() or 1.0)
    worth = None if observed.labeled.all() else _worth(train, val, seed)
    # Another row of a unit teaches little more, so it waits until all others are taken.
    is_copy = (units != np.arange(len(y))) | np.isin(units, units[~is_open])
    jitter = rng.random(len(y))
    turn = np.where(is_open, n + 1 + jitter, np.inf)
    for label in np.unique(y):
        rows = np.flatnonzero((y == label) & is_open & ~is_copy)
        by_margin = rows[np.argsort(margin[rows], kind="stable")]
        rng.shuffle(by_margin[: round(_HARD_SHARE * len(rows))])
        hard = iter(by_margin)
        wanted = hard if worth is None else iter(rows[np.argsort(-worth[rows], kind="stable")])
        queues = [hard, iter(rng.permutation(rows)), hard, wanted]
        for pick in range(min(n, len(rows))):
            row = next(row for row in queues[pick % len(queues)] if turn[row] > n)
            turn[row] = pick + jitter[row]
    return np.argsort(turn, kind="stable")[: min(n, is_open.sum())]


def usefulness(memberships: np.ndarray) -> np.ndarray:
    """A label removes a row's uncertainty, which weighs most in the loss of a small group."""
    return (memberships * (1 - memberships)) @ (1 / np.maximum(memberships.sum(0), 1))


def _worth(train: Split, val: Split | None, seed: int) -> np.ndarray | None:
    """None where the labels so far do not tell the rows apart."""
    labels = np.concatenate([split.observed.attribute for split in (train, val) if split])
    if len(np.unique(labels[labels >= 0])) < 2:
        return None
    denoised = denoise(train, val, {"seed": seed})
    return None if denoised.is_blind else usefulness(denoised.estimate.memberships)


def slice_questions(
    scores: np.ndarray, y: np.ndarray, own_class: int, n: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `n` positions, and LIKE, UNLIKE or MISSING for each. `scores` are above 0 in the slice.

    The classes take turns, and the slice's own has half of all turns. There, rows of the slice
    alternate with random ones. In the others the trait may be common or rare, so both ends of the
    scores are asked, and random rows, for which there is no guess.
    """
    rng, guesses = np.random.default_rng([seed, 8]), np.full(len(y), MISSING)
    turn, labels = np.full(len(y), np.inf), np.unique(y)
    for label in labels:
        rows = np.flatnonzero(y == label)
        ranked, drawn = rows[np.argsort(-scores[rows], kind="stable")], rng.permutation(rows)
        if label == own_class:
            queues, pace = [ranked, drawn], 1
            guesses[rows] = np.where(scores[rows] > 0, LIKE, UNLIKE)
        else:
            queues, pace = [ranked[::-1], drawn, ranked[::-1], ranked], len(labels) - 1
            end = min(n // 4, len(rows) // 4)
            guesses[ranked[:end]], guesses[ranked[len(rows) - end :]] = LIKE, UNLIKE
        for pick in range(min(n, len(rows))):
            queue = queues[pick % len(queues)]
            turn[queue[np.isinf(turn[queue]).argmax()]] = (pick + rng.random()) * pace
    chosen = np.argsort(turn, kind="stable")[: min(n, len(y))]
    return chosen, guesses[chosen]
