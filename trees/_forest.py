"""Forests of regret trees, each grown on rows resampled within their environments."""

import copy
from typing import Any, ClassVar, Self

import numpy as np

from trees._base import COUNT, RegretClassifier, RegretModel, RegretRegressor
from trees._engine.grower import Table
from trees._engine.threads import Threads
from trees._engine.tree import Tree
from trees._inputs import Sample
from trees._single import with_means

_TRIAL_SHRINK = 4  # weights are tried on forests this many times smaller
_FEWEST_ON_TRIAL = 10  # fewer trees are so noisy that any penalty helps


def resample(sizes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """How often each row is drawn, where environments of these sizes follow one another."""
    places = (random.random(sizes.sum()) * np.repeat(sizes, sizes)).astype(np.int64)
    return np.bincount(np.repeat(np.cumsum(sizes) - sizes, sizes) + places, minlength=len(places))


class _RegretForest(RegretModel):
    _parameter_constraints: ClassVar = RegretModel._parameter_constraints | {
        "n_estimators": [COUNT],
        "bootstrap": ["boolean"],
    }
    n_estimators: int

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        regret: str = "contrast",
        regret_weight: float | str = "cv",
        max_depth: int | None = None,
        min_samples_leaf: float = 5,
        min_samples_environment: int = 1,
        max_features: float | str | None = "auto",
        max_bins: int | None = 255,
        bootstrap: bool = True,
        oblique: bool = False,
        strict_tolerance: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _grow(self, sample: Sample, weight: float, seed: int, threads: Threads) -> list[Tree]:
        sample = sample.sorted_by_environment()
        record_of = np.arange(len(sample.y), dtype=np.uint32)
        table = Table.prepare(sample.X, record_of, sample.binning, threads)
        all_records, sizes = sample.records(), np.bincount(sample.environments)

        def grow(number: int) -> Tree:
            random, weights = np.random.default_rng([seed, number]), sample.weights
            if self.bootstrap:
                weights = weights * resample(sizes, random)
            records = all_records.view(np.uint8).copy().view(all_records.dtype)
            records["weight"] = weights
            grower = self._grower(table, sample, weight, sample.n_columns, Threads())
            grown = grower.grow(records, np.flatnonzero(weights), int(random.integers(2**63)))
            return with_means(*grown, sample, weights)

        return list(threads.map(grow, range(self.n_estimators)))

    def _for_trials(self) -> Self:
        trial, fewest = copy.copy(self), min(self.n_estimators, _FEWEST_ON_TRIAL)
        trial.n_estimators = max(fewest, self.n_estimators // _TRIAL_SHRINK)
        return trial

    def _combine(self, trees: list[Tree], X: np.ndarray) -> np.ndarray:
        total = np.zeros((len(X), trees[0].value.shape[1]))
        for tree in trees:
            total += tree.value.take(tree.apply(X), axis=0)
        return total / len(trees)


class RegretForestClassifier(RegretClassifier, _RegretForest):
    """The mean of many regret trees. Each environment keeps its size in every resample.

    Its attributes, and the parameters that are not listed, are those of `RegretTreeClassifier`.

    Parameters
    ----------
    n_estimators : int
    bootstrap : bool
        False grows every tree on all rows.
    max_features : int, float, "sqrt", "log2", "auto" or None
        "auto" is "sqrt" for classification and all features for regression.

    Examples
    --------
    >>> from trees import RegretForestClassifier
    >>> X = [[0, 0], [1, 1], [0, 1], [1, 0]] * 10  # a cause, and a habit of each site
    >>> y, site = [0, 1, 0, 1] * 10, ["a", "a", "b", "b"] * 10
    >>> model = RegretForestClassifier(max_features=None, regret_weight=10, min_samples_leaf=5)
    >>> model.fit(X, y, environments=site).predict([[0, 1], [1, 1]])
    array([0, 1])
    """


class RegretForestRegressor(RegretRegressor, _RegretForest):
    """A regression forest, with the parameters of `RegretForestClassifier`.

    Examples
    --------
    >>> from trees import RegretForestRegressor
    >>> X, y, site = [[0], [1]] * 20, [2.0, 5.0] * 20, ["a"] * 20 + ["b"] * 20
    >>> model = RegretForestRegressor(regret_weight=10, min_samples_leaf=5)
    >>> model.fit(X, y, environments=site).predict([[0], [1]]).round()
    array([2., 5.])
    """
