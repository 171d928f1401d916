"""Image files as batches of network inputs."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from wgdro_plugin._runtime import default_device, progress_bar
from wgdro_plugin.data.images._files import open_image

Pixels = Callable[[np.ndarray], Tensor]
_MOST_BYTES_KEPT = 2e9  # of decoded images, per split
_IMAGES_PER_CHUNK = 256


@dataclass(frozen=True)
class ImageFormat:
    """A backbone's input: the centre of the image, resized and normalised."""

    size: int
    crop_share: float
    interpolation: str
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def decode(self, path: str) -> np.ndarray:
        image = open_image(path)
        side = min(image.size) * min(self.crop_share, 1)
        left, top = (image.width - side) / 2, (image.height - side) / 2
        resampling = Image.Resampling[self.interpolation.upper()]
        box = (left, top, left + side, top + side)
        return np.asarray(image.resize((self.size, self.size), resampling, box))

    def decode_all(self, paths: Iterable[str]) -> np.ndarray:
        with ThreadPoolExecutor(min(torch.get_num_threads(), os.cpu_count() or 1)) as pool:
            return np.stack(list(pool.map(self.decode, paths)))

    def normalized(self, decoded: np.ndarray) -> Tensor:
        """(n, 3, size, size), stored channels-last."""
        batch = torch.as_tensor(decoded).to(default_device()).float()
        mean, std = (255 * batch.new_tensor(values) for values in (self.mean, self.std))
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
