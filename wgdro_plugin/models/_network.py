"""A backbone with a linear head, and a stored one's features."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import default_device
from wgdro_plugin.backbones._stages import TrainedStages
from wgdro_plugin.data._split import Examples
from wgdro_plugin.models._base import Weights
from wgdro_plugin.models._batches import BatchLoader
from wgdro_plugin.models._small_networks import SmallFeaturizer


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


def as_arrays(state: Mapping[str, Tensor]) -> Weights:
    """Copies. NumPy has no bfloat16, and float32 holds it exactly."""
    wide = {k: v.float() if v.dtype == torch.bfloat16 else v for k, v in state.items()}
    return {name: value.numpy(force=True).copy() for name, value in wide.items()}


def stored_features(weights: Weights, n_frozen: int | None, split: Examples) -> np.ndarray:
    """The output of the featurizer with these `weights`, cut as it was in training."""
    state = {name: torch.from_numpy(array) for name, array in weights.items()}
    if "layout" in state:
        return SmallFeaturizer.stored(state).features(split.array)
    assert split.backbone is not None
    featurizer = split.backbone.network(pretrained=False).to(default_device())
    featurizer.load_state_dict(state)
    if n_frozen is None:
        return outputs(featurizer, BatchLoader(split).in_order())
    stages = TrainedStages(featurizer, n_frozen, split.backbone.example(split.inputs))
    return outputs(stages, BatchLoader(split, stages.eval()).in_order())
