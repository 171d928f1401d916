"""Gradient boosting with regret trees, grown on the residuals and given Newton leaves."""

import copy
import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from trees._base import (
    AMOUNT,
    COUNT,
    RegretClassifier,
    RegretModel,
    RegretRegressor,
    scorable_environments,
)
from trees._engine.boosted.growers import (
    GeneralGrower,
    HistogramGrower,
    histogram_grower,
    suits_histograms,
)
from trees._engine.boosted.state import Newton
from trees._engine.grower import Table
from trees._engine.threads import Threads
from trees._engine.tree import Tree
from trees._inputs import Sample
from trees._losses import expected_of, first_scores_of, mean_loss, newton_for, refresh, targets_of
from wgdro_plugin._errors import InputError

_TRIAL_SHRINK = 5  # weights are tried with this many times fewer rounds
_TRIAL_RATE = 0.5  # above this, fewer and longer steps stop standing in for many short ones


class RegretBoosting(RegretModel):
    """Tree i adds to output i % outputs. The first round's values include the starting scores."""

    _parameter_constraints: ClassVar = RegretModel._parameter_constraints | {
        "n_estimators": [COUNT],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "l2_regularization": [AMOUNT],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [COUNT],
    }
    n_estimators: int
    learning_rate: float
    n_iter_no_change: int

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
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _grow(self, sample: Sample, weight: float, seed: int, threads: Threads) -> list[Tree]:
        sample = sample.sorted_by_environment()
        if not self.early_stopping:
            rounds = list(self._rounds(sample, weight, seed, threads))
        else:
            sample, held = split_for_validation(sample, self.validation_fraction, seed)
            with closing(self._rounds(sample, weight, seed, threads)) as growing:
                rounds = best_rounds(growing, held, self.n_iter_no_change)
        return [tree for trees in rounds for tree in trees]

    def _rounds(
        self, sample: Sample, weight: float, seed: int, threads: Threads
    ) -> Generator[list[Tree], None, None]:
        newton = newton_for(sample, self.learning_rate, self.l2_regularization)
        start = newton.scores[:, 0].copy()
        with self._tree_adder(sample, weight, newton, seed, threads) as grower:
            for number in range(self.n_estimators):
                refresh(newton)
                trees = [grower.add_tree(output) for output in range(len(start))]
                for output in range(len(start) if number == 0 else 0):
                    trees[output].value[:] += start[output]
                yield trees

    def _for_trials(self) -> Self:
        """Fewer rounds that go as far."""
        trial = copy.copy(self)
        shrink = min(_TRIAL_SHRINK, max(1, _TRIAL_RATE / self.learning_rate))
        trial.n_estimators = math.ceil(self.n_estimators / shrink)
        trial.learning_rate = self.learning_rate * self.n_estimators / trial.n_estimators
        trial.n_iter_no_change = math.ceil(self.n_iter_no_change / shrink)
        return trial

    @property
    def n_estimators_(self) -> int:
        """The rounds that the model kept."""
        check_is_fitted(self)
        return len(self._trees) // self._count_outputs()

    def _count_outputs(self) -> int:
        return len(self.classes_) if is_classifier(self) and len(self.classes_) > 2 else 1

    def _tree_adder(
        self, sample: Sample, weight: float, newton: Newton, seed: int, threads: Threads
    ) -> AbstractContextManager[GeneralGrower | HistogramGrower]:
        rules = self._rules(sample, weight)
        if sample.binning and not self.oblique and suits_histograms(rules, sample.X.shape[1]):
            rows = sample.binning, sample.weights, sample.environments
            return histogram_grower(
                *rows, scorable_environments(sample, rules), rules, newton, threads
            )
        record_of, records = np.arange(len(sample.y), dtype=np.uint32), sample.records()
        records["column"] = 0
        table = Table.prepare(sample.X, record_of, sample.binning, threads)
        grower = self._grower(table, sample, weight, 1, threads)
        return nullcontext(GeneralGrower(grower, records, newton, np.random.default_rng(seed)))

    def _combine(self, trees: list[Tree], X: np.ndarray) -> np.ndarray:
        n_classes = len(self.classes_) if is_classifier(self) else 0
        scores = np.zeros((self._count_outputs(), len(X)))
        for number, tree in enumerate(trees):
            scores[number % len(scores)] += tree.value[:, 0].take(tree.apply(X))
        if n_classes == 1:
            return np.ones((len(X), 1))
        expected = expected_of(scores, n_classes > 0)
        return (np.vstack([1 - expected, expected]) if n_classes == 2 else expected).T


def residuals_by_tree(trees: list[Tree], sample: Sample) -> Iterator[np.ndarray]:
    """What each tree of a boosted model has left to explain in `sample`."""
    targets = targets_of(sample)
    scores = np.zeros(targets.shape)
    for first in range(0, len(trees), len(targets)):
        before = scores if first else first_scores_of(sample, targets)[:, None]
        yield from targets - expected_of(before, sample.n_classes > 0)
        for output, tree in enumerate(trees[first : first + len(targets)]):
            scores[output] += tree.value[tree.apply(sample.X), 0]


class RegretBoostingClassifier(RegretClassifier, RegretBoosting):
    """Boosted regret trees on the log loss. With several classes, a round has a tree for each.

    Its attributes, and the parameters that are not listed, are those of `RegretTreeClassifier`.
    It is fastest with bins, every feature, no oblique cuts, and contrast regret or none. Its
    threads stay busy for the whole fit, so lower `n_jobs` when several fits run at once.

    Parameters
    ----------
    n_estimators : int
        Rounds.
    learning_rate : float
    l2_regularization : float
        Added to each leaf's curvature, which shrinks the steps of small leaves.
    early_stopping : bool
        Hold out some rows, and keep the rounds up to their least loss. `n_estimators_` says how
        many were kept.
    validation_fraction : float
        The share that early stopping holds out of each class and, unless the weight is 0, of each
        environment.
    n_iter_no_change : int
        Early stopping ends after this many rounds without a new least loss.

    Examples
    --------
    >>> from trees import RegretBoostingClassifier
    >>> X = [[0, 0], [1, 1], [0, 1], [1, 0]] * 10  # a cause, and a habit of each site
    >>> y, site = [0, 1, 0, 1] * 10, ["a", "a", "b", "b"] * 10
    >>> model = RegretBoostingClassifier(regret_weight=10, min_samples_leaf=5)
    >>> model.fit(X, y, environments=site).predict([[0, 1], [1, 1]])
    array([0, 1])
    """


class RegretBoostingRegressor(RegretRegressor, RegretBoosting):
    """Boosted regret trees on squared error, with `RegretBoostingClassifier`'s parameters.

    Examples
    --------
    >>> from trees import RegretBoostingRegressor
    >>> X, y, site = [[0], [1]] * 20, [2.0, 5.0] * 20, ["a"] * 20 + ["b"] * 20
    >>> model = RegretBoostingRegressor(regret_weight=10, min_samples_leaf=5)
    >>> model.fit(X, y, environments=site).predict([[0], [1]]).round()
    array([2., 5.])
    """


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
