"""The demo's data: scikit-learn's digits on patches of its two sample photographs."""

import numpy as np
from sklearn.datasets import load_digits, load_sample_images

from wgdro_plugin.data._dataset import SPLITS, Dataset

SIDE = 8
SHORTCUT_SHARE = 0.95  # of the training images, on their class's usual photograph
_COPIES = 3  # of each digit, all in one split


def digits_on_photos() -> Dataset:
    """The class is whether the digit is odd, and the attribute is the photograph behind it."""
    rng = np.random.default_rng(0)
    digits = load_digits()
    split = rng.choice(SPLITS, len(digits.target), p=[0.55, 0.2, 0.25]).repeat(_COPIES)
    y = (digits.target % 2).repeat(_COPIES)
    usual = rng.random(len(y)) < np.where(split == "train", SHORTCUT_SHARE, 0.5)
    photo = np.where(usual, y, 1 - y)
    photos = np.stack(load_sample_images().images) / 255
    stride = 24  # a patch spans much of its photograph, so that it shows its colours
    steps = stride * np.arange(SIDE)
    top, left = (rng.integers(size - stride * SIDE, size=len(y)) for size in photos.shape[1:3])
    rows, columns = top[:, None, None] + steps[:, None], left[:, None, None] + steps
    patches = photos[photo[:, None, None], rows, columns]
    ink = digits.images.repeat(_COPIES, 0)[..., None] / 16
    return Dataset(
        name="digits on photographs",
        inputs=(ink + (1 - ink) * 0.7 * patches).reshape(len(y), -1),
        y=y,
        attribute=photo,
        split=split,
        classes=["even", "odd"],
        attribute_values=["temple", "flower"],
        column_names=("digit", "photo"),
    )
