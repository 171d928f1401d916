"""One view of our fitted models and of scikit-learn's, for the audit and for pruning."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from trees._base import RegretModel
from trees._boosting import RegretBoosting, residuals_by_tree
from trees._engine.oblique import NO_DIRECTIONS
from trees._engine.state import LEAF
from trees._engine.tree import Tree
from trees._inputs import Sample, check_features, check_not_missing, weighed_sample
from wgdro_plugin._errors import InputError

_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)


def scikit_learn_members(model: Any) -> list[BaseDecisionTree]:
    if not isinstance(model, (BaseDecisionTree, *_FORESTS)):
        raise InputError(
            f"a {type(model).__name__} is not a regret model or a scikit-learn tree or forest. "
            "Of a pipeline, pass the last step, with X as the earlier steps transform it"
        )
    check_is_fitted(model)
    if model.n_outputs_ > 1:
        raise InputError("the model has several outputs. Fit one model for each")
    return model.estimators_ if isinstance(model, _FORESTS) else [model]


def trees_of(model: Any) -> list[Tree]:
    if isinstance(model, RegretModel):
        check_is_fitted(model)
        return model._trees
    return [_converted(member.tree_) for member in scikit_learn_members(model)]


def preorder(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The node numbers in preorder. With `max_leaf_nodes`, scikit-learn numbers them otherwise."""
    order, waiting, lefts, rights = [], [0], left.tolist(), right.tolist()
    while waiting:
        order.append(node := waiting.pop())
        if lefts[node] != LEAF:
            waiting += rights[node], lefts[node]
    return np.array(order)


def node_numbers(model: Any) -> list[np.ndarray]:
    """For each of `trees_of(model)`, the model's own numbers of its nodes."""
    if isinstance(model, RegretModel):
        return [np.arange(tree.node_count) for tree in model._trees]
    trees = [member.tree_ for member in scikit_learn_members(model)]
    return [preorder(tree.children_left, tree.children_right) for tree in trees]


def _converted(tree: Any) -> Tree:
    order = preorder(tree.children_left, tree.children_right)
    place = np.append(np.argsort(order), LEAF)
    return Tree(
        children_left=place[tree.children_left[order]],
        children_right=place[tree.children_right[order]],
        feature=tree.feature[order].astype(np.int64),
        threshold=tree.threshold[order],
        missing_go_to_left=tree.missing_go_to_left[order].astype(bool),
        gain=np.zeros(len(order)),  # the audit measures its own
        n_node_samples=tree.n_node_samples[order],
        weighted_n_node_samples=tree.weighted_n_node_samples[order],
        value=tree.value[order, 0],
        directions=NO_DIRECTIONS,
    )


def sample_for(
    model: Any, X: Any, y: Any, environments: Any, sample_weight: Any
) -> tuple[Sample, np.ndarray]:
    """Rows to measure `model` on, and the labels of their environments."""
    if environments is None:
        raise InputError("environments is None. Give one environment label for each row")
    check_not_missing("y", y)
    X, y = check_features(model, X, y, reset=False)
    if not is_classifier(model):
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return weighed_sample(X, y, 0, environments, sample_weight)
    codes = pd.Index(model.classes_.astype(object)).get_indexer(pd.Index(y.astype(object)))
    if (codes < 0).any():
        raise InputError(
            f"y holds {y[codes < 0].tolist()[0]!r}, which is not among the model's classes. "
            "Use the labels that it was fitted on"
        )
    return weighed_sample(
        X, codes.astype(np.int64), len(model.classes_), environments, sample_weight
    )


def records_by_tree(model: Any, sample: Sample) -> Iterator[tuple[np.ndarray, int, int]]:
    """What each tree is to predict: its records, their columns, and the scale of its impurity."""
    if not isinstance(model, RegretBoosting):
        yield from repeat((sample.records(), sample.n_columns, sample.impurity_scale))
    for residuals in residuals_by_tree(model._trees, sample):
        yield replace(sample, y=residuals, n_classes=0).records(), 1, 1
