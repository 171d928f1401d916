"""Networks, through torch's exporter."""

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
