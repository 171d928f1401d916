"""Boosted trees as plain arrays: loading them runs no code, and needs no version of a library."""

from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError

Arrays = dict[str, np.ndarray]
_WALKS_AT_ONCE = 50_000  # rows × trees; more would leave the cache
_FIELDS = {"feature": "feature_idx", "threshold": "num_threshold", "value": "value"}


def as_arrays(members: list[Any], n_outputs: int) -> Arrays:
    """The mean of fitted histogram gradient boosters.

    An output is its `bias` plus the values of the leaves that a row reaches in its trees. `root`
    and `output` give each tree's first node and the output that it adds to. `children`, `feature`,
    `threshold` and `value` describe the nodes: a row above the threshold takes the second child,
    and a leaf's children are -1. `gain` is each feature's total gain.
    """
    outputs: list[int] = []
    trees, bias = [], np.zeros(n_outputs)
    for member in members:
        baseline = member._baseline_prediction.ravel()
        first = n_outputs - len(baseline)  # two classes have one score, that of the second
        bias[first:] += baseline / len(members)
        for iteration in member._predictors:
            trees += [predictor.nodes for predictor in iteration]
            outputs += range(first, n_outputs)
    nodes, sizes = np.concatenate(trees), [len(tree) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.column_stack([nodes["left"], nodes["right"]]) + np.repeat(roots, sizes)[:, None]
    arrays = {name: np.ascontiguousarray(nodes[field]) for name, field in _FIELDS.items()}
    return arrays | {
        "value": arrays["value"] / len(members),
        "children": np.where(nodes["is_leaf"][:, None], -1, children),
        "root": roots,
        "output": np.array(outputs),
        "bias": bias,
        "gain": np.bincount(
            nodes["feature_idx"], nodes["gain"] * (1 - nodes["is_leaf"]), members[0].n_features_in_
        ),
    }


def tree_outputs(trees: Arrays, x: np.ndarray) -> np.ndarray:
    children, feature, threshold = trees["children"], trees["feature"], trees["threshold"]
    is_split = children[:, 0] >= 0
    if (children[is_split] <= np.flatnonzero(is_split)[:, None]).any():
        raise InputError("the stored trees are damaged. Restore checkpoint.pt, or train again")
    roots, outputs = trees["root"], np.tile(trees["bias"], (len(x), 1))
    step = max(_WALKS_AT_ONCE // len(roots), 1)
    for start in range(0, len(x), step):
        block = x[start : start + step]
        node = np.tile(roots, len(block))
        walking = np.flatnonzero(is_split[node])
        while len(walking):
            at = node[walking]
            goes_right = block[walking // len(roots), feature[at]] > threshold[at]
            node[walking] = at = children.ravel()[2 * at + goes_right]
            walking = walking[is_split[at]]
        leaves = trees["value"][node].reshape(len(block), -1)
        np.add.at(outputs[start : start + step].T, trees["output"], leaves.T)
    return outputs
