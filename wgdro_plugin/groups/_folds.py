"""Folds that keep the copies of a row together, so that no probe sees a row that it scores."""

from dataclasses import dataclass

import numpy as np

N_FOLDS = 5
_COPIED_LABELS = 0.95  # equal rows that agree less often were labelled one by one


@dataclass(frozen=True)
class Folds:
    held_out: np.ndarray  # (folds, rows): a mask for each fold
    counts: np.ndarray  # per row: false where its label only repeats an earlier row's

    @classmethod
    def of(cls, sets: np.ndarray, label: np.ndarray, seed: int) -> "Folds":
        """Stratified by `label`. Rows with the same number in `sets` are copies."""
        _, first, member = np.unique(sets, return_index=True, return_inverse=True)
        original = first[member]
        firsts, position = np.unique(original, return_inverse=True)
        shuffled = np.random.default_rng(seed).permutation(len(firsts))
        order = shuffled[np.argsort(label[firsts][shuffled], kind="stable")]
        fold = np.empty(len(firsts), int)
        fold[order] = np.arange(len(firsts)) % N_FOLDS
        is_copy = original != np.arange(len(sets))
        copied = (label == label[original])[is_copy].sum() >= _COPIED_LABELS * is_copy.sum()
        return cls(fold[position] == np.arange(fold.max() + 1)[:, None], ~(is_copy & copied))
