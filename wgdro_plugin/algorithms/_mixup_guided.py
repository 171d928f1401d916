"""DANN with mixup-guided optimisation and selection (Lu, Wang, Wang and Xie 2022)."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgdro_plugin._registry import register
from wgdro_plugin._runtime import seeded
from wgdro_plugin._settings import SEED, Config
from wgdro_plugin.algorithms._base import Batch
from wgdro_plugin.algorithms._dann import DANN
from wgdro_plugin.algorithms._generalizer import domains_of
from wgdro_plugin.algorithms._mixing import MIXUP_ALPHA, mixed, mixing_weights, partners
from wgdro_plugin.data._split import Split

_VALIDATION_ALPHA = 0.2  # fixed, so that the scores of runs can be compared


@register
class MixupGuided(DANN):
    """The features step along the blend of DANN's two gradients that best suits mixed rows."""

    alpha = MIXUP_ALPHA
    settings = (*DANN.settings, alpha)
    input_axes, needs_classes, not_in_hosts = (2, 3, 4), True, ""
    validated_on = ", on mixtures of two rows of a class"

    @classmethod
    def validation_rows(cls, val: Split, config: Config) -> Split:
        return _Mixtures(val, SEED.of(config))

    def loss(self, batch: Batch) -> Tensor:
        featurizer: Any = batch.featurizer
        shared = [weight for weight in featurizer.parameters() if weight.requires_grad]
        domain = domains_of(batch)
        guide = self.guide_loss(batch, domain)
        first, second, aim = (
            _gradient(loss, shared)
            for loss in (batch.losses.mean(), self.domain_loss(batch.features, domain), guide)
        )
        share = class_share(first, second, aim if guide > 0 else (first + second) / 2)
        along = torch.cat([w.flatten() for w in shared]) * torch.lerp(second, first, share)
        # Each head follows its own loss. The last term is zero, and its gradient is the blend.
        fixed = batch.features.detach()
        class_loss = self.task.target.losses(batch.classifier(fixed), batch.y).mean()
        return class_loss + self.domain_loss(fixed, domain) + (along - along.detach()).sum()

    def guide_loss(self, batch: Batch, domain: Tensor) -> Tensor:
        partner, weight = self.pairs(batch.y, domain)
        logits = batch.classifier(batch.featurizer(mixed(batch.x, batch.x[partner], weight)))
        own, other = (self.task.target.losses(logits, y) for y in (batch.y, batch.y[partner]))
        return mixed(own, other, weight).mean()

    def pairs(self, y: Tensor, domain: Tensor) -> tuple[Tensor, Tensor]:
        """Half of the rows mix with their class in another domain, the rest within their domain."""
        same_domain = domain[:, None] == domain
        across = (y[:, None] == y) & ~same_domain
        crosses = across.any(1) & (torch.rand(len(y), device=y.device) < 0.5)
        partner, _ = partners(torch.where(crosses[:, None], across, same_domain))
        return partner, mixing_weights(self.alpha, len(y))


def class_share(first: Tensor, second: Tensor, aim: Tensor) -> float:
    """The w in [0, 1] whose step d = w first + (1 − w) second has the largest d·aim.

    The step must not climb the loss that agrees best with `aim`. It may climb one that opposes
    `aim` no faster than `aim` does, and not at all if both oppose it.
    """
    gradients = torch.stack([first, second]).double()
    gram, gains = (gradients @ gradients.T).tolist(), (gradients @ aim.double()).tolist()
    best = int(gains[1] > gains[0])
    floors = {best: 0.0}
    if gains[1 - best] <= 0:
        floors[1 - best] = gains[1 - best] if gains[best] > 0 else 0.0
    low, high = 0.0, 1.0
    for j, floor in floors.items():  # gram[1][j] + w slope ≥ floor
        slope = gram[0][j] - gram[1][j]
        if slope > 0:
            low = max(low, (floor - gram[1][j]) / slope)
        elif slope < 0:
            high = min(high, (floor - gram[1][j]) / slope)
    return low if best else high


def _gradient(loss: Tensor, weights: list[Tensor]) -> Tensor:
    parts = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return torch.cat([part.flatten() for part in parts])


class _Mixtures(Split):
    """Each validation row, mixed with another of its class."""

    def __init__(self, val: Split, seed: int) -> None:
        self.plain, y = val, val.observed.y
        self.partner = np.arange(len(y))
        with seeded(seed):
            for label in np.unique(y):
                ring = np.flatnonzero(y == label)
                ring = ring[torch.randperm(len(ring)).numpy()]
                self.partner[ring] = np.roll(ring, 1)
            self.weight = mixing_weights(_VALIDATION_ALPHA, len(y))
        inputs = self._of(val.inputs) if isinstance(val.inputs, np.ndarray) else val.inputs
        super().__init__(inputs, val.observed, val.backbone, val.train)

    @cached_property
    def features(self) -> np.ndarray:
        return self._of(self.plain.features)

    @cached_property
    def pixels(self) -> Any:
        pixels = self.plain.pixels
        return lambda rows: mixed(pixels(rows), pixels(self.partner[rows]), self.weight[rows])

    def _of(self, x: np.ndarray) -> np.ndarray:
        return mixed(torch.tensor(x), torch.tensor(x[self.partner]), self.weight).numpy()
