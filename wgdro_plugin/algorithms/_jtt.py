"""Just train twice (Liu et al. 2021)."""

import torch
from torch import Tensor, nn

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Algorithm, Batch, Task
from wgdro_plugin.algorithms._row_memory import RowMemory


@register
class JTT(Algorithm):
    """The first part of the run trains a model by ERM; the rest upweights that model's errors."""

    first_share = Setting(
        "jtt_first_share",
        float,
        0.2,
        "share of the run that trains the first model",
        within="(0, 1)",
        search=lambda random: random.uniform(0.05, 0.4),
    )
    upweight = Setting(
        "jtt_upweight",
        float,
        50.0,
        "weight of the first model's errors",
        within="[1, inf)",
        search=lambda random: 10 ** random.uniform(0.7, 2),
    )
    settings = (first_share, upweight)
    needs_classes = True

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.first = task.new_network()
        self.errors = RowMemory(1)

    def loss(self, batch: Batch) -> Tensor:
        if batch.progress < self.first_share:
            return nn.functional.cross_entropy(self.first(batch.x), batch.y)
        with torch.no_grad():
            missed = self.first.eval()(batch.x).argmax(1) != batch.y
        # The error set is fixed: a row stays in or out of it, however it is augmented later.
        missed = self.errors.blend(batch.rows, missed[:, None], kept=1)[:, 0] > 0
        weights = torch.where(missed, self.upweight, 1.0)
        return (weights * batch.losses).sum() / weights.sum()
