"""The outputs of a model's stored weights. Only a network's load torch."""

import numpy as np

from wgdro_plugin.data._split import Examples
from wgdro_plugin.models._base import Weights
from wgdro_plugin.models._stored_trees import tree_outputs

FROZEN_STAGES = "frozen_stages"  # among the weights, where the network was trained from a cut
_ROWS_PER_BLOCK = 8192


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
