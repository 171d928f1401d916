"""Pretrained models that turn images or text into features."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import default_device, seeded
from wgdro_plugin.data._feature_cache import cached_features
from wgdro_plugin.data._raw import Images, Inputs, Texts
from wgdro_plugin.data.images._decoding import ImageFormat, Pixels

_MOST_TOKENS = 512


@dataclass(frozen=True)
class Backbone:
    """`name` is a timm model for images, a Hugging Face encoder for text, or a folder of either."""

    name: str
    image_size: int | None = None

    def embed(self, inputs: Images | Texts) -> np.ndarray:
        is_text = isinstance(inputs, Texts)
        model: dict[str, object] = {
            "name": self.name,
            "files": _folder_digest(self.name),
            "input": "text" if is_text else ["image", self.image_size],
            "bfloat16": _gains_from_bfloat16(),
        }
        embed = self._embed_texts if is_text else self._embed_images
        return cached_features(model, inputs.digests(), list(inputs.items), embed)

    def describe(self, inputs: Inputs) -> dict[str, Any]:
        """What a later prediction must know to embed new inputs in the same way."""
        kind = "text" if isinstance(inputs, Texts) else "image"
        return {"backbone": self.name, "image_size": self.image_size, "input": kind}

    def pixels(self, images: Inputs) -> Pixels:
        assert isinstance(images, Images)
        return self._image_format.pixels(images.items)

    def network(self, pretrained: bool = True) -> nn.Module:
        """The image model, without its last layer."""
        import timm

        local = Path(self.name).is_dir()
        name = f"local-dir:{self.name}" if local else self.name.removeprefix("timm/")
        if ":" not in name and not timm.is_model(name):
            raise InputError(
                f"timm has no backbone {self.name!r}. Try resnet18.a1_in1k or resnet50.a1_in1k; "
                "timm.list_models(pretrained=True) lists them all"
            )
        try:
            with seeded(0):
                model = timm.create_model(name, pretrained=pretrained, num_classes=0)
                if self.image_size and model.pretrained_cfg.get("fixed_input_size"):
                    model = timm.create_model(
                        name, pretrained=pretrained, num_classes=0, img_size=self.image_size
                    )
        except Exception as error:  # timm and the hub raise many kinds
            raise self._unavailable(error) from error
        return model.to(memory_format=torch.channels_last)

    @cached_property
    def _image_format(self) -> ImageFormat:
        import timm

        stated = timm.data.resolve_model_data_config(self.network(pretrained=False))
        size = self.image_size or stated["input_size"][-1]
        return ImageFormat(size, *(stated[k] for k in ("crop_pct", "interpolation", "mean", "std")))

    @cached_property
    def _image_model(self) -> nn.Module:
        return self.network().to(default_device()).eval()

    @cached_property
    def _text_model(self) -> tuple[Any, Any]:
        try:
            import transformers
        except ImportError as error:
            raise InputError(
                "text needs the transformers package. Run: pip install transformers"
            ) from error
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            tokenizer, model = (
                kind.from_pretrained(self.name, trust_remote_code=False)
                for kind in (transformers.AutoTokenizer, transformers.AutoModel)
            )
        except Exception as error:  # transformers and the hub raise many kinds
            raise self._unavailable(error) from error
        if tokenizer.pad_token is None:
            tokenizer.pad_token = tokenizer.eos_token
        encoder = model.get_encoder() if model.config.is_encoder_decoder else model
        return tokenizer, encoder.to(default_device()).eval()

    def _embed_images(self, paths: list[str]) -> np.ndarray:
        model, image_format = self._image_model, self._image_format
        batch = image_format.normalized(image_format.decode_all(paths))
        with torch.inference_mode(), _autocast():
            return model(batch).float().cpu().numpy()

    def _embed_texts(self, texts: list[str]) -> np.ndarray:
        """The mean of the last layer over a text's tokens."""
        tokenizer, model = self._text_model
        longest = min(tokenizer.model_max_length, _MOST_TOKENS)
        tokens = tokenizer(
            texts, padding=True, truncation=True, max_length=longest, return_tensors="pt"
        ).to(default_device())
        with torch.inference_mode(), _autocast():
            states = model(**tokens).last_hidden_state.float()
        mask = tokens["attention_mask"][..., None]
        return ((states * mask).sum(1) / mask.sum(1).clamp(min=1)).cpu().numpy()

    def _unavailable(self, error: Exception) -> InputError:
        reason = (str(error).splitlines() or [type(error).__name__])[0]
        return InputError(
            f"cannot load the backbone {self.name!r}: {reason} Check the name; its first use "
            "downloads it from Hugging Face, or name a folder that holds it"
        )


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


def _gains_from_bfloat16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def _autocast() -> torch.autocast:
    return torch.autocast(default_device().type, torch.bfloat16, _gains_from_bfloat16())


def _folder_digest(name: str) -> str:
    """Tells apart the models that one local folder holds over time."""
    digest = hashlib.sha256()
    if Path(name).is_dir():
        for path in sorted(path for path in Path(name).iterdir() if path.is_file()):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
