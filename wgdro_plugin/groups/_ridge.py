"""Ridge regressions by fold, and those that weigh every group alike, however few its rows."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from wgdro_plugin.data._observed import one_hot


def indicator(codes: np.ndarray, n_codes: int) -> csr_array:
    """(codes, rows): multiplying by it sums the rows of each code."""
    entries = np.ones(len(codes), np.float32), (codes, np.arange(len(codes)))
    return csr_array(entries, shape=(n_codes, len(codes)))


def ridges(
    x: np.ndarray, t: np.ndarray, folds: np.ndarray, strengths: Sequence[float]
) -> np.ndarray:
    """(strengths, folds, features, targets): the slopes without each fold's rows."""
    parts = ((x[fold], t[fold].astype(x.dtype)) for fold in folds)
    grams, moments = zip(*((own.T @ own, own.T @ targets) for own, targets in parts), strict=True)
    gram, moment = (np.sum(each, 0, float) - each for each in (grams, moments))
    return np.array([np.linalg.solve(gram + s * np.eye(x.shape[1]), moment) for s in strengths])


def out_of_fold(z: np.ndarray, slopes: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each row's scores, by the slopes of the fold that did not see it."""
    scores = np.zeros((len(z), slopes.shape[2]))
    for fold, own in zip(folds, slopes, strict=True):
        scores[fold] = z[fold] @ own.astype(z.dtype)
    return scores


def contrasts(
    z: np.ndarray, y: np.ndarray, belief: np.ndarray, padding: float
) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and targets whose least squares learn the attribute from contrasts inside each class.

    Each class has its own intercept, so the slopes gain nothing by following the class. A group
    weighs as if it had `padding` more rows.
    """
    classes = indicator(y, y.max(initial=0) + 1)
    by_value = belief / (classes @ belief + padding)[y]
    weights = by_value.sum(1, keepdims=True)
    targets, weights = by_value / weights, (weights / weights.sum()).astype(z.dtype)
    totals, root = (classes @ weights).clip(min=1e-30), np.sqrt(weights)
    x, t = ((a - (classes @ (a * weights) / totals)[y]) * root for a in (z, targets))
    return x, t


def within_class_ridge(
    z: np.ndarray, y: np.ndarray, belief: np.ndarray, strength: float, padding: float
) -> np.ndarray:
    """The slopes (features, values) for these `contrasts`."""
    x, t = contrasts(z, y, belief, padding)
    if len(x) < x.shape[1]:
        return x.T @ np.linalg.solve(x @ x.T + strength * np.eye(len(x)), t)
    return np.linalg.solve(x.T @ x + strength * np.eye(x.shape[1]), x.T @ t.astype(x.dtype))


def class_margins(
    z: np.ndarray, y: np.ndarray, group: np.ndarray, folds: np.ndarray, strength: float
) -> np.ndarray:
    """How far a row's own class leads, under a ridge that has not seen the row."""
    weights, targets = 1 / np.bincount(group)[group], one_hot(y, y.max() + 1)
    weights /= weights.sum()
    centred, root = z - (weights @ z).astype(z.dtype), np.sqrt(weights).astype(z.dtype)[:, None]
    slopes = ridges(centred * root, (targets - weights @ targets) * root, folds, [strength])[0]
    scores = out_of_fold(centred, slopes, folds)
    return (scores * targets).sum(1) - np.where(targets, -np.inf, scores).max(1)
