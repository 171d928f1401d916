"""Pairs of rows, and their mixtures."""

import torch
from torch import Tensor

from wgdro_plugin._settings import Setting

MIXUP_ALPHA = Setting(
    "mix_concentration",
    float,
    0.2,
    "mixing weights are drawn from Beta(this, this)",
    within="[0.01, 1000]",
    search=lambda random: 10 ** random.uniform(-1, 0),
)


def partners(allowed: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of `allowed` (n, n), one of its columns at random, or else itself; and which."""
    found = allowed.any(1)
    drawn = ((1 + torch.rand(allowed.shape, device=allowed.device)) * allowed).argmax(1)
    return torch.where(found, drawn, torch.arange(len(allowed), device=allowed.device)), found


def mixing_weights(alpha: float, n: int) -> Tensor:
    return torch.distributions.Beta(alpha, alpha).sample((n,))


def mixed(x: Tensor, other: Tensor, weight: Tensor) -> Tensor:
    """`weight` (n,) of each row of `x`, and the rest of `other`."""
    return torch.lerp(other, x, weight.to(x).reshape(-1, *[1] * (x.dim() - 1)))
