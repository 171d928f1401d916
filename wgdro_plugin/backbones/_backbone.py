"""From settings, or a stored preprocessing, to a backbone. Importing this loads no torch."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._base import Backbone
from wgdro_plugin.backbones._image_files import fit_deep_scale
from wgdro_plugin.backbones._inputs import Images, Inputs, Texts
from wgdro_plugin.backbones._preprocessing import Crop, ImagePreprocessing, Preprocessing

_SQUASHED_SHARE = 224 / 256  # as Group DRO's authors have it


@dataclass(frozen=True)
class _Options:
    backbone: str | None = None
    image_size: int | None = None
    crop: Crop | Literal["backbone"] | None = None
    pixel_scale: Literal["backbone", "image"] = "backbone"
    dataset: str | None = None  # a benchmark's name


def backbone_for(
    inputs: Inputs, config: Config, training_rows: np.ndarray | None = None
) -> Backbone | None:
    """With the preprocessing that the model's files state, fitted on these rows or on all."""
    if isinstance(inputs, np.ndarray):
        return None
    options, is_text = typed(_Options, config), isinstance(inputs, Texts)
    if is_text and (options.crop or options.image_size):
        raise InputError("crop and image_size apply only to images. Leave them out")
    if not options.backbone:  # there is no default, so nothing is downloaded unasked
        example = "sentence-transformers/all-MiniLM-L6-v2" if is_text else "resnet50.a1_in1k"
        raise InputError(f"name a pretrained model, such as --backbone {example}")
    if is_text:
        from wgdro_plugin.backbones._hugging_face import stated_preprocessing

        return backbone_with(stated_preprocessing(options.backbone), inputs)
    crop = options.crop or ("backbone" if options.dataset else "whole")
    if crop == "backbone":
        from wgdro_plugin.backbones._images import stated_crop

        crop = stated_crop(options.backbone)
    preprocessing = ImagePreprocessing(
        options.backbone,
        options.image_size,
        crop,
        _SQUASHED_SHARE if options.crop == "squash" else None,
        options.pixel_scale,
        fit_deep_scale(inputs.items if training_rows is None else inputs.items[training_rows]),
    )
    return backbone_with(preprocessing, inputs)


def backbone_with(preprocessing: Preprocessing, inputs: Images | Texts | None = None) -> Backbone:
    if isinstance(preprocessing, ImagePreprocessing):
        from wgdro_plugin.backbones._images import ImageBackbone

        return ImageBackbone(preprocessing)
    from wgdro_plugin.backbones._text import TextBackbone, check_lengths

    if preprocessing.long_texts == "pieces" and inputs is not None:
        check_lengths(inputs.items)
    return TextBackbone(preprocessing)
