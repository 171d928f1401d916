"""Pretrained models that turn images or text into features. Importing this loads no torch."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import gains_from_bfloat16
from wgdro_plugin.backbones._feature_cache import cached_features
from wgdro_plugin.backbones._inputs import Images, Inputs, Texts
from wgdro_plugin.backbones._text import TextEncoder

if TYPE_CHECKING:
    from torch import Tensor, nn

    from wgdro_plugin.backbones._image_format import Pixels
    from wgdro_plugin.backbones._images import ImageEncoder


@dataclass(frozen=True)
class Backbone:
    """`name` is a timm model for images, a Hugging Face encoder for text, or a folder of either."""

    name: str
    image_size: int | None = None
    squashes: bool = False
    scales_each_image: bool = False

    @cached_property
    def for_images(self) -> "ImageEncoder":
        from wgdro_plugin.backbones._images import ImageEncoder

        return ImageEncoder(self.name, self.image_size, self.squashes, self.scales_each_image)

    @cached_property
    def for_text(self) -> TextEncoder:
        return TextEncoder(self.name)

    def embed(self, inputs: Images | Texts) -> np.ndarray:
        embed = self.for_text.embed if isinstance(inputs, Texts) else self.for_images.embed
        model = self.cache_key(inputs) | {"bfloat16": gains_from_bfloat16()}
        return cached_features(model, inputs.digests(), list(inputs.items), embed)

    def cache_key(self, inputs: Inputs) -> dict[str, object]:
        return {
            "name": self.name,
            "files": folder_digest(self.name),
            "input": "text" if isinstance(inputs, Texts) else ["image", self.image_size],
            **self._unusual(),
        }

    def describe(self, inputs: Inputs) -> dict[str, Any]:
        """What a later prediction must know to embed new inputs in the same way."""
        kind = "text" if isinstance(inputs, Texts) else "image"
        return {
            "backbone": self.name,
            "image_size": self.image_size,
            "input": kind,
        } | self._unusual()

    def pixels(self, inputs: Inputs) -> "Pixels":
        if isinstance(inputs, Texts):
            return lambda rows: self.batch_of(inputs[rows])
        assert isinstance(inputs, Images)
        return self.for_images.format.pixels(inputs.items)

    def batch_of(self, inputs: Inputs) -> "Tensor":
        if isinstance(inputs, Texts):
            return self.for_text.tokens(list(inputs.items))
        assert isinstance(inputs, Images)
        return self.for_images.format.normalized(self.for_images.format.decode_all(inputs.items))

    def example(self, inputs: Inputs) -> "Tensor":
        return self.batch_of(inputs[np.array([0, -1])])

    def network_for(self, inputs: Inputs, pretrained: bool = True) -> "nn.Module":
        return self.for_text.network() if isinstance(inputs, Texts) else self.network(pretrained)

    def network(self, pretrained: bool = True) -> "nn.Module":
        return self.for_images.network(pretrained)

    def _unusual(self) -> dict[str, str]:
        """The usual is left unsaid, so that earlier caches and runs are found again."""
        squashed = {"crop": "squash"} if self.squashes else {}
        return squashed | ({"pixel_scale": "image"} if self.scales_each_image else {})


def backbone_for(inputs: Inputs, config: dict[str, Any]) -> Backbone | None:
    if isinstance(inputs, np.ndarray):
        return None
    is_text = isinstance(inputs, Texts)
    if is_text and any(config.get(name) for name in ("crop", "image_size")):
        raise InputError("crop and image_size apply only to images. Leave them out")
    if not config["backbone"]:  # there is no default, so nothing is downloaded unasked
        example = "sentence-transformers/all-MiniLM-L6-v2" if is_text else "resnet50.a1_in1k"
        raise InputError(f"name a pretrained model, such as --backbone {example}")
    unusual = config.get("crop") == "squash", config.get("pixel_scale") == "image"
    return Backbone(config["backbone"], config.get("image_size"), *unusual)


def folder_digest(name: str) -> str:
    """Tells apart the models that one local folder holds over time."""
    digest = hashlib.sha256()
    if Path(name).is_dir():
        for path in sorted(path for path in Path(name).iterdir() if path.is_file()):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
