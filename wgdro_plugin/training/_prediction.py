"""A finished run, applied to new data."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import full_precision
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.backbones._backbone import backbone_with
from wgdro_plugin.backbones._preprocessing import stored_preprocessing
from wgdro_plugin.data._options import DataOptions, is_image_folder, is_table
from wgdro_plugin.data._split import Examples
from wgdro_plugin.data.loaders._load import read_unlabeled
from wgdro_plugin.models._base import Weights
from wgdro_plugin.models._calibration import probabilities
from wgdro_plugin.models._stored import class_logits, input_shape, part_of
from wgdro_plugin.tasks import Regression
from wgdro_plugin.training._folder import RunFolder


def finished_model(run_dir: str) -> tuple[Weights, dict[str, Any]]:
    """Its weights, and what prediction needs besides."""
    folder = RunFolder(run_dir)
    if not (folder.summary_file.exists() and folder.checkpoint_file.exists()):
        raise InputError(f"{run_dir} holds no finished run. Name the output_dir of `wgdro train`")
    progress, about = folder.load_checkpoint()
    return progress.model, about


def predict_table(run_dir: str, config: Config) -> pd.DataFrame:
    """One row per input: where it came from, and the model's results."""
    (model, about), new = finished_model(run_dir), typed(DataOptions, config)
    is_small_network = "featurizer.layout" in model
    finetuned = bool(part_of(model, "featurizer.")) and not is_small_network
    form = "folder" if is_image_folder(new.data) else "table" if is_table(config) else "npz"
    preprocessing = _preprocessing(about["preprocessing"], new, form, finetuned)
    inputs, table = read_unlabeled(typed(DataOptions, config), preprocessing)
    shape = input_shape(model)
    if isinstance(inputs, np.ndarray) and inputs.shape[1:] != shape:
        has, takes = (" × ".join(f"{n:,}" for n in sides) for sides in (inputs.shape[1:], shape))
        raise InputError(
            f"{new.data} has {has} features, and the run takes {takes}. "
            "Make them as the run's were made"
        )
    backbone = None
    if not isinstance(inputs, np.ndarray):
        backbone = backbone_with(stored_preprocessing(preprocessing), inputs)
    with full_precision():  # so that all machines, and an exported model, agree
        logits = class_logits(model, Examples(inputs, backbone))
    results = pd.concat([table, _results(logits, about)], axis=1)
    if clashes := list(results.columns[results.columns.duplicated()]):
        raise InputError(f"--keep {clashes[0]} has the name of a result. Rename the column")
    return results


def _results(logits: np.ndarray, about: Mapping[str, Any]) -> pd.DataFrame:
    """The prediction. For classes also each one's probability, and the score that decides."""
    if "regression" in about:
        return pd.DataFrame({"prediction": Regression(**about["regression"]).predictions(logits)})
    classes, calibration = about["classes"], about.get("calibration")
    if calibration is None:
        logging.getLogger(__name__).warning(
            "This run stored no calibration, so its probabilities overstate rare classes. For "
            "calibrated ones, train again with another output_dir"
        )
    by_class = {"probability_": probabilities(logits, calibration), "score_": logits}
    parts = [pd.DataFrame(v.round(6), columns=classes).add_prefix(k) for k, v in by_class.items()]
    return pd.concat(
        [pd.Series(np.array(classes)[logits.argmax(1)], name="prediction"), *parts], axis=1
    )


def _preprocessing(
    stored: dict[str, Any], new: DataOptions, form: str, finetuned: bool
) -> dict[str, Any]:
    """The run's preprocessing, for the new data's columns; refuses data of another kind."""
    takes = stored.get("input", "table" if "encoder" in stored else "features")
    forms, words = {
        "image": (("folder", "table", "npz")[: 3 - finetuned], "images, as a folder or a table"),
        "text": (("table", "npz")[: 2 - finetuned], "a table with a column of text"),
        "table": (("table",), "a table with the columns that it was trained on"),
        "features": (("npz",), "a features file (.npz)"),
    }[takes]
    columns = {"image_column": new.image_column, "text_column": new.text_column}
    named = {key: name for key, name in columns.items() if name}
    if form not in forms or set(named) - {f"{takes}_column"}:
        raise InputError(f"this run takes {words}. Give it that")
    preprocessing = stored | named
    if form == "table" and takes != "table" and f"{takes}_column" not in preprocessing:
        raise InputError(f"name the table's column with --{takes}_column")
    return preprocessing
