"""Ridge regressions that weigh every group alike, however few its rows."""

import numpy as np
from scipy.sparse import csr_array

from wgdro_plugin.data._observed import one_hot


def indicator(codes: np.ndarray, n_codes: int) -> csr_array:
    """(codes, rows): multiplying by it sums the rows of each code."""
    entries = np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))
    return csr_array(entries, shape=(n_codes, len(codes)))


def within_class_ridge(
    z: np.ndarray, y: np.ndarray, belief: np.ndarray, strength: float, padding: float
) -> np.ndarray:
    """Slopes (features, values) for the attribute, from contrasts inside each class.

    Each class has its own intercept, so the slopes gain nothing by following the class. A group
    weighs as if it had `padding` more rows.
    """
    if not len(y):
        return np.zeros((z.shape[1], belief.shape[1]))
    x, t = _contrasts(z, y, belief, padding)
    if len(x) < x.shape[1]:
        return x.T @ np.linalg.solve(x @ x.T + strength * np.eye(len(x)), t)
    return np.linalg.solve(x.T @ x + strength * np.eye(x.shape[1]), x.T @ t.astype(x.dtype))


def out_of_fold_ridge(
    z: np.ndarray,
    y: np.ndarray,
    belief: np.ndarray,
    folds: np.ndarray,
    strength: float,
    padding: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each fold's slopes, and each row's centred scores from the fold that did not see it."""
    return _out_of_fold(z - z.mean(0), *_contrasts(z, y, belief, padding), folds, strength)


def _contrasts(
    z: np.ndarray, y: np.ndarray, belief: np.ndarray, padding: float
) -> tuple[np.ndarray, np.ndarray]:
    """The inputs and targets of the least squares: centred in each class, and weighted."""
    classes = indicator(y, y.max() + 1)
    by_value = belief / (classes @ belief + padding)[y]
    weights = by_value.sum(1, keepdims=True)
    targets, weights = by_value / weights, (weights / weights.sum()).astype(z.dtype)
    totals, root = (classes @ weights).clip(min=1e-30), np.sqrt(weights)
    x, t = ((a - (classes @ (a * weights) / totals)[y]) * root for a in (z, targets))
    return x, t


def _out_of_fold(
    z: np.ndarray, x: np.ndarray, t: np.ndarray, folds: np.ndarray, strength: float
) -> tuple[np.ndarray, np.ndarray]:
    parts = [(x[fold].T @ x[fold], x[fold].T @ t[fold]) for fold in folds]
    gram = sum(part[0].astype(np.float64) for part in parts) + strength * np.eye(z.shape[1])
    moment, scores = sum(part[1] for part in parts), np.zeros(t.shape)
    slopes = [np.linalg.solve(gram - own_gram, moment - own) for own_gram, own in parts]
    for fold, own in zip(folds, slopes, strict=True):
        scores[fold] = z[fold] @ own
    return np.array(slopes), scores


def class_margins(
    z: np.ndarray, y: np.ndarray, group: np.ndarray, folds: np.ndarray, strength: float
) -> np.ndarray:
    """How far a row's own class leads, under a ridge that has not seen the row.

    `folds` holds a mask for each fold. All folds share one centre.
    """
    weights, targets = 1 / np.bincount(group)[group], one_hot(y, y.max() + 1)
    weights /= weights.sum()
    centred, root = z - (weights @ z).astype(z.dtype), np.sqrt(weights).astype(z.dtype)[:, None]
    x, t = centred * root, (targets - weights @ targets) * root
    scores = _out_of_fold(centred, x, t, folds, strength)[1]
    return (scores * targets).sum(1) - np.where(targets, -np.inf, scores).max(1)
