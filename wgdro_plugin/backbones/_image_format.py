"""Image files as batches of network inputs."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import repeat

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wgdro_plugin._runtime import on_device, progress_bar
from wgdro_plugin.backbones._image_files import open_image

Pixels = Callable[[np.ndarray], Tensor]
_MOST_BYTES_KEPT = 2e9  # of decoded images, per split
_IMAGES_PER_CHUNK = 256
_SQUASHED_SHARE = 224 / 256
_LEAST_SIDE_KEPT = 0.7
_MARGIN = 0.025  # how far a view may reach past the plain crop


@dataclass(frozen=True)
class View:
    """A random part of an image, the same each time."""

    seed: tuple[int, ...]
    may_mirror: bool


@dataclass(frozen=True)
class ImageFormat:
    """A backbone's input: the centre of the image, resized and normalised."""

    size: int
    crop_share: float
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    squashes: bool = False  # as Group DRO's authors do; else the centre is square
    scales_each_image: bool = False  # by its own channels, in place of `mean` and `std`

    def decode(self, path: str, view: View | None = None) -> np.ndarray:
        image = open_image(path)
        whole = np.array(image.size)
        share = _SQUASHED_SHARE if self.squashes else min(self.crop_share, 1)
        sides = share * (whole if self.squashes else np.full(2, whole.min()))
        corner = (whole - sides) / 2
        mirrored = False
        if view:
            rng = np.random.default_rng(view.seed)
            mirrored = view.may_mirror and rng.random() < 0.5
            kept = rng.uniform(_LEAST_SIDE_KEPT, 1, 2)
            moved = corner + sides * rng.uniform(-_MARGIN, 1 - kept + _MARGIN)
            sides = sides * kept
            corner = moved.clip(0, whole - sides)
        resampling = Image.Resampling[self.interpolation.upper()]
        (left, top), (right, bottom) = corner, np.minimum(corner + sides, whole)
        box = (left, top, right, bottom)
        decoded = np.asarray(image.resize((self.size, self.size), resampling, box))
        return decoded[:, ::-1] if mirrored else decoded

    def decode_all(self, paths: Iterable[str], views: Iterable[View | None] = ()) -> np.ndarray:
        with ThreadPoolExecutor(min(torch.get_num_threads(), os.cpu_count() or 1)) as pool:
            return np.stack(list(pool.map(self.decode, paths, views or repeat(None))))

    def normalized(self, decoded: np.ndarray) -> Tensor:
        """(n, 3, size, size), stored channels-last."""
        batch = on_device(decoded).float()
        mean, std = (255 * batch.new_tensor(values) for values in (self.mean, self.std))
        if self.scales_each_image:
            std, mean = torch.std_mean(batch, (1, 2), keepdim=True)
            std = torch.where(std > 0, std, 1)
        return batch.sub_(mean).div_(std).permute(0, 3, 1, 2)

    def pixels(self, paths: np.ndarray) -> Pixels:
        """Every image is decoded now, so an unreadable one is found before training."""
        if len(paths) * 3 * self.size**2 > _MOST_BYTES_KEPT:
            for _ in self._chunks(paths):
                pass
            return lambda rows: self.normalized(self.decode_all(paths[rows]))
        kept = np.empty((len(paths), self.size, self.size, 3), np.uint8)
        for start, decoded in self._chunks(paths):
            kept[start : start + len(decoded)] = decoded
        return lambda rows: self.normalized(kept[rows])

    def _chunks(self, paths: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for start in progress_bar(range(0, len(paths), _IMAGES_PER_CHUNK), "reading images"):
            yield start, self.decode_all(paths[start : start + _IMAGES_PER_CHUNK])
