"""Cheap features of images and texts, which depend on no network and on no setting."""

import numpy as np
from PIL import Image

from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.backbones._image_files import open_image
from wgdro_plugin.backbones._inputs import Images, Texts

THUMBNAIL_SIDE, _WORD_BUCKETS = 16, 512


def plain_features(inputs: Images | Texts) -> np.ndarray:
    """A thumbnail's pixels, or hashed word counts."""
    if isinstance(inputs, Texts):
        from sklearn.feature_extraction.text import HashingVectorizer

        words = HashingVectorizer(n_features=_WORD_BUCKETS, dtype=np.float32)
        return words.transform(inputs.items).toarray()
    size, paths = (THUMBNAIL_SIDE,) * 2, progress_bar(list(inputs.items), "reading thumbnails")
    thumbnails = (open_image(path).resize(size, Image.Resampling.BOX) for path in paths)
    return np.array([np.asarray(image).ravel() for image in thumbnails], np.float32)
