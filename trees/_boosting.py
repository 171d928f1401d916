"""Gradient boosting with regret trees, grown on the residuals and given Newton leaves."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.utils._param_validation import Interval

from trees._base import (
    AMOUNT,
    COUNT,
    RegretClassifier,
    RegretModel,
    RegretRegressor,
    possible_judges,
)
from trees._engine.boosted.growers import (
    GeneralGrower,
    HistogramGrower,
    histogram_grower,
    suits_histograms,
)
from trees._engine.boosted.state import Newton
from trees._engine.compiled import kernel
from trees._engine.grower import Table
from trees._engine.threads import Threads
from trees._engine.tree import Tree
from trees._inputs import Sample

_LEAST_SHARE = 1e-12  # of a class


def _expected(
    scores: np.ndarray, is_probability: bool, out: np.ndarray | None = None
) -> np.ndarray:
    """What (outputs, rows) scores predict. A single score is the logit of the second class."""
    out = np.empty(scores.shape) if out is None else out
    if not is_probability or len(scores) > 1:
        out[:] = softmax(scores, axis=0) if is_probability else scores
        return out
    with np.errstate(over="ignore"):
        odds = np.negative(scores, dtype=np.float32)  # four times as fast as in float64
        _to_probabilities(np.exp(odds, out=odds)[0], out[0])
    return out


@kernel
def _to_probabilities(odds_against: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = 1 / (1 + np.float64(odds_against[row]))


def _targets(sample: Sample) -> np.ndarray:
    if sample.n_classes > 2:
        return (sample.y == np.arange(sample.n_classes)[:, None]).astype(np.float64)
    return sample.y[None].astype(np.float64)


def _first_scores(sample: Sample, targets: np.ndarray) -> np.ndarray:
    means = np.average(targets, axis=1, weights=sample.weights)
    if not sample.n_classes:
        return means
    shares = means.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    return np.log(shares if len(shares) > 1 else shares / (1 - shares))


class RegretBoosting(RegretModel):
    """Tree i adds to output i % outputs. The first round's values include the starting scores."""

    _parameter_constraints: ClassVar = RegretModel._parameter_constraints | {
        "n_estimators": [COUNT],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "l2_regularization": [AMOUNT],
    }

    def __init__(
        self,
        n_estimators: int = 60,
        *,
        regret: str = "contrast",
        regret_weight: float | str = "cv",
        learning_rate: float = 0.1,
        l2_regularization: float = 1.0,
        max_depth: int | None = 3,
        min_samples_leaf: float = 20,
        min_samples_environment: int = 1,
        max_features: float | str | None = None,
        max_bins: int | None = 255,
        oblique: bool = False,
        strict_tolerance: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _grow(self, sample: Sample, weight: float, seed: int, threads: Threads) -> list[Tree]:
        sample = sample.sorted_by_environment()
        targets = _targets(sample)
        start = _first_scores(sample, targets)
        scores = np.repeat(start[:, None], len(sample.y), axis=1)
        rates = float(self.learning_rate), float(self.l2_regularization)
        newton = Newton(targets, np.empty(scores.shape), scores, sample.n_classes > 0, *rates)
        trees: list[Tree] = []
        with self._tree_adder(sample, weight, newton, seed, threads) as grower:
            for number in range(self.n_estimators):
                _expected(scores, newton.is_probability, out=newton.expected)
                added = [grower.add_tree(output) for output in range(len(scores))]
                for tree, first_score in zip(added, start, strict=True) if number == 0 else ():
                    tree.value[:] += first_score
                trees += added
        return trees

    def _tree_adder(
        self, sample: Sample, weight: float, newton: Newton, seed: int, threads: Threads
    ) -> AbstractContextManager[GeneralGrower | HistogramGrower]:
        rules = self._rules(sample, weight)
        if sample.binning and not self.oblique and suits_histograms(rules, sample.X.shape[1]):
            rows = sample.binning, sample.weights, sample.environments
            return histogram_grower(*rows, possible_judges(sample, rules), rules, newton, threads)
        record_of, records = np.arange(len(sample.y), dtype=np.uint32), sample.records()
        records["column"] = 0
        table = Table.prepare(sample.X, record_of, sample.binning, threads)
        grower = self._grower(table, sample, weight, 1, threads)
        return nullcontext(GeneralGrower(grower, records, newton, np.random.default_rng(seed)))

    def _combine(self, trees: list[Tree], X: np.ndarray) -> np.ndarray:
        n_classes = len(self.classes_) if is_classifier(self) else 0
        scores = np.zeros((n_classes if n_classes > 2 else 1, len(X)))
        for number, tree in enumerate(trees):
            scores[number % len(scores)] += tree.value[:, 0].take(tree.apply(X))
        if n_classes == 1:
            return np.ones((len(X), 1))
        expected = _expected(scores, n_classes > 0)
        return (np.vstack([1 - expected, expected]) if n_classes == 2 else expected).T


def residuals_by_tree(trees: list[Tree], sample: Sample) -> Iterator[np.ndarray]:
    """What each tree of a boosted model has left to explain in `sample`."""
    targets = _targets(sample)
    scores = np.zeros(targets.shape)
    for first in range(0, len(trees), len(targets)):
        before = scores if first else _first_scores(sample, targets)[:, None]
        yield from targets - _expected(before, sample.n_classes > 0)
        for output, tree in enumerate(trees[first : first + len(targets)]):
            scores[output] += tree.value[tree.apply(sample.X), 0]


class RegretBoostingClassifier(RegretClassifier, RegretBoosting):
    """Boosted regret trees on the log loss. With several classes, a round has a tree for each.

    Parameters
    ----------
    n_estimators : int
        Rounds.
    learning_rate : float
    l2_regularization : float
        Added to each leaf's curvature, which shrinks the steps of small leaves.

    The other parameters and the attributes are those of `RegretTreeClassifier`.
    """


class RegretBoostingRegressor(RegretRegressor, RegretBoosting):
    """Boosted regret trees on squared error, with `RegretBoostingClassifier`'s parameters."""
