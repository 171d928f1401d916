"""Networks through torch's exporter, and what happens to an image or a text before them."""

import io
import warnings
from contextlib import redirect_stderr
from typing import Any

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._base import Backbone
from wgdro_plugin.backbones._images import ImageBackbone
from wgdro_plugin.backbones._text import TextBackbone
from wgdro_plugin.backbones._text_network import TextNetwork
from wgdro_plugin.export._graph import OPSET
from wgdro_plugin.models._base import Weights
from wgdro_plugin.models._small_networks import SmallFeaturizer

_MOST_BYTES = 2**31 - 2**26  # of a protocol buffer, less room for the rest of the model


class _OnePiece(nn.Module):
    """A text network on texts that it reads at once."""

    def __init__(self, network: TextNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        pieces = torch.stack([input_ids, attention_mask], -1)
        return self.network.from_pooled(self.network.pooled(pieces, self.network.states))


class _Scaled(nn.Module):
    def __init__(self, network: SmallFeaturizer) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor) -> Tensor:
        return self.network(self.network.scaled(features))


def backbone_model(
    backbone: Backbone, tuned: Weights, example: dict[str, np.ndarray]
) -> onnx.ModelProto:
    """`tuned` is empty for a frozen one."""
    network = backbone.network(pretrained=not tuned)
    if tuned:
        network.load_state_dict(_tensors(tuned))
    name = f"the backbone {backbone.preprocessing.backbone}"
    if isinstance(network, TextNetwork):
        return _exported(_OnePiece(network), example, name, ("rows", "tokens"))
    return _exported(network.to(memory_format=torch.contiguous_format), example, name)


def small_model(weights: Weights) -> onnx.ModelProto:
    example = {"features": np.zeros((2, *weights["layout"][1:]))}
    return _exported(_Scaled(SmallFeaturizer.stored(_tensors(weights))), example, "the network")


def _tensors(weights: Weights) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in weights.items()}


def _exported(
    network: nn.Module, example: dict[str, np.ndarray], name: str, axes: tuple[str, ...] = ("rows",)
) -> onnx.ModelProto:
    """The first `axes` of each input may have any length."""
    if (size := sum(weight.nbytes for weight in network.parameters())) > _MOST_BYTES:
        raise InputError(
            f"cannot export {name}: it has {size / 2**30:.1f} GB of weights, and one ONNX file "
            "holds under 2 GB. Train with a smaller one"
        )
    inputs = tuple(torch.tensor(array) for array in example.values())
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            program: Any = torch.onnx.export(
                network.cpu().eval(),
                inputs,
                input_names=list(example),
                dynamic_shapes=[dict.fromkeys(range(len(axes)), torch.export.Dim.AUTO)]
                * len(inputs),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f'cannot export {name}: torch\'s exporter stops with "{reason}". Train with another'
        ) from error
    model = program.model_proto
    for value in model.graph.input:
        value.ClearField("metadata_props")
        for dimension, axis in zip(value.type.tensor_type.shape.dim, axes, strict=False):
            dimension.dim_param = axis
    return model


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
