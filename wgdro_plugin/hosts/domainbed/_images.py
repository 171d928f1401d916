"""Image files as the host's (x, y) pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor
from torchvision import transforms

from wgdro_plugin._settings import Config
from wgdro_plugin.backbones._backbone import Backbone
from wgdro_plugin.backbones._image_files import open_image

_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@dataclass(frozen=True)
class _ImageFiles:
    paths: np.ndarray
    y: np.ndarray
    transform: Callable[[Any], Tensor]

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        return self.transform(open_image(self.paths[row])), int(self.y[row])


def image_sources(
    paths: np.ndarray, y: np.ndarray, config: Config, augment: bool
) -> tuple[_ImageFiles, _ImageFiles]:
    """For evaluation and for training, prepared as the host prepares its own photographs."""
    side, statistics = 224, _IMAGENET
    if config["backbone"]:
        stated = Backbone(config["backbone"], config["image_size"]).for_images.format
        side, statistics = stated.size, (stated.mean, stated.std)  # type: ignore[assignment]

    def source(*steps: Any) -> _ImageFiles:
        finish = transforms.ToTensor(), transforms.Normalize(*statistics)
        return _ImageFiles(paths, y, transforms.Compose([*steps, *finish]))

    plain = source(transforms.Resize((side, side)))
    varied = source(
        transforms.RandomResizedCrop(side, scale=(0.7, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ColorJitter(*[0.3] * 4),
        transforms.RandomGrayscale(),
    )
    return plain, varied if augment else plain
