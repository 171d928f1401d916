"""The hyperparameters backbone and image_size, on the host's own datasets."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn
from torchvision import transforms

from wgdro_plugin._settings import Config
from wgdro_plugin.backbones._backbone import Backbone
from wgdro_plugin.hosts.domainbed._host import host_has_backbone


def names_our_backbone(hparams: Config) -> bool:
    is_our_dataset = {"environments", "group_noise"} <= hparams.keys()
    return bool(hparams.get("backbone")) and (is_our_dataset or not host_has_backbone())


def backbone_of(hparams: Config) -> Backbone:
    size = hparams.get("image_size")
    return Backbone(hparams["backbone"], size and int(size))


def suit_backbone(dataset: Any, hparams: Config) -> None:
    """Photographs keep the host's augmentation, at the backbone's size and in its units."""
    if not names_our_backbone(hparams):
        return
    stated = backbone_of(hparams).for_images.format
    steps = [step for environment in dataset for step in _steps(environment)]
    for step in steps:
        if isinstance(step, transforms.Resize | transforms.RandomResizedCrop):
            step.size = (stated.size, stated.size)
            dataset.input_shape = (3, *step.size)
        elif isinstance(step, transforms.Normalize):
            step.mean, step.std = stated.mean, stated.std


def as_photographs(x: Tensor, size: int) -> Tensor:
    """For the datasets that hold tensors, such as digits of one or two channels."""
    if x.shape[2:] != (size, size):
        x = nn.functional.interpolate(x, (size, size), mode="bilinear", antialias=True)
    if x.shape[1] == 2:
        return nn.functional.pad(x, (0, 0, 0, 0, 0, 1))
    return x.expand(-1, 3, -1, -1)


def _steps(environment: Any) -> Iterator[Any]:
    for part in getattr(environment, "datasets", ()):
        yield from _steps(part)
    yield from getattr(getattr(environment, "transform", None), "transforms", ())
