"""Training on each input beside an augmented copy of it."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from wgdro_plugin.algorithms._base import Batch, Layers
from wgdro_plugin.algorithms._generalizer import Generalizer

Transform = Callable[[Tensor], Tensor]


def rotated(x: Tensor, degrees: float) -> Tensor:
    """Images, turned anticlockwise. The corners repeat the border."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    aspect = x.shape[2] / x.shape[3]
    turn = x.new_tensor([[[cos, -sin * aspect, 0], [sin / aspect, cos, 0]]])
    grid = nn.functional.affine_grid(turn, [1, *x.shape[1:]], align_corners=False)
    grid = grid.expand(len(x), -1, -1, -1)
    return nn.functional.grid_sample(x, grid, padding_mode="border", align_corners=False)


def with_contrast(x: Tensor, factor: float) -> Tensor:
    mean = x.mean(tuple(range(2, x.dim())), keepdim=True)
    return mean + factor * (x - mean)


def low_passed(x: Tensor, radius: float) -> Tensor:
    """Without the frequencies of time or space beyond `radius` times the highest."""
    axes = tuple(range(2, x.dim()))
    frequencies = [2 * torch.fft.fftfreq(side, device=x.device) for side in x.shape[2:]]
    kept = torch.stack(torch.meshgrid(*frequencies, indexing="ij")).norm(dim=0) <= radius
    return torch.fft.ifftn(torch.fft.fftn(x.float(), dim=axes) * kept, dim=axes).real


class AugmentedPairs(Generalizer):
    """Of its transforms, the one with the highest loss on a batch augments that batch."""

    input_axes = (3, 4)

    def transforms(self) -> Sequence[Transform]:
        raise NotImplementedError

    def augmented_loss(self, batch: Batch, augmented_features: Tensor) -> Tensor:
        raise NotImplementedError

    def step(self, featurizer: Layers, classifier: Layers, x: Tensor, y: Tensor, *rest: Any) -> Any:
        augmented = self._worst(featurizer, classifier, x, y)
        # One pass for both: apart, batch norm would hide the difference until the test.
        features, self._augmented_features = featurizer(torch.cat([x, augmented])).chunk(2)
        try:
            return super().step(lambda _: features, classifier, x, y, *rest)
        finally:
            del self._augmented_features

    def loss(self, batch: Batch) -> Tensor:
        return self.augmented_loss(batch, self._augmented_features)

    @torch.no_grad()
    def _worst(self, featurizer: Any, classifier: Layers, x: Tensor, y: Tensor) -> Tensor:
        if len(transforms := self.transforms()) == 1:
            return transforms[0](x)
        modes = {module: module.training for module in featurizer.modules()}
        featurizer.eval()
        worst = max(
            (transform(x) for transform in transforms),
            key=lambda augmented: float(
                self.task.target.losses(classifier(featurizer(augmented)), y).sum()
            ),
        )
        for module, was_training in modes.items():
            module.training = was_training
        # Autocast would reuse the weights that it has just cast without a gradient.
        torch.clear_autocast_cache()
        return worst
