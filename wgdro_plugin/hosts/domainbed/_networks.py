"""The featurizers of our datasets. Every algorithm of the host gets them, as it gets its own."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import one_thread
from wgdro_plugin._settings import Config
from wgdro_plugin.hosts.domainbed._backbone import as_photographs, backbone_of, names_our_backbone
from wgdro_plugin.hosts.domainbed._host import wrap
from wgdro_plugin.hosts.domainbed._run import Run, run_of
from wgdro_plugin.models._small_networks import SmallFeaturizer


def patch_featurizer(networks: Any) -> None:
    @wrap(networks, "Featurizer")
    def featurizer(original: Any, input_shape: tuple[int, ...], hparams: Config) -> nn.Module:
        if {"environments", "group_noise"} <= hparams.keys():  # only our datasets have both
            if hparams.get("n_components") and len(input_shape) > 1:
                return _small_featurizer(input_shape, hparams)
            if hparams.get("n_components"):
                projection = Projection(input_shape[0], hparams)
                network = original((len(projection.basis.T),), hparams)
                return _Featurizer(projection, network, network.n_outputs)
        if names_our_backbone(hparams):
            return _TimmFeaturizer(hparams)
        return original(input_shape, hparams)


def _small_featurizer(input_shape: tuple[int, ...], hparams: Config) -> nn.Module:
    """For the windows or small images of a GroupedFile."""
    network = SmallFeaturizer("conv", input_shape)
    if isinstance(run := run_of(hparams), Run):  # else the scale comes from a saved model
        network.fit_scale(run.train.array)
    return _Featurizer(network.scaled, network, network.num_features)


class Projection(nn.Module):
    """To the training rows' principal components. It is saved, so a model takes plain features."""

    mean: Tensor
    basis: Tensor
    bounds: Tensor

    def __init__(self, n_features: int, hparams: Config) -> None:
        super().__init__()
        width = min(n_features, int(hparams["n_components"]))
        self.register_buffer("mean", torch.zeros(n_features))
        self.register_buffer("basis", torch.eye(n_features, width))
        # Not saved: wild cells must not spoil training, and later harm only their own row.
        unbounded = torch.tensor([[-torch.inf], [torch.inf]]).repeat(1, n_features)
        self.register_buffer("bounds", unbounded, persistent=False)
        if isinstance(run := run_of(hparams), Run):  # else the values come from a saved model
            with one_thread():
                components = run.train.components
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
    def __init__(self, hparams: Config) -> None:
        super().__init__()
        backbone = backbone_of(hparams)
        self.network, self.size = backbone.network(), backbone.for_images.format.size
        self.dropout, self.activation = nn.Dropout(hparams["resnet_dropout"]), nn.Identity()
        self.n_outputs = getattr(self.network, "head_hidden_size", self.network.num_features)
        self.freezes_batch_norm = hparams["freeze_bn"]
        self.train()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.dropout(self.network(as_photographs(x, self.size))))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self.network.modules():
            if self.freezes_batch_norm and isinstance(module, nn.BatchNorm2d):
                module.eval()
        return self
