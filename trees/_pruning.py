"""Removing the cuts that the environments disagree on (thesis 4.5.1)."""

import copy
from numbers import Real
from typing import Any

import numpy as np

from trees._audit import audit, check_kind
from trees._base import RegretModel
from trees._boosting import RegretBoosting
from trees._engine.state import LEAF
from trees._engine.tree import NODE_FIELDS, UNDEFINED, Tree, depths
from trees._fitted import scikit_learn_members
from wgdro_plugin._errors import InputError


def prune(
    model: Any,
    X: Any,
    y: Any,
    environments: Any,
    *,
    max_regret: float = 0.0,
    kind: str = "threshold_regret",
    top_down: bool = False,
    sample_weight: Any = None,
    min_samples_environment: int = 1,
) -> Any:
    """A copy of a tree or forest, ours or scikit-learn's, without its unstable cuts.

    A cut is unstable if its `kind` of regret in `Audit.by_node` passes `max_regret`; the
    defaults are equation 4.2. As in the thesis, pruning starts at the leaves and stops at the
    first stable cut, which often spares an unstable root. `top_down` removes every unstable cut,
    with all that is below it.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from trees import prune
    >>> X, site = [[0], [1]] * 100, ["a"] * 160 + ["b"] * 40
    >>> y = [0, 1] * 80 + [1, 0] * 20  # the feature's effect is reversed at site b
    >>> tree = DecisionTreeClassifier().fit(X, y)
    >>> pruned = prune(tree, X, y, site, kind="contrast_regret")
    >>> int(tree.get_n_leaves()), int(pruned.get_n_leaves())
    (2, 1)
    """
    check_kind(kind)
    if not isinstance(max_regret, Real) or not float(max_regret) >= 0:
        raise InputError(f"max_regret is {max_regret!r}. Give a number, 0 or more")
    if isinstance(model, RegretBoosting):
        raise InputError(
            "boosted trees cannot be pruned, since each corrects those before it. "
            "Fit again with a larger regret_weight"
        )
    settings = {"sample_weight": sample_weight, "min_samples_environment": min_samples_environment}
    cuts = audit(model, X, y, environments, **settings).by_node()
    unstable = cuts[cuts[kind] > max_regret].reset_index().groupby("tree")["node"]
    pruned = copy.deepcopy(model)
    for number, nodes in unstable:
        if isinstance(pruned, RegretModel):
            pruned._trees[number] = _pruned(pruned._trees[number], nodes.to_numpy(), top_down)
        else:
            _prune_in_place(scikit_learn_members(pruned)[number].tree_, nodes.to_numpy(), top_down)
    for stale in ("oob_score_", "oob_prediction_", "oob_decision_function_"):
        vars(pruned).pop(stale, None)
    return pruned


def _plan(tree: Any, unstable: np.ndarray, top_down: bool) -> tuple[np.ndarray, ...]:
    """The nodes that stay, and their new children. Children always follow their parents."""
    left, right = tree.children_left, tree.children_right
    is_leaf, stays = left == LEAF, np.zeros(len(left), bool)
    for node in np.sort(unstable)[::-1]:
        is_leaf[node] = top_down or (is_leaf[left[node]] and is_leaf[right[node]])
    stays[0] = True
    for node in np.flatnonzero(~is_leaf):
        stays[left[node]] = stays[right[node]] = stays[node]
    renumbered = np.cumsum(stays) - 1
    return stays, *(np.where(is_leaf, LEAF, renumbered[side])[stays] for side in (left, right))


def _pruned(tree: Tree, unstable: np.ndarray, top_down: bool) -> Tree:
    stays, left, right = _plan(tree, unstable, top_down)
    arrays = {name: getattr(tree, name)[stays] for name in NODE_FIELDS}
    arrays["feature"][left == LEAF] = arrays["threshold"][left == LEAF] = UNDEFINED
    arrays["gain"][left == LEAF] = 0
    arrays |= {"children_left": left, "children_right": right}
    return Tree(**arrays, directions=tree.directions)


def _prune_in_place(tree: Any, unstable: np.ndarray, top_down: bool) -> None:
    """scikit-learn's trees can be rebuilt only through the state that they pickle."""
    stays, left, right = _plan(tree, unstable, top_down)
    state = tree.__getstate__()
    nodes, values = state["nodes"][stays], state["values"][stays]
    nodes["left_child"], nodes["right_child"] = left, right
    nodes["feature"][left == LEAF] = nodes["threshold"][left == LEAF] = UNDEFINED
    state |= {"nodes": nodes, "values": values, "node_count": len(nodes)}
    tree.__setstate__(state | {"max_depth": int(depths(left, right).max())})
