"""Empirical risk minimisation."""

from torch import Tensor

from wgdro_plugin._registry import register
from wgdro_plugin.algorithms._base import Algorithm, Batch


@register
class ERM(Algorithm):
    stackable = True

    def loss(self, batch: Batch) -> Tensor:
        return batch.losses.mean(-1)
