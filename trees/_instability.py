"""Which features have an effect that differs between environments by more than chance.

A feature must fail two tests. The first sees it alone, and is not misled by shifts in the class
shares or in other features' effects. The second sees what a pooled model leaves unexplained, and
is not misled by shifts in the features' distribution.

Both are χ² tests on the feature's 2 to 8 bins, and one for missing values: are the mean residuals
of the (environment, bin) cells more than a term for the environment plus one for the bin? The worst
feature is named with any near copy of it, and gets its own effect in each environment before the
rest are tested again. In regression, the least excess refers to the target's whole variance.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from trees._engine.binned import MAX_BINS, bin_features
from trees._engine.boosted.growers import histogram_grower
from trees._engine.boosted.state import Newton
from trees._engine.compiled import add_to_cell, kernel
from trees._engine.state import ORDINARY, Rules
from trees._engine.threads import Threads
from trees._inputs import Sample
from trees._losses import newton_for, refresh

LEVEL = 0.01  # the chance of naming any feature if none is unstable
MOST_NAMED = 10
_LEAST_EXCESS = 0.003  # of χ² for each row, since with many rows every model is slightly wrong
_LEAST_SHARE = 0.1  # of the first named feature's excess, which leaks into the others'
_MOST_ROWS = 30_000
_MOST_CLASSES = 20
_MOST_BINS = 8
_MOST_CELLS = 2**20
_TWINS = 0.98  # features that correlate like this cannot be told apart
_FIRST_ROUNDS, _LATER_ROUNDS, _RATE, _DEPTH, _LEAF = 20, 2, 0.4, 3, 20


def find_unstable(sample: Sample, threads: Threads) -> list[int]:
    """The features, with the least stable first."""
    problems, found = list(_two_sided_problems(_thinned(sample))), []
    for problem in problems:
        level = LEVEL / len(problems) / sample.X.shape[1]
        found += _name_in_turn(problem, level, threads)
    found.sort(key=lambda entry: -entry[1])
    return list(dict.fromkeys(feature for feature, _ in found))


def _thinned(sample: Sample) -> Sample:
    """At most about `_MOST_ROWS` rows, spared from the largest environments."""
    sample = sample.sorted_by_environment()
    if len(sample.y) <= _MOST_ROWS:
        return sample
    sizes = np.bincount(sample.environments)
    ordered = np.sort(sizes)
    most = ((_MOST_ROWS - np.cumsum(ordered) + ordered) / np.arange(len(sizes), 0, -1)).max()
    draws = np.random.default_rng(0).random(len(sample.y))
    return sample.subset(draws * sizes[sample.environments] < most)


def _two_sided_problems(sample: Sample) -> Iterator[Sample]:
    """The regression, or the commonest class against each of the next, where both occur.

    "The rest" would not do as a side, since its make-up shifts with the class shares.
    """
    if not sample.n_classes:
        yield sample
        return
    totals = sample.class_weights()
    first, *others = np.argsort(-totals.sum(axis=0), kind="stable")[:_MOST_CLASSES]
    for second in others:
        has_both = (totals[:, first] > 0) & (totals[:, second] > 0)
        if has_both.sum() > 1:
            pair = sample.subset(np.isin(sample.y, (first, second)) & has_both[sample.environments])
            yield replace(pair, y=(pair.y == second).astype(np.int64), n_classes=2).balanced()


def _name_in_turn(sample: Sample, level: float, threads: Threads) -> list[tuple[int, float]]:
    """Features and their excess χ². Each is given its own effect in every environment before the
    rest are tested again, so that none is named for its likeness to another."""
    (n_rows, n_features), environments = sample.X.shape, sample.environments
    sample = replace(sample, weights=sample.weights / sample.weights.mean())
    n_bins = int(np.clip(math.sqrt(n_rows / sample.n_environments / 25), 2, _MOST_BINS))
    codes = bin_features(sample.X, n_bins, threads).codes
    least = _LEAST_EXCESS * (n_rows - np.bincount(environments).max())

    def still_suspect(
        features: np.ndarray, least: float, *fit: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        squares, degrees = interactions(codes, features, environments, *fit)
        fails = (squares - degrees > least) & (chdtrc(degrees, squares) < level) & (degrees > 0)
        return features[fails], (squares - degrees)[fails]

    weights = sample.weights
    means = np.bincount(environments, weights * sample.y) / np.bincount(environments, weights)
    alone = weights * (sample.y - means[environments]), weights
    suspects, _ = still_suspect(np.arange(n_features), least, *alone)
    named: list[tuple[int, float]] = []
    if len(suspects) == 0:
        return named
    newton, groupings = newton_for(sample, _RATE, 1.0), [environments]
    rules = Rules(ORDINARY, 0.0, 0.0, _DEPTH, _LEAF, 1, n_features)
    binning = sample.binning or bin_features(sample.X, MAX_BINS, threads)
    pooled = np.zeros(n_rows, np.int64), np.ones(1, np.bool_)
    with histogram_grower(binning, weights, *pooled, rules, newton, threads) as grower:
        while len(suspects) and len(named) < MOST_NAMED:
            for _ in range(_LATER_ROUNDS if named else _FIRST_ROUNDS):
                for groups in groupings[:1] + groupings[1:][-2:]:
                    _step_by_group(newton, weights, groups)
                refresh(newton)
                grower.add_tree(0)
            fit = _slopes(newton, weights)
            floor = max(least, _LEAST_SHARE * named[0][1] if named else 0)
            if (
                not sample.n_classes
            ):  # beside little noise, the model's flaws would pass for effects
                floor = max(floor, least * (alone[0] ** 2).sum() / max((fit[0] ** 2).sum(), 1e-300))
            suspects, excess = still_suspect(suspects, floor, *fit)
            if len(suspects):
                worst = codes[:, suspects[excess.argmax()]]
                is_twin = np.array([_are_twins(worst, codes[:, f]) for f in suspects])
                named += zip(suspects[is_twin].tolist(), excess[is_twin].tolist(), strict=True)
                suspects = suspects[~is_twin]
                groupings.append(environments * (_MOST_BINS + 1) + worst)
    return named


def _slopes(newton: Newton, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weighted residual and curvature."""
    refresh(newton)
    expected = newton.expected[0]
    curvatures = weights * expected * (1 - expected) if newton.is_probability else weights
    return weights * (newton.targets[0] - expected), curvatures


def _step_by_group(newton: Newton, weights: np.ndarray, groups: np.ndarray) -> None:
    amounts, curvatures = (np.bincount(groups, part) for part in _slopes(newton, weights))
    steps = amounts / (curvatures + 1)
    newton.scores[0] += (steps.clip(-2, 2) if newton.is_probability else steps)[groups]


def _are_twins(first: np.ndarray, second: np.ndarray) -> bool:
    a, b = first - first.mean(), second - second.mean()
    return bool((a * b).sum() ** 2 >= _TWINS**2 * (a * a).sum() * (b * b).sum())


def interactions(
    codes: np.ndarray,
    features: np.ndarray,
    environments: np.ndarray,
    residuals: np.ndarray,
    curvatures: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each feature, the χ² of its (environment, bin) cells' steps against a sum of a step for
    the environment and one for the bin, and its degrees of freedom."""
    shape = int(environments.max()) + 1, _MOST_BINS + 1, 4
    parts = []
    for block in np.array_split(features, 1 + len(features) * math.prod(shape) // _MOST_CELLS):
        sums = np.zeros((len(block), *shape))
        _sum_cells(codes, block, environments, residuals, curvatures, sums)
        parts.append(_interactions_of(*np.moveaxis(sums, -1, 0)[:3]))
    squares, degrees = np.hstack(parts)
    return squares, degrees


@kernel
def _sum_cells(
    codes: np.ndarray,
    features: np.ndarray,
    environments: np.ndarray,
    residuals: np.ndarray,
    curvatures: np.ndarray,
    sums: np.ndarray,
) -> None:
    for row in range(len(codes)):
        e, residual = np.uint64(environments[row]), residuals[row]
        for i in range(len(features)):
            code = codes[row, np.uint64(features[i])]
            add_to_cell(sums[i, e], code, residual, curvatures[row], residual * residual)


def _interactions_of(
    amounts: np.ndarray, curvatures: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    """Weighted least squares on (features, environments, bins) sums."""

    def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        return top / np.where(bottom > 0, bottom, np.inf)

    def over_bins(cells: np.ndarray) -> np.ndarray:
        return cells.sum(axis=2, keepdims=True)

    # A small cell may be quiet by chance, so it gets at least its share of its environment's noise.
    noise = np.maximum(squares, curvatures * ratio(over_bins(squares), over_bins(curvatures)))
    precisions, steps = ratio(curvatures**2, noise), ratio(amounts, curvatures)
    shares = ratio(precisions, over_bins(precisions))
    steps -= over_bins(shares * steps)
    by_bin = precisions.sum(axis=1)
    gram = by_bin[..., None] * np.eye(by_bin.shape[1]) - precisions.swapaxes(1, 2) @ shares
    values, vectors = np.linalg.eigh(gram)
    values *= values > 1e-10 * by_bin.max(axis=1, keepdims=True)
    along = np.einsum("fb,fbk->fk", (precisions * steps).sum(axis=1), vectors)
    left = (precisions * steps**2).sum(axis=(1, 2)) - ratio(along**2, values).sum(axis=1)
    filled = precisions > 0
    degrees = filled.sum(axis=(1, 2)) - filled.any(axis=2).sum(axis=1) - (values > 0).sum(axis=1)
    return np.array([left, degrees])
