"""A pretrained model's guess of which description fits an image or a text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from wgdro_plugin._errors import InputError, unavailable_backbone
from wgdro_plugin._runtime import default_device, fast_inference
from wgdro_plugin.backbones._backbone import Backbone, folder_digest
from wgdro_plugin.backbones._feature_cache import cached_features
from wgdro_plugin.backbones._image_files import open_image
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.backbones._text import quiet_transformers

IMAGE_MODEL = "google/siglip-base-patch16-224"


def likeliest_descriptions(
    items: Images | Texts, descriptions: Sequence[str], model: str
) -> np.ndarray:
    """For each item, a position in `descriptions`."""
    if isinstance(items, Images):
        return _ImageAndText(model).similarities(items, descriptions).argmax(1)
    return _text_scores(items, descriptions, model).argmax(1)


@dataclass(frozen=True)
class _ImageAndText:
    """A model like CLIP or SigLIP."""

    name: str

    def similarities(self, images: Images, descriptions: Sequence[str]) -> np.ndarray:
        processor, model = self._loaded
        captions = [d if "photo" in d.casefold() else f"a photo of {d}" for d in descriptions]
        # SigLIP learned from captions padded to full length, and fails on others.
        longest = model.config.text_config.max_position_embeddings
        tokens = processor.tokenizer(
            captions, padding="max_length", max_length=longest, truncation=True, return_tensors="pt"
        )
        key = {"name": self.name, "files": folder_digest(self.name), "input": "zero-shot image"}
        embedded = cached_features(dict(key), images.digests(), list(images.items), self._embed)
        return _unit(embedded) @ _unit(_features(model.get_text_features, tokens)).T

    def _embed(self, paths: list[str]) -> np.ndarray:
        processor, model = self._loaded
        pixels = processor.image_processor([open_image(p) for p in paths], return_tensors="pt")
        return _features(model.get_image_features, pixels)

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        transformers = quiet_transformers("--describe")
        try:
            processor, model = (
                kind.from_pretrained(self.name, trust_remote_code=False)
                for kind in (transformers.AutoProcessor, transformers.AutoModel)
            )
        except Exception as error:  # transformers and the hub raise many kinds
            raise unavailable_backbone(self.name, error) from error
        if not hasattr(model, "get_image_features") or not hasattr(model, "get_text_features"):
            raise InputError(
                f"{self.name} does not match images to words. Choose a model like {IMAGE_MODEL}"
            )
        return processor, model.to(default_device()).eval()


def _features(method: Any, batch: Any) -> np.ndarray:
    with fast_inference():
        found = method(**batch.to(default_device()))
    return getattr(found, "pooler_output", found).float().cpu().numpy()  # by transformers' version


def _text_scores(texts: Texts, descriptions: Sequence[str], name: str) -> np.ndarray:
    """Entailment, from a model that was trained for it; else the similarity of embeddings."""
    transformers = quiet_transformers("--describe")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    except Exception as error:  # transformers and the hub raise many kinds
        raise unavailable_backbone(name, error) from error
    if any(label.lower().startswith("entail") for label in config.label2id or ()):
        judge = transformers.pipeline("zero-shot-classification", name, device=default_device())
        verdicts = [
            judge(t or " ", list(descriptions), hypothesis_template="{}") for t in texts.items
        ]
        return np.array([[v["labels"][0] == d for d in descriptions] for v in verdicts])
    backbone = Backbone(name)
    similarities = _unit(backbone.embed(texts)) @ _unit(backbone.embed(Texts(descriptions))).T
    # One description is often nearer to every text, so each is measured from its own mean.
    return similarities - similarities.mean(0) * (len(texts) > 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
