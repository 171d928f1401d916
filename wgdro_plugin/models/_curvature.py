"""Step sizes for the squared error, whose descent diverges where that of a log loss only swings."""

import torch
from torch import Tensor

_MOST_CURVATURE = 4.0  # Nesterov's descent at rate 0.1 is stable to 13; 2·(4 + 1) with the bias
_POWER_STEPS = 12


def safe_variances(z: Tensor, memberships: Tensor) -> Tensor:
    """What to divide each component's gradient by, even if all weight moves to one group."""
    shares = memberships / memberships.sum(0)
    variances = shares.mean(1) @ z.square() + 1e-6
    scaled = z / variances.sqrt()
    start = torch.Generator().manual_seed(0)
    directions = torch.randn(z.shape[1], shares.shape[1], generator=start).to(z.device)
    for _ in range(_POWER_STEPS):  # toward each group's most curved direction
        directions = torch.nn.functional.normalize(directions, dim=0)
        directions = scaled.T @ (shares * (scaled @ directions))
    return variances * (directions.norm(dim=0).max() / _MOST_CURVATURE).clamp(min=1)
