"""From features to the outputs: a linear layer or trees, the decision rule and the calibration."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx.numpy_helper import from_array

from wgdro_plugin.export._graph import DOUBLE, STRING, Graph
from wgdro_plugin.models._base import Weights
from wgdro_plugin.models._stored import part_of


def add_head(graph: Graph, features: str, weights: Weights, about: Mapping[str, Any]) -> None:
    scores = _scores(graph, features, weights)
    if regression := about.get("regression"):
        scaled = graph("Mul", graph("Gather", scores, 0, axis=1), float(regression["scale"]))
        graph.output("prediction", graph("Add", scaled, float(regression["mean"])), DOUBLE)
        return
    best = graph("ArgMax", scores, axis=1, keepdims=0)
    graph.output("prediction", graph("Gather", about["classes"], best), STRING)
    if calibration := about.get("calibration"):
        centred = graph("Sub", scores, graph("ReduceMean", scores, [1]))
        scores = graph("Add", graph("Mul", centred, calibration["slope"]), calibration["offset"])
    graph.output("probabilities", graph("Softmax", scores, axis=1), DOUBLE, [len(about["classes"])])


def _scores(graph: Graph, features: str, weights: Weights) -> str:
    if trees := part_of(weights, "trees."):
        return _tree_scores(graph, features, trees)
    weight, bias = (weights[f"classifier.{part}"].astype(float) for part in ("weight", "bias"))
    return graph("Add", graph("MatMul", features, weight.T), bias)


def _tree_scores(graph: Graph, features: str, trees: Weights) -> str:
    """In double precision, as `predict` compares: rounding would move rows across thresholds."""
    children, roots, n_outputs = trees["children"].copy(), trees["root"], len(trees["bias"])
    is_split = children[:, 0] >= 0
    is_leaf = ~is_split
    # ONNX has no tree of one leaf, so such a root is also a split, with itself on both sides.
    stumps = roots[is_leaf[roots]]
    is_split[stumps], children[stumps] = True, stumps[:, None]
    split_numbers, leaf_numbers = np.cumsum(is_split) - 1, np.cumsum(is_leaf) - 1
    branches = {}
    for side, child in zip(("true", "false"), children[is_split].T, strict=True):
        branches[f"nodes_{side}leafs"] = is_leaf[child].astype(int).tolist()
        numbers = np.where(is_leaf[child], leaf_numbers[child], split_numbers[child])
        branches[f"nodes_{side}nodeids"] = numbers.tolist()
    outputs = np.repeat(trees["output"], np.diff([*roots, len(children)]))
    sums = graph(
        "TreeEnsemble",
        features,
        domain="ai.onnx.ml",
        n_targets=n_outputs,
        tree_roots=split_numbers[roots].tolist(),
        nodes_featureids=trees["feature"][is_split].tolist(),
        nodes_splits=from_array(trees["threshold"][is_split].astype(float)),
        nodes_modes=from_array(np.zeros(is_split.sum(), np.uint8)),  # "at most" is the true side
        leaf_targetids=outputs[is_leaf].tolist(),
        leaf_weights=from_array(trees["value"][is_leaf].astype(float)),
        **branches,
    )
    return graph("Add", sums, trees["bias"].astype(float))
