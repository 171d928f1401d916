"""What happens to an image or a text before the exported network: in words, and done."""

from typing import Any

import numpy as np

from wgdro_plugin.backbones._base import Backbone
from wgdro_plugin.backbones._images import ImageBackbone
from wgdro_plugin.backbones._text import TextBackbone


def network_inputs(backbone: Backbone, items: list[str]) -> dict[str, np.ndarray]:
    batch = backbone.batch(items).numpy(force=True)
    if isinstance(backbone, ImageBackbone):
        return {"pixel_values": np.ascontiguousarray(batch)}
    return {"input_ids": batch[..., 0].copy(), "attention_mask": batch[..., 1].copy()}


def stated(backbone: Backbone) -> dict[str, Any]:
    """The values, and under "steps" what to do with them."""
    if isinstance(backbone, ImageBackbone):
        return _of_images(backbone)
    assert isinstance(backbone, TextBackbone)
    return _of_texts(backbone)


def _of_images(backbone: ImageBackbone) -> dict[str, Any]:
    form, chosen = backbone.format, backbone.preprocessing
    steps = ["Turn the image upright by its EXIF tag, put any transparency on white, and take RGB."]
    if isinstance(chosen.deep_scale, tuple):
        black, white = chosen.deep_scale
        steps.insert(0, f"Map an image of 16 bits or floats from {black:g}..{white:g} to 0..255.")
    if form.crop == "border":
        side = f"{max(form.crop_share, 1):g} times its longer side"
        steps.append(f"Centre it on a square of the colour 255 * mean, whose side is {side}.")
    share = min(form.crop_share, 1)
    part = f"the central {share:.4g} of each side" if share < 1 else "all of it"
    if form.crop == "center" or (form.crop == "border" and share < 1):
        part = f"the central square whose side is {share:.4g} of the shorter side"
    resampling = f"Pillow's {form.interpolation.upper()}"
    steps.append(f"Resize {part} to {form.size} x {form.size}, with {resampling}.")
    if chosen.pixel_scale == "image":
        steps.append("Standardise each channel by its own mean and sample standard deviation.")
    else:
        steps.append(f"Divide by 255, subtract {list(form.mean)}, and divide by {list(form.std)}.")
    steps.append(f"Give pixel_values as float32, of shape (rows, 3, {form.size}, {form.size}).")
    values = ("size", "crop", "crop_share", "interpolation", "mean", "std")
    return {"input": "image", **{name: getattr(form, name) for name in values}, "steps": steps}


def _of_texts(backbone: TextBackbone) -> dict[str, Any]:
    chosen = backbone.preprocessing
    steps = [f"Put {chosen.prompt!r} before the text."] * bool(chosen.prompt)
    steps += ["Put it in lower case."] * chosen.lower_case
    steps.append(
        f"Tokenize it with the tokenizer of {chosen.backbone}, with its special tokens, and cut it "
        f"to {chosen.max_tokens} tokens."
        + " (`wgdro predict` reads all of a longer text, so there they can differ.)"
        * (chosen.long_texts == "pieces")
    )
    steps.append("Give input_ids and attention_mask as int64, padded on the right.")
    values = {name: getattr(chosen, name) for name in ("max_tokens", "lower_case", "prompt")}
    return {"input": "text", "tokenizer": chosen.backbone, **values, "steps": steps}
