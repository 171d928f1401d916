"""Domain-adversarial training (Ganin et al. 2016), between the training domains."""

from typing import ClassVar

from torch import Tensor, nn

from wgdro_plugin._alignment import adversary, reversed_gradient
from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Batch, Task
from wgdro_plugin.algorithms._generalizer import (
    DOMAIN_SOURCE,
    Generalizer,
    domains_of,
    weight_setting,
)
from wgdro_plugin.data._observed import MISSING


@register
class DANN(Generalizer):
    reversal = weight_setting("dann_reversal", 0.1, "how hard the features hide their domain")
    settings: ClassVar[tuple[Setting, ...]] = (reversal, DOMAIN_SOURCE)
    min_domains, needs_classes = 2, False
    not_in_hosts = "the host has its own"

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.adversary = adversary(task.n_features, task.n_groups)

    def loss(self, batch: Batch) -> Tensor:
        return batch.losses.mean() + self.domain_loss(batch.features, domains_of(batch))

    def domain_loss(self, features: Tensor, domain: Tensor) -> Tensor:
        guess = self.adversary(reversed_gradient(features, self.reversal))
        total = nn.functional.cross_entropy(guess, domain, ignore_index=MISSING, reduction="sum")
        return total / (domain != MISSING).sum().clamp(min=1)
