"""A backbone with a linear head, and the use of stored weights."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import default_device
from wgdro_plugin.backbones._stages import TrainedStages
from wgdro_plugin.data._split import Examples
from wgdro_plugin.models._base import Weights
from wgdro_plugin.models._batches import BatchLoader
from wgdro_plugin.models._small_networks import SmallFeaturizer
from wgdro_plugin.models._stored_trees import tree_outputs

FROZEN_STAGES = "frozen_stages"  # among the weights, where the network was trained from a cut
_ROWS_PER_BLOCK = 8192


class Network(nn.Module):
    def __init__(self, featurizer: nn.Module, n_classes: int) -> None:
        super().__init__()
        self.featurizer = featurizer
        width = getattr(featurizer, "head_hidden_size", featurizer.num_features)
        self.classifier = nn.Linear(width, n_classes)  # type: ignore[arg-type]
        # A random head would add noise that short runs never train away.
        nn.init.zeros_(self.classifier.weight)
        nn.init.zeros_(self.classifier.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.featurizer(x))


@torch.no_grad()
def outputs(network: nn.Module, batches: Iterable[Tensor]) -> np.ndarray:
    network.eval()
    return torch.cat([network(x) for x in batches]).cpu().numpy()


def last_features(weights: Weights, split: Examples) -> np.ndarray:
    """The input of the model's last layer."""
    tuned = {
        name.removeprefix("featurizer."): value
        for name, value in weights.items()
        if name.startswith("featurizer.")
    }
    if not tuned:
        return split.features
    if "layout" in tuned:
        return SmallFeaturizer.stored(tuned).features(split.array)
    assert split.backbone is not None
    featurizer = split.backbone.network_for(split.inputs, pretrained=False).to(default_device())
    featurizer.load_state_dict(tuned)
    if FROZEN_STAGES not in weights:
        return outputs(featurizer, BatchLoader(split).in_order())
    example = split.backbone.example(split.inputs)
    stages = TrainedStages(featurizer, int(weights[FROZEN_STAGES]), example)
    return outputs(stages, BatchLoader(split, stages.eval()).in_order())


def class_logits(weights: Weights, split: Examples) -> np.ndarray:
    if "trees.value" in weights:
        trees = {name.removeprefix("trees."): value.numpy() for name, value in weights.items()}
        return tree_outputs(trees, split.features)
    weight, bias = (weights[f"classifier.{part}"].double().numpy() for part in ("weight", "bias"))
    features = last_features(weights, split)
    blocks = np.array_split(features, len(features) // _ROWS_PER_BLOCK + 1)
    return np.concatenate([block.astype(np.float64) @ weight.T + bias for block in blocks])
