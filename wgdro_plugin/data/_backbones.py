"""Pretrained models that turn images or text into features. Importing this loads no torch."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import gains_from_bfloat16
from wgdro_plugin.data._feature_cache import cached_features
from wgdro_plugin.data._raw import Images, Inputs, Texts
from wgdro_plugin.data._text import TextEncoder

if TYPE_CHECKING:
    from torch import nn

    from wgdro_plugin.data.images._decoding import Pixels
    from wgdro_plugin.data.images._encoder import ImageEncoder


@dataclass(frozen=True)
class Backbone:
    """`name` is a timm model for images, a Hugging Face encoder for text, or a folder of either."""

    name: str
    image_size: int | None = None

    @cached_property
    def for_images(self) -> "ImageEncoder":
        from wgdro_plugin.data.images._encoder import ImageEncoder

        return ImageEncoder(self.name, self.image_size)

    @cached_property
    def for_text(self) -> TextEncoder:
        return TextEncoder(self.name)

    def embed(self, inputs: Images | Texts) -> np.ndarray:
        is_text = isinstance(inputs, Texts)
        model: dict[str, object] = {
            "name": self.name,
            "files": _folder_digest(self.name),
            "input": "text" if is_text else ["image", self.image_size],
            "bfloat16": gains_from_bfloat16(),
        }
        embed = self.for_text.embed if is_text else self.for_images.embed
        return cached_features(model, inputs.digests(), list(inputs.items), embed)

    def describe(self, inputs: Inputs) -> dict[str, Any]:
        """What a later prediction must know to embed new inputs in the same way."""
        kind = "text" if isinstance(inputs, Texts) else "image"
        return {"backbone": self.name, "image_size": self.image_size, "input": kind}

    def pixels(self, images: Inputs) -> "Pixels":
        assert isinstance(images, Images)
        return self.for_images.format.pixels(images.items)

    def network(self, pretrained: bool = True) -> "nn.Module":
        return self.for_images.network(pretrained)


def backbone_for(inputs: Inputs, config: dict[str, Any]) -> Backbone | None:
    if isinstance(inputs, np.ndarray):
        return None
    is_text = isinstance(inputs, Texts)
    if is_text and (config.get("finetune") or config.get("image_size")):
        raise InputError("finetune and image_size apply only to images. Leave them out for text")
    if not config["backbone"]:  # there is no default, so nothing is downloaded unasked
        example = "sentence-transformers/all-MiniLM-L6-v2" if is_text else "resnet50.a1_in1k"
        raise InputError(f"name a pretrained model, such as --backbone {example}")
    return Backbone(config["backbone"], config.get("image_size"))


def _folder_digest(name: str) -> str:
    """Tells apart the models that one local folder holds over time."""
    digest = hashlib.sha256()
    if Path(name).is_dir():
        for path in sorted(path for path in Path(name).iterdir() if path.is_file()):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
