"""Worst-case low-pass filtering with a regulariser (Wang et al. 2022), rebuilt from slides."""

from functools import partial

import torch
from torch import Tensor, nn

from wgdro_plugin._alignment import adversary, reversed_gradient
from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._augmentation import AugmentedPairs, Transform, low_passed
from wgdro_plugin.algorithms._base import Batch, Task
from wgdro_plugin.algorithms._generalizer import weight_setting


@register
class WR(AugmentedPairs):
    """The features must not show a side head whether their input was filtered."""

    weight = weight_setting("wr_weight", 0.1, "of the side head's loss")
    settings = (weight,)

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.side_head = adversary(task.n_features, 2)

    def transforms(self) -> list[Transform]:
        return [partial(low_passed, radius=radius) for radius in (0.25, 0.5, 0.75)]

    def augmented_loss(self, batch: Batch, augmented_features: Tensor) -> Tensor:
        augmented_losses = self.task.target.losses(batch.classifier(augmented_features), batch.y)
        both = torch.cat([batch.features, augmented_features])
        guess = self.side_head(reversed_gradient(both, 1))
        is_filtered = torch.arange(2, device=guess.device).repeat_interleave(len(batch.y))
        side_loss = nn.functional.cross_entropy(guess, is_filtered)
        return (batch.losses + augmented_losses).mean() + self.weight * side_loss
