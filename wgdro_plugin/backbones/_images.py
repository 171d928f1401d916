"""A timm model as an encoder of images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from wgdro_plugin._errors import InputError, unavailable_backbone
from wgdro_plugin._runtime import default_device, fast_inference, seeded
from wgdro_plugin.backbones._image_format import ImageFormat


@dataclass(frozen=True)
class ImageEncoder:
    name: str
    image_size: int | None
    squashes: bool = False
    scales_each_image: bool = False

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
            raise unavailable_backbone(self.name, error) from error
        return model.to(memory_format=torch.channels_last)

    @cached_property
    def format(self) -> ImageFormat:
        import timm

        stated = timm.data.resolve_model_data_config(self.network(pretrained=False))
        size = self.image_size or stated["input_size"][-1]
        share, resampling, mean, std = map(stated.get, ("crop_pct", "interpolation", "mean", "std"))
        return ImageFormat(
            size, share, resampling, mean, std, self.squashes, self.scales_each_image
        )

    @cached_property
    def _model(self) -> nn.Module:
        return self.network().to(default_device()).eval()

    def embed(self, paths: list[str]) -> np.ndarray:
        model, image_format = self._model, self.format
        batch = image_format.normalized(image_format.decode_all(paths))
        with fast_inference():
            return model(batch).float().cpu().numpy()
