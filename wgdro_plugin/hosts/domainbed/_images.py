"""Photographs as the host prepares them, and at the size and in the units of a `backbone`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torchvision import transforms

from wgdro_plugin._settings import Config
from wgdro_plugin.backbones._image_files import open_image
from wgdro_plugin.backbones._images import ImageBackbone
from wgdro_plugin.backbones._preprocessing import ImagePreprocessing
from wgdro_plugin.hosts.domainbed._host import host_has_backbone

_SIDE, _IMAGENET = 224, ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class ImageFiles:
    paths: np.ndarray
    y: np.ndarray
    transform: transforms.Compose

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.transform(open_image(self.paths[row])), int(self.y[row])


def hosts_transform(augment: bool) -> transforms.Compose:
    varied = [
        transforms.RandomResizedCrop(_SIDE, scale=(0.7, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(*[0.3] * 4),
        transforms.RandomGrayscale(),
    ]
    steps = varied if augment else [transforms.Resize((_SIDE, _SIDE))]
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(*_IMAGENET)])


def of_our_dataset(hparams: Config) -> bool:
    return {"environments", "group_noise"} <= hparams.keys()


def backbone_of(hparams: Config) -> ImageBackbone | None:
    if not hparams.get("backbone") or (host_has_backbone() and not of_our_dataset(hparams)):
        return None
    size = hparams.get("image_size")
    return ImageBackbone(ImagePreprocessing(hparams["backbone"], size and int(size)))


def suit_backbone(environments: Any, hparams: Config) -> tuple[int, ...] | None:
    """Keeps their augmentation. Returns the new shape of an input, if it resized them."""
    if (backbone := backbone_of(hparams)) is None:
        return None
    stated, shape = backbone.format, None
    for step in (step for environment in environments for step in _steps(environment)):
        if isinstance(step, transforms.Resize | transforms.RandomResizedCrop):
            step.size = (stated.size, stated.size)
            shape = (3, *step.size)
        elif isinstance(step, transforms.Normalize):
            step.mean, step.std = stated.mean, stated.std
    return shape


def _steps(environment: Any) -> Iterator[Any]:
    for part in getattr(environment, "datasets", ()):
        yield from _steps(part)
    yield from getattr(getattr(environment, "transform", None), "transforms", ())
