"""A backbone with a linear head, and the use of stored weights."""

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import default_device
from wgdro_plugin.data._split import Examples
from wgdro_plugin.data.images._decoding import Pixels
from wgdro_plugin.models._base import Weights
from wgdro_plugin.models._small_networks import SmallFeaturizer

_IMAGES_PER_BATCH = 64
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
def outputs(network: nn.Module, pixels: Pixels, n_rows: int) -> np.ndarray:
    network.eval()
    batches = np.array_split(np.arange(n_rows), -(-n_rows // _IMAGES_PER_BATCH))
    return np.concatenate([network(pixels(rows)).cpu().numpy() for rows in batches])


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
    featurizer = split.backbone.network(pretrained=False)
    featurizer.load_state_dict(tuned)
    return outputs(featurizer.to(default_device()), split.pixels, len(split))


def class_logits(weights: Weights, split: Examples) -> np.ndarray:
    weight, bias = (weights[f"classifier.{part}"].double().numpy() for part in ("weight", "bias"))
    features = last_features(weights, split)
    blocks = np.array_split(features, len(features) // _ROWS_PER_BLOCK + 1)
    return np.concatenate([block.astype(np.float64) @ weight.T + bias for block in blocks])
