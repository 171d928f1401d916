"""A Hugging Face model that embeds images and text in one space, such as CLIP or SigLIP."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import default_device, fast_inference, gains_from_bfloat16
from wgdro_plugin.backbones._feature_cache import cached_rows, folder_digest
from wgdro_plugin.backbones._hugging_face import load
from wgdro_plugin.backbones._image_files import open_image
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.backbones._preprocessing import ImagePreprocessing

IMAGE_MODEL = "google/siglip-base-patch16-224"


@dataclass(frozen=True)
class ImageTextModel:
    """Its embeddings are cached, so that a second run does not even load its weights."""

    name: str

    def of_images(self, images: Images, like: ImagePreprocessing) -> np.ndarray:
        """Read as the backbone reads them: on its scale, and whole if it sees them whole."""
        processor = self._processor.image_processor
        squashes = like.crop == "whole" and bool(getattr(processor, "do_center_crop", False))
        sizes = {"size": dict(processor.crop_size)} if squashes else {}

        def embed(paths: list[str]) -> np.ndarray:
            opened = [open_image(path, like.deep_scale, like.first_page) for path in paths]
            pixels = processor(opened, return_tensors="pt", **sizes)
            return _features(self._model.get_image_features, pixels)

        key = {"input": "image", "squashes": squashes, "deep_scale": like.deep_scale}
        return self._cached(key, images, embed)

    def of_texts(self, texts: list[str]) -> np.ndarray:
        return self._cached({"input": "text"}, Texts(texts), self._embed_texts)

    def _embed_texts(self, texts: list[str]) -> np.ndarray:
        # SigLIP reads its last position, and was trained on texts padded to the full length.
        length = self._model.config.text_config.max_position_embeddings
        tokens = self._processor.tokenizer(
            texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt"
        )
        return _features(self._model.get_text_features, tokens)

    def _cached(self, key: dict[str, Any], inputs: Images | Texts, embed: Any) -> np.ndarray:
        key |= {"backbone": self.name, "files": [folder_digest(self.name)], "role": "image_text"}
        return np.stack(cached_rows(key | {"bfloat16": gains_from_bfloat16()}, inputs, embed))

    @cached_property
    def _processor(self) -> Any:
        processor = load("AutoProcessor", self.name)
        self._check(processor, "image_processor", "tokenizer")
        return processor

    @cached_property
    def _model(self) -> Any:
        model = load("AutoModel", self.name)
        self._check(model, "get_image_features", "get_text_features")
        return model.to(default_device()).eval()

    def _check(self, part: Any, *needed: str) -> None:
        if not all(hasattr(part, name) for name in needed):
            raise InputError(
                f"{self.name} does not match images to words. Choose a model like {IMAGE_MODEL}"
            )


def _features(method: Any, batch: Any) -> np.ndarray:
    with fast_inference():
        found = method(**batch.to(default_device()))
    return getattr(found, "pooler_output", found).float().cpu().numpy()  # by transformers' version
