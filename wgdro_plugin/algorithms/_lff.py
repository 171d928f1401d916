"""Learning from failure (Nam et al. 2020)."""

import torch
from torch import Tensor, nn

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Algorithm, Batch, Task
from wgdro_plugin.algorithms._row_memory import RowMemory


@register
class LfF(Algorithm):
    """A second model is driven toward the shortcut, and its failures get more weight."""

    q = Setting(
        "lff_q",
        float,
        0.7,
        "exponent of the biased model's generalised cross-entropy",
        within="(0, 1]",
        search=lambda random: random.uniform(0.3, 0.9),
    )
    average = Setting(
        "lff_average",
        float,
        0.7,
        "share of a row's earlier losses in its moving average",
        within="[0, 1)",
    )
    settings = (q, average)
    needs_classes = True

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.biased = task.new_network()
        self.history = RowMemory(3)  # each model's average loss, and the class

    def loss(self, batch: Batch) -> Tensor:
        biased = nn.functional.cross_entropy(self.biased(batch.x), batch.y, reduction="none")
        losses = torch.stack([biased, batch.losses], 1).detach()
        losses = self._difficulties(batch, losses)
        weights = losses[:, 0] / (losses.sum(1) + 1e-8)
        generalised = (1 - (-self.q * biased).exp()) / self.q
        return (weights * batch.losses + generalised).mean()

    def _difficulties(self, batch: Batch, losses: Tensor) -> Tensor:
        """Each model's moving average for a row, as a share of its largest in the row's class."""
        latest = torch.column_stack([losses, batch.y])
        averages = self.history.blend(batch.rows, latest, self.average)
        known = self.history.table.nan_to_num()
        classes = known[:, 2:].round().long().expand(-1, 2)
        largest = known.new_full((self.task.n_classes, 2), 1e-12)
        largest.scatter_reduce_(0, classes, known[:, :2], "amax")
        return averages[:, :2] / largest[batch.y]
