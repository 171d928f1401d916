"""Adversarially reweighted learning (Lahoti et al. 2020)."""

import torch
from torch import Tensor, nn

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Algorithm, Batch, Task


@register
class ARL(Algorithm):
    """A linear adversary φ of the features and the class moves weight to high losses."""

    pace = Setting(
        "arl_pace",
        float,
        1.0,
        "scales the adversary's gradient",
        within="(0, inf)",
        search=lambda random: 10 ** random.uniform(-1, 1),
    )
    warm_up = Setting(
        "arl_warm_up",
        float,
        0.1,
        "first share of the run, in which the adversary waits",
        within="[0, 1)",
        search=lambda random: random.uniform(0, 0.3),
    )
    settings = (pace, warm_up)
    needs_classes = True

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.adversary = nn.Linear(task.n_features, task.n_classes)  # one φ for each class
        nn.init.zeros_(self.adversary.weight)
        nn.init.zeros_(self.adversary.bias)

    def loss(self, batch: Batch) -> Tensor:
        if batch.progress < self.warm_up:
            return batch.losses.mean()
        scores = self.adversary(batch.features.detach()).gather(1, batch.y[:, None])[:, 0]
        weights = 1 + len(scores) * nn.functional.logsigmoid(scores).softmax(0)  # 1 + nφ/Σφ
        gain = self.pace * torch.mean(weights * batch.losses.detach())
        # The second term is zero, and its gradient makes the adversary ascend.
        return (torch.mean(weights.detach() * batch.losses) - (gain - gain.detach())) / 2
