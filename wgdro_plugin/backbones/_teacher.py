"""A Hugging Face model that embeds images and text in one space, such as CLIP or SigLIP."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError, unavailable_backbone
from wgdro_plugin._runtime import default_device, fast_inference, gains_from_bfloat16
from wgdro_plugin.backbones._backbone import Backbone
from wgdro_plugin.backbones._feature_cache import cached_features
from wgdro_plugin.backbones._image_files import open_image
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.backbones._text import quiet_transformers


@dataclass(frozen=True)
class Teacher:
    """Its embeddings are cached, so that a second run does not even load it."""

    name: str

    def of_images(self, images: Images) -> np.ndarray:
        return self._cached(images, self._embed_images)

    def of_texts(self, texts: list[str]) -> np.ndarray:
        return self._cached(Texts(texts), self._embed_texts)

    def _cached(self, inputs: Images | Texts, embed: Any) -> np.ndarray:
        key = Backbone(self.name).cache_key(inputs)
        key |= {"role": "teacher", "bfloat16": gains_from_bfloat16()}
        return cached_features(key, inputs.digests(), list(inputs.items), embed)

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        transformers = quiet_transformers("a teacher")
        try:
            processor, model = (
                kind.from_pretrained(self.name, trust_remote_code=False)
                for kind in (transformers.AutoProcessor, transformers.AutoModel)
            )
        except ImportError as error:
            raise InputError(
                f"{self.name} needs more packages. Run: pip install sentencepiece protobuf"
            ) from error
        except Exception as error:  # transformers and the hub raise many kinds
            raise unavailable_backbone(self.name, error) from error
        if not (hasattr(model, "get_image_features") and hasattr(model, "get_text_features")):
            raise InputError(f"{self.name} does not pair images with text. Name a CLIP or a SigLIP")
        return processor, model.to(default_device()).eval()

    def _embed_images(self, paths: list[str]) -> np.ndarray:
        processor, model = self._parts
        inputs = processor(images=[open_image(path) for path in paths], return_tensors="pt")
        return _embedded(model.get_image_features, inputs)

    def _embed_texts(self, texts: list[str]) -> np.ndarray:
        processor, model = self._parts
        # SigLIP reads its last position, and was trained on texts padded to the full length.
        length = model.config.text_config.max_position_embeddings
        inputs = processor(
            text=texts,
            padding="max_length",
            max_length=length,
            truncation=True,
            return_tensors="pt",
        )
        return _embedded(model.get_text_features, inputs)


def _embedded(function: Any, inputs: Any) -> np.ndarray:
    with fast_inference():
        found = function(**inputs.to(default_device()))
    return getattr(found, "pooler_output", found).float().cpu().numpy()
