"""A timm model as a backbone."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from wgdro_plugin._errors import InputError, unavailable_backbone
from wgdro_plugin._runtime import seeded
from wgdro_plugin.backbones._base import Backbone
from wgdro_plugin.backbones._image_format import ImageFormat, Pixels
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.backbones._preprocessing import Crop, ImagePreprocessing


class ImageBackbone(Backbone[ImagePreprocessing]):
    def network(self, pretrained: bool = True) -> nn.Module:
        return _timm_model(self.preprocessing.backbone, self.preprocessing.image_size, pretrained)

    def batch(self, items: list[str]) -> Tensor:
        return self.format.normalized(self.format.decode_all(items))

    def pixels(self, inputs: Images | Texts) -> Pixels:
        return self.format.pixels(inputs.items)

    @cached_property
    def format(self) -> ImageFormat:
        chosen = self.preprocessing
        stated = _data_config(chosen.backbone)
        crop, share = chosen.crop, chosen.crop_share or stated["crop_pct"]
        if crop == "whole":
            crop, share = "border" if stated["crop_mode"] == "border" else "squash", 1.0
        size = chosen.image_size or stated["input_size"][-1]
        resampling, mean, std = stated["interpolation"], stated["mean"], stated["std"]
        return ImageFormat(chosen, size, crop, share, resampling, mean, std)


def stated_crop(name: str) -> Crop:
    return _data_config(name)["crop_mode"]


def _data_config(name: str) -> Mapping[str, Any]:
    import timm

    return timm.data.resolve_model_data_config(_timm_model(name, None, pretrained=False))


def _timm_model(name: str, image_size: int | None, pretrained: bool) -> nn.Module:
    """Without its last layer."""
    import timm

    source = f"local-dir:{name}" if Path(name).is_dir() else name.removeprefix("timm/")
    if ":" not in source and not timm.is_model(source):
        raise InputError(
            f"timm has no backbone {name!r}. Try resnet18.a1_in1k or resnet50.a1_in1k; "
            "timm.list_models(pretrained=True) lists them all"
        )
    try:
        with seeded(0):
            model = timm.create_model(source, pretrained=pretrained, num_classes=0)
            if image_size and model.pretrained_cfg.get("fixed_input_size"):
                model = timm.create_model(
                    source, pretrained=pretrained, num_classes=0, img_size=image_size
                )
    except Exception as error:  # timm and the hub raise many kinds
        raise unavailable_backbone(name, error) from error
    return model.to(memory_format=torch.channels_last)
