"""Inputs that need a backbone before a linear model can use them."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.backbones._image_files import list_images, open_image

THUMBNAIL_SIDE, _WORD_BUCKETS = 16, 512


class _Items:
    def __init__(self, items: Sequence[str] | np.ndarray) -> None:
        self.items = np.asarray(items, dtype=object)
        self._digests = np.full(len(items), None)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: np.ndarray) -> Self:
        part = type(self)(self.items[rows])
        part._digests = self._digests[rows]
        return part

    def digests(self) -> list[str]:
        """A hash of each item's content."""
        for row, item in enumerate(self.items):
            if self._digests[row] is None:
                self._digests[row] = hashlib.sha256(self._content(item)).hexdigest()[:32]
        return list(self._digests)

    def _content(self, item: str) -> bytes:
        return item.encode()


class Texts(_Items):
    pass


class Images(_Items):
    """Its items are file paths."""

    @classmethod
    def under(cls, folder: str) -> Self:
        return cls([str(Path(folder, name)) for name in list_images(folder).images])

    def _content(self, item: str) -> bytes:
        try:
            with open(item, "rb") as file:
                return file.read()
        except OSError as error:
            raise InputError(
                f"cannot read the image {item}: {error.strerror}. Mend the path or restore the file"
            ) from error


Inputs = np.ndarray | Images | Texts


def plain_features(inputs: Images | Texts) -> np.ndarray:
    """A thumbnail's pixels, or hashed word counts. They depend on no network and no setting."""
    if isinstance(inputs, Texts):
        from sklearn.feature_extraction.text import HashingVectorizer

        words = HashingVectorizer(n_features=_WORD_BUCKETS, dtype=np.float32)
        return words.transform(inputs.items).toarray()
    size, paths = (THUMBNAIL_SIDE,) * 2, progress_bar(list(inputs.items), "reading thumbnails")
    thumbnails = (open_image(path).resize(size, Image.Resampling.BOX) for path in paths)
    return np.array([np.asarray(image).ravel() for image in thumbnails], np.float32)
