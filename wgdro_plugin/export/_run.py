"""A finished run as an ONNX model that has been checked."""

import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx

from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._backbone import backbone_with
from wgdro_plugin.backbones._preprocessing import stored_preprocessing
from wgdro_plugin.export._check import (
    TOLERANCE,
    Check,
    backbone_sample,
    compare,
    features_sample,
    table_sample,
)
from wgdro_plugin.export._graph import DOUBLE, Graph
from wgdro_plugin.export._head import add_head
from wgdro_plugin.export._table import columns_of, table_features
from wgdro_plugin.models._stored import input_shape, part_of
from wgdro_plugin.training._folder import RunFolder
from wgdro_plugin.training._prediction import finished_model, predict_table
from wgdro_plugin.training._summary import read_summary


@dataclass(frozen=True)
class Exported:
    model: bytes
    inputs: dict[str, str]  # what each holds, by name
    classes: list[str]
    is_calibrated: bool
    preprocessing: dict[str, Any] | None  # of images or text
    check: Check


def export_run(run_dir: str, without_backbone: bool = False) -> Exported:
    weights, about = finished_model(run_dir)
    preprocessing, graph = about["preprocessing"], Graph()
    featurizer, trees = part_of(weights, "featurizer."), part_of(weights, "trees.")
    is_small = "layout" in featurizer
    _check_exportable(preprocessing, bool(featurizer) and not is_small, without_backbone)
    data = read_summary(RunFolder(run_dir).summary_file)["config"].get("data") or ""
    steps = None
    with tempfile.TemporaryDirectory() as name, _without_warnings():
        folder = Path(name)
        if "encoder" in preprocessing:
            sample = table_sample(folder, data, preprocessing, trees)
            features = table_features(graph, preprocessing)
        elif "backbone" in preprocessing and not without_backbone:
            from wgdro_plugin.export._networks import backbone_model, stated

            backbone = backbone_with(stored_preprocessing(preprocessing))
            sample = backbone_sample(folder, data, preprocessing, backbone)
            tuned, steps = {} if is_small else featurizer, stated(backbone)
            features = graph.network(backbone_model(backbone, tuned, sample.inputs))
        else:
            sample = features_sample(folder, data, input_shape(weights), trees)
            features = graph.input("features", DOUBLE, input_shape(weights))
        if is_small:
            from wgdro_plugin.export._networks import small_model

            features = graph.network(small_model(featurizer), [features])
        add_head(graph, features, weights, about)
        expected = predict_table(run_dir, sample.config)
    metadata = {"classes": about["classes"], "preprocessing": steps}
    model = graph.model({key: json.dumps(value) for key, value in metadata.items() if value})
    content = model.SerializeToString()
    check = compare(content, sample, expected, about)
    # A backbone's last digits differ between runtimes, and can carry a row across a threshold.
    if check.n_differing > (check.n_rows // 8 if trees and steps else 0):
        raise InputError(
            f"on {check.n_differing:,} of {check.n_rows:,} rows the exported model differs from "
            f"`wgdro predict`, in its prediction or by more than {TOLERANCE}. Nothing was written. "
            "Use `wgdro predict` for this run"
        )
    inputs = _described_inputs(model, preprocessing)
    return Exported(content, inputs, about["classes"], "calibration" in about, steps, check)


def _check_exportable(
    preprocessing: dict[str, Any], is_tuned: bool, without_backbone: bool
) -> None:
    if "window" in preprocessing:
        raise InputError(
            "cannot export a forecast (--time_column): its windows span rows. Use `wgdro predict`"
        )
    if without_backbone and (is_tuned or "backbone" not in preprocessing):
        raise InputError("--without_backbone applies only to a frozen backbone. Leave it out")


def _described_inputs(model: onnx.ModelProto, preprocessing: dict[str, Any]) -> dict[str, str]:
    if "encoder" in preprocessing:
        words = {
            "number": "float64, NaN where missing",
            "category": 'text, "" where missing',
            "boolean": 'text: true or false, "" where missing',
            "date": 'text: YYYY-MM-DD and any HH:MM:SS, "" where missing',
        }
        return {column.name: words[column.kind] for column in columns_of(preprocessing)}
    described = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = ", ".join(side.dim_param or str(side.dim_value) for side in tensor.shape.dim)
        described[value.name] = (
            f"{onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)}, ({shape})"
        )
    return described


@contextmanager
def _without_warnings() -> Iterator[None]:
    """They would be about made-up rows, and the inside of torch's exporter."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
