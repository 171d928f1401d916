"""Worst-case low-pass filtering with a regulariser (Wang et al. 2022), rebuilt from slides."""

from functools import partial

import torch
from torch import Tensor, nn

from wgdro_plugin._alignment import adversary, reversed_gradient
from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._base import Batch, Task
from wgdro_plugin.algorithms._generalizer import weight_setting
from wgdro_plugin.algorithms._twins import Transform, WithTwins, low_passed


@register
class WR(WithTwins):
    """The features must not show a side head whether their input was filtered."""

    weight = weight_setting("wr_weight", 0.1, "of the side head's loss")
    settings = (weight,)

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.side_head = adversary(task.n_features, 2)

    def transforms(self) -> list[Transform]:
        return [partial(low_passed, radius=radius) for radius in (0.25, 0.5, 0.75)]

    def twin_loss(self, batch: Batch, twin_features: Tensor) -> Tensor:
        twin_losses = self.task.target.losses(batch.classifier(twin_features), batch.y)
        guess = self.side_head(reversed_gradient(torch.cat([batch.features, twin_features]), 1))
        is_twin = torch.arange(2, device=guess.device).repeat_interleave(len(batch.y))
        side_loss = nn.functional.cross_entropy(guess, is_twin)
        return (batch.losses + twin_losses).mean() + self.weight * side_loss
