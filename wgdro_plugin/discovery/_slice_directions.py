"""Slices as one end of a direction in the features, for embeddings and wide tables.

The direction is a ridge from the features to the loss, after Jain et al. (2022).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from wgdro_plugin.discovery._slice_search import FEWEST_ROWS, MOST_SLICES, SearchRows

Coordinates = Callable[[np.ndarray], np.ndarray]  # from row numbers to principal components
_N_FOLDS = 5
_STRENGTH = 0.5  # times the largest variance of the features
_SHARES = np.geomspace(0.005, 0.15, 20)  # of the class; a larger slice is less alike
_LEAST_GAIN = 3.0  # for each cluster
_MOST_OVERLAP, _NEARLY = 0.15, 0.9


@dataclass(frozen=True)
class Direction:
    coordinates: Coordinates
    slopes: np.ndarray
    threshold: float
    searched: np.ndarray  # sorted rows, whose losses the slopes have seen
    own_scores: np.ndarray  # theirs, from slopes that have not

    def scores(self, rows: np.ndarray) -> np.ndarray:
        scores = self.coordinates(rows) @ self.slopes
        is_searched = np.isin(rows, self.searched)
        scores[is_searched] = self.own_scores[np.searchsorted(self.searched, rows[is_searched])]
        return scores - self.threshold


def find_directions(coordinates: Coordinates, search: SearchRows, seed: int) -> list[Direction]:
    """One for all the failures, or one for each cluster of them if those are unrelated."""
    z = coordinates(search.rows).astype(float)
    centre = z.mean(0)
    unit = np.unique(search.units, return_inverse=True)[1]
    fold = np.random.default_rng(seed).permutation(unit.max() + 1)[unit] % _N_FOLDS
    clusterings = _failure_clusters(z, search.loss, seed)
    targets = search.loss[:, None] * np.hstack(clusterings)
    slopes, scores = _ridge(z - centre, targets, search.weights, fold)
    columns = zip(targets.T, slopes.T, (scores + centre @ slopes).T, strict=True)
    best: list[Direction] = []
    for clusters in clusterings:
        found = []
        for target, own_slopes, own in islice(columns, clusters.shape[1]):
            threshold = _threshold(own, replace(search, loss=target))
            if search.gain(own > threshold) > _LEAST_GAIN * clusters.shape[1]:
                found.append(Direction(coordinates, own_slopes, threshold, search.rows, own))
        if len(found) > len(best) and (not best or _are_as_clear(found, best, search)):
            best = found
    return best


def _failure_clusters(z: np.ndarray, loss: np.ndarray, seed: int) -> list[np.ndarray]:
    """For 1, 2, ... clusters of the rows with a high loss, a mask (rows, clusters)."""
    from sklearn.cluster import KMeans

    failed, clusterings = z[loss > loss.mean()], [np.ones((len(z), 1), bool)]
    most = min(MOST_SLICES, len(np.unique(failed, axis=0)) // FEWEST_ROWS)
    for k in range(2, most + 1):
        clusters = KMeans(k, n_init=3, random_state=seed).fit(failed).predict(z)
        clusterings.append(clusters[:, None] == np.arange(k))
    return clusterings


def _are_as_clear(more: list[Direction], fewer: list[Direction], search: SearchRows) -> bool:
    """Whether `more` hardly overlap, and together fail as surely and as badly as `fewer`."""
    new, old = (sum(d.own_scores > d.threshold for d in side) for side in (more, fewer))
    new, old, overlap = np.greater(new, 0), np.greater(old, 0), np.greater(new, 1).sum()
    return bool(
        overlap <= _MOST_OVERLAP * new.sum()
        and search.gain(new) >= _NEARLY * search.gain(old)
        and search.loss[new].mean() >= _NEARLY * search.loss[old].mean()
    )


def _threshold(scores: np.ndarray, search: SearchRows) -> float:
    counts = np.maximum(np.multiply(_SHARES, len(scores)).astype(int), 2 * FEWEST_ROWS)
    thresholds = np.sort(scores)[::-1][counts.clip(max=len(scores) // 2)]
    return max(thresholds.tolist(), key=lambda each: search.gain(scores > each))


def _ridge(
    z: np.ndarray, targets: np.ndarray, weights: np.ndarray, fold: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the folds' slopes, and each row's scores from the fold that did not see it."""
    weighted = z * weights[:, None]
    gram = weighted.T @ z
    gram += (_STRENGTH * np.linalg.eigvalsh(gram)[-1] + 1e-9) * np.eye(len(gram))
    slopes, scores = [], np.zeros(targets.shape)
    for held in (fold == number for number in range(_N_FOLDS)):
        centred = targets[~held] - np.average(targets[~held], 0, weights[~held])
        own = np.linalg.solve(gram - weighted[held].T @ z[held], weighted[~held].T @ centred)
        slopes.append(own)
        scores[held] = z[held] @ own
    return np.mean(slopes, axis=0), scores
