"""One regret tree."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from trees._base import RegretClassifier, RegretModel, RegretRegressor
from trees._engine.grower import Table
from trees._engine.threads import Threads
from trees._engine.tree import Tree, node_sums
from trees._inputs import Sample


def with_means(tree: Tree, leaves: np.ndarray, sample: Sample, weights: np.ndarray) -> Tree:
    """The tree with each node's class shares, or mean, as its value."""
    if sample.n_classes:
        sums = node_sums(tree.children_right, leaves, weights, sample.y, sample.n_classes)
        value = sums / sums.sum(axis=1, keepdims=True)
    else:
        sums = node_sums(tree.children_right, leaves, weights * sample.y)
        value = sums / tree.weighted_n_node_samples[:, None]
    return replace(tree, value=value, gain=tree.gain * sample.impurity_scale)


def _shared_records(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Records, and each row's. Rows that are alike share one, so the search stays in the cache."""
    if sample.n_classes:
        kinds = sample.environments * sample.n_classes + sample.y
        examples = np.zeros(kinds.max() + 1, np.int64)
        examples[kinds] = np.arange(len(kinds))
        if np.array_equal(sample.weights[examples][kinds], sample.weights):
            return sample.records(examples), kinds.astype(np.uint32)
    return sample.records(), np.arange(len(sample.y), dtype=np.uint32)


class _RegretTree(RegretModel):
    def __init__(
        self,
        *,
        regret: str = "threshold",
        regret_weight: float | str = 1.0,
        max_depth: int | None = None,
        min_samples_leaf: float = 1,
        min_samples_environment: int = 1,
        max_features: float | str | None = None,
        max_bins: int | None = None,
        oblique: bool = False,
        strict_tolerance: float = 0.0,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self._keep(locals())

    def _grow(self, sample: Sample, weight: float, seed: int, threads: Threads) -> list[Tree]:
        records, record_of = _shared_records(sample)
        table = Table.prepare(sample.X, record_of, sample.binning, threads)
        grower = self._grower(table, sample, weight, sample.n_columns, threads)
        rows = sample.rows_by_environment()
        tree, leaves = grower.grow(records, rows, seed, use_up_table=True)
        del table, grower
        return [with_means(tree, leaves, sample, sample.weights)]

    def _combine(self, trees: list[Tree], X: np.ndarray) -> np.ndarray:
        return trees[0].value[trees[0].apply(X)]

    @property
    def tree_(self) -> Tree:
        """The nodes, as arrays with scikit-learn's names."""
        check_is_fitted(self)
        return self._trees[0]

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row ends in."""
        return self.tree_.apply(self._checked(X))

    def get_depth(self) -> int:
        """The most cuts on the way to a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves


class RegretTreeClassifier(RegretClassifier, _RegretTree):
    """A classification tree that prefers cuts on which the environments agree.

    Fit it with ``fit(X, y, environments=labels)``. docs/trees.md has the formulas. The candidate
    cuts are the midpoints between a node's pooled values. Ties go to the lowest cut, with missing
    values on the right first, and then to the first feature.

    Parameters
    ----------
    regret : {"threshold", "threshold_pooled", "invariance", "strict", "contrast"}
        What disagreement between environments means. For "strict", any weight above 0 acts alike.
        For "contrast", an environment with one class trains the model and adds no regret.
    regret_weight : float, "cv" or "cv_worst"
        The price of regret, against impurity. 0 gives an ordinary tree. "cv" keeps 0 unless 1, 10
        or 100 is clearly better on training environments left out in turn; it needs three.
        "cv_worst" looks at the worst of them. Both warn of features with an unstable effect.
    max_depth : int or None
    min_samples_leaf : int or float
        Rows, or a share of all rows.
    min_samples_environment : int
        The rows that an environment needs in a node before its regret counts (thesis 4.3.1).
    max_features : int, float, "sqrt", "log2" or None
        Features drawn for each node. More are drawn if none of them gives a cut.
    max_bins : int or None
        From 2 to 255, or None to try every cut.
    oblique : bool
        Also try cuts on weighted sums (thesis 4.3.2): in a node of 20 rows or more, up to eight
        ridge fits on up to 16 features, with and without the least stable ones. In a sum, a
        missing value counts as the node's mean.
    strict_tolerance : float
        For "strict": how much impurity an environment may lose against its own best cut.
    n_jobs : int or None
        Threads. None is every core, up to ``OMP_NUM_THREADS``. Results do not depend on it.
    random_state : int, RandomState or None

    Attributes
    ----------
    regret_weight_ : float
        The weight in use.
    cv_losses_ : dict
        The held-out Brier score or squared error of each weight that "cv" tried, or infinity if
        an ensemble dropped the weight early.
    unstable_features_ : list or None
        The names, or numbers, of the features whose effect differs between environments by more
        than chance. None with a fixed weight or one environment, where nothing is tested.
    environments_, classes_, feature_importances_, n_features_in_, feature_names_in_, tree_

    Examples
    --------
    >>> from trees import RegretTreeClassifier
    >>> X = [[0, 0], [1, 1], [0, 1], [1, 0]] * 10  # a cause, and a habit of each site
    >>> y, site = [0, 1, 0, 1] * 10, ["a", "a", "b", "b"] * 10
    >>> model = RegretTreeClassifier(regret_weight=10, min_samples_leaf=5)
    >>> model.fit(X, y, environments=site).predict([[0, 1], [1, 1]])
    array([0, 1])
    """


class RegretTreeRegressor(RegretRegressor, _RegretTree):
    """A regression tree, on variance, with the parameters of `RegretTreeClassifier`.

    Examples
    --------
    >>> from trees import RegretTreeRegressor
    >>> X, y, site = [[0], [1]] * 20, [2.0, 5.0] * 20, ["a"] * 20 + ["b"] * 20
    >>> model = RegretTreeRegressor(regret_weight=10, min_samples_leaf=5)
    >>> model.fit(X, y, environments=site).predict([[0], [1]]).round()
    array([2., 5.])
    """
