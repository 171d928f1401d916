"""Semantic-discriminative mixup (Lu et al. 2022)."""

from typing import Any

import torch
from torch import Tensor, nn

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Batch, Layers, Task
from wgdro_plugin.algorithms._generalizer import DOMAIN_SOURCE, Generalizer, domains_of
from wgdro_plugin.algorithms._mixing import MIXUP_ALPHA, mixed, mixing_weights, partners

_ROWS_REMEMBERED = 2048
_UNUSED = -(2**31)


@register
class SDMix(Generalizer):
    """Mixes rows of two domains. The class that spreads wider gets more of the label."""

    alpha = MIXUP_ALPHA
    margin = Setting(
        "sdmix_margin",
        float,
        10.0,
        "the distance from the boundary beyond which a row is left alone",
        within="(0, inf)",
        search=lambda random: 10 ** random.uniform(1, 5),
    )
    n_rivals = Setting(
        "sdmix_rivals",
        int,
        5,
        "the likeliest wrong classes that the margin is kept from",
        within="[1, inf)",
        search=lambda random: random.randint(1, 6),
    )
    settings = (alpha, margin, n_rivals, DOMAIN_SOURCE)
    min_domains, input_axes = 1, (2, 3, 4)
    recent_features: Tensor
    recent_cells: Tensor

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.register_buffer("recent_features", torch.zeros(_ROWS_REMEMBERED, task.n_features))
        self.register_buffer("recent_cells", torch.full((_ROWS_REMEMBERED,), _UNUSED))

    def step(self, featurizer: Layers, classifier: Layers, x: Tensor, y: Tensor, *rest: Any) -> Any:
        with torch.no_grad():  # the unmixed rows only measure the radii
            features = featurizer(x)
        torch.clear_autocast_cache()
        return super().step(
            lambda z: features if z is x else featurizer(z), classifier, x, y, *rest
        )

    def loss(self, batch: Batch) -> Tensor:
        domain = domains_of(batch)
        radius = self.radii(batch.features, domain * self.task.n_classes + batch.y)
        partner, weight = self.pairs(domain)
        own, other = weight * radius, (1 - weight) * radius[partner]
        share = own / (own + other)
        features = batch.featurizer(mixed(batch.x, batch.x[partner], weight))
        first, second = (self.margins(batch, features, y) for y in (batch.y, batch.y[partner]))
        return -(share * first + (1 - share) * second).mean()

    def pairs(self, domain: Tensor) -> tuple[Tensor, Tensor]:
        """The domains form a random ring. Each mixes with the next, by a weight of its own."""
        present, position = domain.unique(return_inverse=True)
        place = torch.randperm(len(present)).to(domain.device)[position]
        partner, _ = partners((place[:, None] + 1) % len(present) == place)
        return partner, mixing_weights(self.alpha, len(present)).to(domain.device)[place]

    def radii(self, features: Tensor, cell: Tensor) -> Tensor:
        """For each row, the mean distance of its domain and class from their centre, of late."""
        kept = max(_ROWS_REMEMBERED, len(cell))
        z = torch.cat([features.detach().float(), self.recent_features])[:kept]
        cells = torch.cat([cell, self.recent_cells])[:kept]
        self.recent_features, self.recent_cells = z[:_ROWS_REMEMBERED], cells[:_ROWS_REMEMBERED]
        members = (cells == (present := cell.unique())[:, None]).float()
        means = members / members.sum(1, keepdim=True)
        position = members.argmax(0)
        radius = (means @ (z - (means @ z)[position]).norm(dim=1)).float()
        # A cell of one row has no spread to measure.
        measured = (members.sum(1) > 1) & (radius > 0)
        usual = radius[measured].mean() if measured.any() else 1.0
        return torch.where(measured, radius, usual)[torch.searchsorted(present, cell)]

    def margins(self, batch: Batch, features: Tensor, y: Tensor) -> Tensor:
        """Each row's distance from the boundary to first order (Elsayed et al. 2018), clipped."""
        logits = batch.classifier(features).float()
        p, k = logits.softmax(1), min(self.n_rivals, self.task.n_classes - 1)
        leads = p.gather(1, y[:, None]) - p.scatter(1, y[:, None], -1).topk(k).values
        slopes = torch.stack(
            [torch.autograd.grad(lead.sum(), features, retain_graph=True)[0] for lead in leads.T], 1
        ).norm(dim=2)
        if not slopes.any():  # a head of zeros has no boundary yet
            return -nn.functional.cross_entropy(logits, y, reduction="none")
        return (leads / (slopes + 1e-8)).mean(1).clamp(-3 * self.margin, self.margin)
