"""Networks that are small enough to train from nothing: for windows, small images and tables."""

import math
from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._alignment import BOTTLENECK_WIDTH, bottleneck
from wgdro_plugin._runtime import default_device, seeded
from wgdro_plugin.models._options import NETWORKS

_CELLS_PER_BLOCK = 2**19
_GRU_LAYERS, _GRU_WIDTH = 2, 64
_MAX_DEVIATIONS = 100  # an outlier in a new row must not overflow


class _Convolutions(nn.Module):
    """Two blocks, over time or over an image, as in SDMix and DIVERSIFY."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        is_image = len(shape) == 3
        kernel, pool = ((5, 5), (2, 2)) if is_image else ((1, 9), (1, 2))
        layers: list[nn.Module] = []
        for n_in, n_out in ((shape[0], 16), (16, 32)):
            convolution = nn.Conv2d(n_in, n_out, kernel, padding=(kernel[0] // 2, kernel[1] // 2))
            layers += [convolution, nn.BatchNorm2d(n_out), nn.MaxPool2d(pool, ceil_mode=True)]
            layers.append(nn.ReLU())
        sides = [-(-side // 4) for side in (shape[1:] if is_image else (1, shape[1]))]
        height, width = (min(side, 8 if is_image else 32) for side in sides)
        if [height, width] != sides:  # else the bottleneck would grow with the input
            layers.append(nn.AdaptiveAvgPool2d((height, width)))
        self.layers, self.width = nn.Sequential(*layers, nn.Flatten()), 32 * height * width

    def forward(self, x: Tensor) -> Tensor:
        # As an image of one row with channels last, a series is twice as fast on a CPU.
        x = x if x.dim() == 4 else x[:, :, None]
        return self.layers(x.contiguous(memory_format=torch.channels_last))


class _Recurrent(nn.Module):
    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        widths = [shape[0], *[_GRU_WIDTH] * (_GRU_LAYERS - 1)]
        self.layers = nn.ModuleList(nn.GRU(width, _GRU_WIDTH) for width in widths)
        self.width, self.shape = _GRU_WIDTH, (_GRU_LAYERS, shape[1], _GRU_WIDTH)

    def states(self, x: Tensor) -> Tensor:
        """(layers, steps, rows, width)"""
        found = [x.permute(2, 0, 1)]
        for layer in self.layers:
            found.append(layer(found[-1])[0])
        return torch.stack(found[1:])

    def forward(self, x: Tensor) -> Tensor:
        return self.states(x)[-1, -1]


class _Perceptron(nn.Sequential):
    def __init__(self, shape: Sequence[int]) -> None:
        self.width = BOTTLENECK_WIDTH
        super().__init__(nn.Flatten(), nn.Linear(math.prod(shape), self.width), nn.ReLU())


class SmallFeaturizer(nn.Module):
    """A trunk and a bottleneck. It takes `scaled` inputs, and its weights describe it."""

    layout: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, kind: str, shape: Sequence[int]) -> None:
        super().__init__()
        trunks: dict[str, type[_Convolutions | _Recurrent | _Perceptron]]
        trunks = {"conv": _Convolutions, "gru": _Recurrent, "mlp": _Perceptron}
        self.trunk = trunks[kind](shape)
        self.num_features = _GRU_WIDTH if kind == "gru" else BOTTLENECK_WIDTH
        self.bottleneck = bottleneck(self.trunk.width, self.num_features)
        if kind == "gru":
            self.bottleneck.append(nn.ReLU())
        self.register_buffer("layout", torch.tensor([NETWORKS.index(kind), *shape]))
        by_channel = (shape[0], *[1] * (len(shape) - 1))
        self.register_buffer("mean", torch.zeros(by_channel, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(by_channel, dtype=torch.float64))

    @classmethod
    def stored(cls, state: dict[str, Tensor]) -> Self:
        kind, *shape = state["layout"].tolist()
        with seeded(0):  # which leaves the caller's random stream alone
            featurizer = cls(NETWORKS[kind], shape)
        featurizer.load_state_dict(state)
        return featurizer.to(default_device())

    def fit_scale(self, x: np.ndarray) -> None:
        """A channel that is constant in training is ignored."""
        axes = (0, *range(2, x.ndim))
        mean, spread = x.mean(axes, np.float64), x.std(axes, np.float64)
        scale = np.divide(1, spread, out=np.zeros_like(spread), where=x.max(axes) > x.min(axes))
        self.mean.view(-1).copy_(torch.tensor(mean))
        self.scale.view(-1).copy_(torch.tensor(scale))

    def scaled(self, x: Tensor) -> Tensor:
        return ((x - self.mean) * self.scale).clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS).float()

    def standardized(self, x: np.ndarray) -> Iterator[Tensor]:
        """`scaled`, in blocks of rows."""
        for block in np.array_split(x, min(len(x), x.size // _CELLS_PER_BLOCK + 1)):
            yield self.scaled(torch.tensor(block, device=self.mean.device))

    def forward(self, x: Tensor) -> Tensor:
        return self.bottleneck(self.trunk(x))

    @torch.no_grad()
    def features(self, x: np.ndarray) -> np.ndarray:
        self.eval()
        return np.concatenate([self(block).cpu().numpy() for block in self.standardized(x)])
