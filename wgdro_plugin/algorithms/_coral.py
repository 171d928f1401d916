"""Deep CORAL (Sun and Saenko 2016), between the training domains."""

from torch import Tensor

from wgdro_plugin._registry import register
from wgdro_plugin.algorithms._base import Batch
from wgdro_plugin.algorithms._generalizer import (
    DOMAIN_SOURCE,
    Generalizer,
    domains_of,
    mean_covariance_distance,
    weight_setting,
)


@register
class CORAL(Generalizer):
    weight = weight_setting("coral_weight", 1.0, "of the distance between domains' features")
    settings = (weight, DOMAIN_SOURCE)
    min_domains, needs_classes = 2, False
    not_in_hosts = "the host has its own (in WILDS, deepCORAL)"

    def loss(self, batch: Batch) -> Tensor:
        distance = mean_covariance_distance(batch.features, domains_of(batch))
        return batch.losses.mean() + self.weight * distance
