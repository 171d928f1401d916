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
from wgdro_plugin.backbones._preprocessing import Crop, ImagePreprocessing

Pixels = Callable[[np.ndarray], Tensor]
_MOST_BYTES_KEPT = 2e9  # of decoded images, per split
_IMAGES_PER_CHUNK = 256
_LEAST_SIDE_KEPT = 0.7
_MARGIN = 0.025  # how far a view may reach past the plain crop


@dataclass(frozen=True)
class View:
    """A random variation of an image, the same each time."""

    seed: tuple[int, ...]
    may_mirror: bool


@dataclass(frozen=True)
class ImageFormat:
    """A backbone's input: what `preprocessing` leaves to the backbone is filled in."""

    preprocessing: ImagePreprocessing
    size: int
    crop: Crop
    crop_share: float
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def decode(self, path: str, view: View | None = None) -> np.ndarray:
        image = open_image(path, self.preprocessing.deep_scale, self.preprocessing.first_page)
        if self.crop == "border":
            side = round(max(image.size) * max(self.crop_share, 1))
            image = self._on_canvas(image, side, np.full(2, 0.5))
        whole = np.array(image.size)
        sides = min(self.crop_share, 1) * (
            whole if self.crop == "squash" else np.full(2, whole.min())
        )
        corner = (whole - sides) / 2
        if view is None:
            return np.asarray(self._resized(image, corner, sides))
        rng = np.random.default_rng(view.seed)
        mirrored = view.may_mirror and rng.random() < 0.5
        kept = rng.uniform(_LEAST_SIDE_KEPT, 1, 2)
        if self.preprocessing.crop == "whole":  # it shrinks and moves, so that nothing is cut off
            width, height = np.ceil(self.size * kept).astype(int).tolist()
            shrunk = image.resize((width, height), self._resampling)
            image = self._on_canvas(shrunk, self.size, rng.random(2))
        else:
            moved = corner + sides * rng.uniform(-_MARGIN, 1 - kept + _MARGIN)
            image = self._resized(image, moved.clip(0, whole - sides * kept), sides * kept)
        return np.asarray(image)[:, ::-1] if mirrored else np.asarray(image)

    @property
    def _resampling(self) -> Image.Resampling:
        return Image.Resampling[self.interpolation.upper()]

    def _resized(self, image: Image.Image, corner: np.ndarray, sides: np.ndarray) -> Image.Image:
        (left, top), (right, bottom) = corner, np.minimum(corner + sides, image.size)
        return image.resize((self.size, self.size), self._resampling, (left, top, right, bottom))

    def _on_canvas(self, image: Image.Image, side: int, place: np.ndarray) -> Image.Image:
        """On a square of the mean colour. `place` is the border's share at the left and top."""
        canvas = Image.new("RGB", (side, side), tuple(round(255 * mean) for mean in self.mean))
        left, top = (place * (side - np.array(image.size))).round().astype(int).tolist()
        canvas.paste(image, (left, top))
        return canvas

    def decode_all(self, paths: Iterable[str], views: Iterable[View | None] = ()) -> np.ndarray:
        with ThreadPoolExecutor(min(torch.get_num_threads(), os.cpu_count() or 1)) as pool:
            return np.stack(list(pool.map(self.decode, paths, views or repeat(None))))

    def normalized(self, decoded: np.ndarray) -> Tensor:
        """(n, 3, size, size), stored channels-last."""
        batch = on_device(decoded).float()
        mean, std = (255 * batch.new_tensor(values) for values in (self.mean, self.std))
        if self.preprocessing.pixel_scale == "image":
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
