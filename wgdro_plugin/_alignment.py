"""The parts that methods for unseen domains share. Importing this loads no torch."""

from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor, nn

BOTTLENECK_WIDTH = 256


def covariance_distance(parts: Sequence[Any]) -> Any:
    """CORAL's: the means' and the covariances' mean squared differences, summed over pairs.

    `parts` are arrays or tensors (..., rows, columns), of two rows or more.
    """
    moments = []
    for part in parts:
        mean = part.mean(-2)
        centred = part - mean[..., None, :]
        moments.append((mean, centred.swapaxes(-1, -2) @ centred / (part.shape[-2] - 1)))
    return sum(
        ((mean - other_mean) ** 2).mean(-1) + ((covariance - other) ** 2).mean((-2, -1))
        for (mean, covariance), (other_mean, other) in combinations(moments, 2)
    )


def reversed_gradient(x: "Tensor", scale: float) -> "Tensor":
    """`x` itself, through which the gradient comes back multiplied by −`scale`."""
    return x.detach() - scale * (x - x.detach())


def bottleneck(n_inputs: int, width: int = BOTTLENECK_WIDTH) -> "nn.Sequential":
    from torch import nn

    return nn.Sequential(nn.Linear(n_inputs, width), nn.BatchNorm1d(width))


def adversary(n_inputs: int, n_outputs: int) -> "nn.Sequential":
    from torch import nn

    width = BOTTLENECK_WIDTH
    return nn.Sequential(nn.Linear(n_inputs, width), nn.ReLU(), nn.Linear(width, n_outputs))
