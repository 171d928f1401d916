"""A model as plain arrays, and its outputs. Only a network's load torch.

Boosted trees are arrays too: loading them runs no code, and needs no version of a library.
"""

from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._split import Examples
from wgdro_plugin.models._base import Weights

FROZEN_STAGES = "frozen_stages"  # among the weights, where the network was trained from a cut
_ROWS_PER_BLOCK = 8192
_WALKS_AT_ONCE = 50_000  # rows × trees; more would leave the cache
_FIELDS = {"feature": "feature_idx", "threshold": "num_threshold", "value": "value"}


def last_features(weights: Weights, split: Examples) -> np.ndarray:
    """The input of the model's last layer."""
    if not (featurizer := part_of(weights, "featurizer.")):
        return split.features
    from wgdro_plugin.models._network import stored_features

    n_frozen = int(weights[FROZEN_STAGES]) if FROZEN_STAGES in weights else None
    return stored_features(featurizer, n_frozen, split)


def class_logits(weights: Weights, split: Examples) -> np.ndarray:
    if trees := part_of(weights, "trees."):
        return tree_outputs(trees, split.features)
    weight, bias = (weights[f"classifier.{part}"].astype(np.float64) for part in ("weight", "bias"))
    features = last_features(weights, split)
    blocks = np.array_split(features, len(features) // _ROWS_PER_BLOCK + 1)
    return np.concatenate([block.astype(np.float64) @ weight.T + bias for block in blocks])


def input_shape(weights: Weights) -> tuple[int, ...]:
    """Of a row of features, as a small network or the last layer takes it."""
    if "featurizer.layout" in weights:
        return tuple(weights["featurizer.layout"][1:].tolist())
    return weights["trees.gain" if "trees.gain" in weights else "classifier.weight"].shape[-1:]


def part_of(weights: Weights, prefix: str) -> Weights:
    return {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}


def trees_as_arrays(members: list[Any], n_outputs: int) -> Weights:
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


def tree_outputs(trees: Weights, x: np.ndarray) -> np.ndarray:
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
