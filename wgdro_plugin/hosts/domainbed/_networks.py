"""The featurizers of our datasets. Every algorithm of the host gets them, as it gets its own."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import one_thread
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._images import ImageBackbone
from wgdro_plugin.data._split import Split
from wgdro_plugin.hosts._patching import wrap
from wgdro_plugin.hosts.domainbed._images import backbone_of, of_our_dataset
from wgdro_plugin.hosts.domainbed._run import Run, run_of
from wgdro_plugin.models._small_networks import SmallFeaturizer


@dataclass(frozen=True)
class _NetworkOptions:
    n_components: int | None = None
    resnet_dropout: float = 0.0
    freeze_bn: bool = False


def patch_featurizer(networks: Any) -> None:
    @wrap(networks, "Featurizer")
    def featurizer(original: Any, input_shape: tuple[int, ...], hparams: Config) -> nn.Module:
        options, run = typed(_NetworkOptions, hparams), run_of(hparams)
        train = run.train if isinstance(run, Run) else None  # else a saved model will be loaded
        if backbone := backbone_of(hparams):
            return _TimmFeaturizer(backbone, options)
        if not (of_our_dataset(hparams) and options.n_components):
            return original(input_shape, hparams)
        if len(input_shape) > 1:  # windows or small images
            small = SmallFeaturizer("conv", input_shape)
            if train is not None:
                small.fit_scale(train.array)
            return _Featurizer(small.scaled, small, small.num_features)
        width = min(input_shape[0], int(options.n_components))
        network = original((width,), hparams)
        return _Featurizer(Projection(input_shape[0], width, train), network, network.n_outputs)


class Projection(nn.Module):
    """To the training rows' principal components. It is saved, so a model takes plain features."""

    mean: Tensor
    basis: Tensor
    bounds: Tensor

    def __init__(self, n_features: int, width: int, train: Split | None) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(n_features))
        self.register_buffer("basis", torch.eye(n_features, width))
        # Not saved: outliers must not spoil training, and later harm only their own row.
        unbounded = torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, n_features)
        self.register_buffer("bounds", unbounded, persistent=False)
        if train is not None:
            with one_thread():
                components = train.components
            self.bounds.copy_(torch.tensor(components.bounds))
            self.mean.copy_(torch.tensor(components.mean))
            self.basis.zero_()[:, : components.basis.shape[1]] = torch.tensor(components.basis)

    def forward(self, x: Tensor) -> Tensor:
        return (x.clamp(*self.bounds) - self.mean) @ self.basis


class _Featurizer(nn.Module):
    """`n_outputs` and `activation` are what the host's algorithms expect of one."""

    def __init__(self, projection: Any, network: nn.Module, n_outputs: int) -> None:
        super().__init__()
        self.projection, self.network, self.activation = projection, network, nn.Identity()
        self.n_outputs = n_outputs

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.network(self.projection(x)))


class _TimmFeaturizer(nn.Module):
    def __init__(self, backbone: ImageBackbone, options: _NetworkOptions) -> None:
        super().__init__()
        self.network, self.size = backbone.network(), backbone.format.size
        self.dropout, self.activation = nn.Dropout(options.resnet_dropout), nn.Identity()
        self.n_outputs = getattr(self.network, "head_hidden_size", self.network.num_features)
        self.freezes_batch_norm = options.freeze_bn
        self.train()

    def forward(self, x: Tensor) -> Tensor:
        # A dataset of tensors, such as digits, keeps its own size and channels.
        if x.shape[2:] != (self.size, self.size):
            x = nn.functional.interpolate(x, self.size, mode="bilinear", antialias=True)
        x = nn.functional.pad(x, (0, 0, 0, 0, 0, 1)) if x.shape[1] == 2 else x.expand(-1, 3, -1, -1)
        return self.activation(self.dropout(self.network(x)))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.network.modules():
            if self.freezes_batch_norm and isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self
