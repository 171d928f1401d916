"""Worst case along two dimensions, samples and features (Huang et al. 2022)."""

import math

import torch
from torch import Tensor, nn

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Setting
from wgdro_plugin.algorithms._base import Algorithm, Batch


def _share(name: str, default: float, least: float, words: str, within: str) -> Setting[float]:
    """The defaults and ranges are those of the authors' DomainBed code."""
    return Setting(
        name, float, default, words, within=within, search=lambda random: random.uniform(least, 0.4)
    )


@register
class W2D(Algorithm):
    """Trains on a batch's hardest examples, with the features that help them most muted."""

    rho = _share("w2d_rho", 1 / 3, 0.2, "share of a batch that is trained on", "(0, 1]")
    kappa = _share(
        "w2d_kappa", 1 / 4, 0.2, "last share of the run, which uses whole batches", "[0, 1]"
    )
    muted_features = _share(
        "w2d_muted_features", 1 / 4, 0.1, "share of the features that is muted", "[0, 1)"
    )
    muted_rows = _share(
        "w2d_muted_rows", 1 / 3, 0.1, "share of the examples in which they are", "[0, 1]"
    )
    settings = (rho, kappa, muted_features, muted_rows)
    needs_classes = True

    def loss(self, batch: Batch) -> Tensor:
        features, y = batch.features, batch.y
        if batch.progress < 1 - self.kappa:
            hardest = batch.losses.topk(math.ceil(self.rho * len(y))).indices
            features, y = features[hardest], y[hardest]
        mask = self._challenge(batch, features.detach(), y[:, None])
        return nn.functional.cross_entropy(batch.classifier(features * mask), y)

    def _challenge(self, batch: Batch, features: Tensor, y: Tensor) -> Tensor:
        """The mask of representation self-challenging (Huang et al. 2020)."""
        logits = batch.classifier(features.requires_grad_())
        (gradient,) = torch.autograd.grad(logits.gather(1, y).sum(), features)
        with torch.no_grad():
            n_muted = int(self.muted_features * features.shape[1])
            mask = torch.ones_like(features).scatter_(1, gradient.topk(n_muted).indices, 0)
            harm = logits.softmax(1) - batch.classifier(features * mask).softmax(1)
            n_spared = len(y) - int(self.muted_rows * len(y))
            mask[harm.gather(1, y)[:, 0].topk(n_spared, largest=False).indices] = 1
        return mask
