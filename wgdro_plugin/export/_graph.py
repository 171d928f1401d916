"""An ONNX graph, built node by node."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from wgdro_plugin import __version__
from wgdro_plugin._errors import InputError

OPSET = 20  # the first with regular expressions
DOUBLE, STRING, INT64 = onnx.TensorProto.DOUBLE, onnx.TensorProto.STRING, onnx.TensorProto.INT64
_ML_OPSET, _IR_VERSION = 5, 10  # the first with trees in double precision
_OUTPUTS = ("prediction", "probabilities")


class Graph:
    """A value is its name. Any other argument of a node becomes a constant."""

    def __init__(self) -> None:
        self._graph, self._numbers = onnx.GraphProto(name="wgdro"), count()

    def input(self, name: str, kind: int, shape: Sequence[int] = ()) -> str:
        if name in _OUTPUTS:
            raise InputError(
                f"the column {name!r} has the name of an output. Rename it, and train again"
            )
        self._graph.input.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))
        return name

    def output(self, name: str, value: str, kind: int, shape: Sequence[int] = ()) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, ["rows", *shape]))

    def __call__(self, operator: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> str:
        """The node's first output."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [self._name() for _ in range(n_outputs)]
        self._graph.node.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs[0]

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(object) if array.dtype.kind == "U" else array
        self._graph.initializer.append(numpy_helper.from_array(array, name := self._name()))
        return name

    def column(self, value: str) -> str:
        """(rows,) as (rows, 1)."""
        return self("Unsqueeze", value, [1])

    def checked(self, value: str, is_valid: str, problem: str) -> str:
        """`value`; but an invalid row stops the runtime, whose error names the node `problem`."""
        past_the_end = self("Cast", self("Not", is_valid), to=INT64)
        return self("Add", value, self("Gather", [0.0], past_the_end, name=problem))

    def network(self, model: onnx.ModelProto, inputs: Sequence[str] = ()) -> str:
        """The output of another model. Without `inputs`, its own become those of this graph."""
        part = onnx.compose.add_prefix_graph(
            model.graph, "network/", rename_inputs=bool(inputs), inplace=True
        )
        if not inputs:
            self._graph.input.extend(part.input)
        for value, own in zip(inputs, part.input, strict=False):
            self._graph.node.append(helper.make_node("Identity", [value], [own.name]))
        for node in part.node:
            node.ClearField("metadata_props")  # stack traces, with this machine's paths
        self._graph.node.extend(part.node)
        self._graph.initializer.extend(part.initializer)
        return self("Cast", part.output[0].name, to=DOUBLE)

    def model(self, metadata: Mapping[str, str]) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == "ai.onnx.ml" for node in self._graph.node):
            opsets.append(helper.make_opsetid("ai.onnx.ml", _ML_OPSET))
        made_by = {"producer_name": "wgdro", "producer_version": __version__}
        model = helper.make_model(
            self._graph, opset_imports=opsets, ir_version=_IR_VERSION, **made_by
        )
        helper.set_model_props(model, dict(metadata))
        return model

    def _name(self) -> str:
        return f"wgdro/{next(self._numbers)}"
