"""Early stopping for boosting."""

from collections.abc import Iterable

import numpy as np

from trees._engine.tree import Tree
from trees._inputs import Sample
from trees._losses import mean_loss
from wgdro_plugin._errors import InputError


def split_for_validation(sample: Sample, fraction: float, seed: int) -> tuple[Sample, Sample]:
    """Each class of each environment gives its share of rows or subjects, and keeps one."""
    kinds = sample.environments
    if sample.n_classes:
        kinds = kinds * sample.n_classes + sample.y
    unit = np.arange(len(kinds))
    if sample.subjects is not None:
        _, first, unit = np.unique(sample.subjects, return_index=True, return_inverse=True)
        kinds = kinds[first]
    order = np.lexsort((np.random.default_rng(seed).random(len(kinds)), kinds))
    is_due = np.diff(np.floor(np.arange(len(kinds) + 1) * fraction)) > 0
    is_held = np.zeros(len(kinds), np.bool_)
    is_held[order] = is_due & (np.diff(kinds[order], prepend=-1) == 0)
    is_held = is_held[unit]
    if not is_held.any():
        raise InputError(
            f"early stopping has no row to hold out, at {fraction:g} of {len(kinds):,}. "
            "Raise validation_fraction, or turn early_stopping off"
        )
    return sample.subset(~is_held), sample.subset(is_held)


def best_rounds(rounds: Iterable[list[Tree]], held: Sample, patience: int) -> list[list[Tree]]:
    """The rounds up to the least loss on `held`. No more are drawn after `patience` worse ones."""
    drawn: list[list[Tree]] = []
    scores, least, n_best = np.zeros((held.n_columns, len(held.y))), np.inf, 1
    for trees in rounds:
        drawn.append(trees)
        for output, tree in zip(scores, trees, strict=True):
            output += tree.value[:, 0].take(tree.apply(held.X))
        if (loss := mean_loss(scores, held)) < least:
            least, n_best = loss, len(drawn)
        elif len(drawn) - n_best >= patience:
            break
    return drawn[:n_best]
