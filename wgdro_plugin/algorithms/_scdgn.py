"""Single-cell domain generalisation network (Ge et al. 2021), for any rows with a domain."""

import torch
from torch import Tensor, nn

from wgdro_plugin._alignment import reversed_gradient
from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Batch, Task
from wgdro_plugin.algorithms._generalizer import (
    DOMAIN_SOURCE,
    Generalizer,
    domains_of,
    weight_setting,
)
from wgdro_plugin.algorithms._mixing import partners
from wgdro_plugin.data._observed import MISSING


@register
class scDGN(Generalizer):
    """An adversary clusters rows by domain. Against it, the features cluster them by class."""

    weight = weight_setting("scdgn_weight", 0.1, "of the loss on pairs")
    margin = Setting(
        "scdgn_margin", float, 1.0, "the adversary's aim between domains", within="(0, inf)"
    )
    settings = (weight, margin, DOMAIN_SOURCE)
    min_domains = 2

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.adversary = nn.Sequential(nn.Linear(task.n_features, 64), nn.Tanh())

    def loss(self, batch: Batch) -> Tensor:
        domain = domains_of(batch)
        partner, found = self.pairs(batch.y, domain)
        z = self.adversary(reversed_gradient(batch.features, 1))
        distance = ((z - z[partner]).square().sum(1) + 1e-3).sqrt()
        excess = torch.where(domain == domain[partner], distance, (self.margin - distance).relu())
        return batch.losses.mean() + self.weight * (found * excess.square() / 2).mean()

    def pairs(self, y: Tensor, domain: Tensor) -> tuple[Tensor, Tensor]:
        """By a coin: another class of the same domain, or the same class in another domain."""
        same_domain, same_class = domain[:, None] == domain, y[:, None] == y
        within = torch.rand(len(y), 1, device=y.device) < 0.5
        allowed = torch.where(within, same_domain & ~same_class, same_class & ~same_domain)
        known = domain != MISSING
        return partners(allowed & known & known[:, None])
