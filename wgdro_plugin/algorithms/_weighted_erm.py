"""ERM with equal weight on each observed group (Sagawa et al. 2020)."""

from torch import Tensor

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._base import Algorithm, Batch
from wgdro_plugin.objective import _group_losses


@register
class WeightedERM(Algorithm):
    stackable = True

    @classmethod
    def estimator(cls, config: Config) -> str:
        return "given"

    def loss(self, batch: Batch) -> Tensor:
        group_losses, present = _group_losses(batch.losses, batch.memberships)
        return group_losses.sum(-1) / present.sum().clamp(min=1)
