"""A finished run, applied to new data."""

from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.backbones._backbone import backbone_with
from wgdro_plugin.backbones._preprocessing import stored_preprocessing
from wgdro_plugin.data._options import is_image_folder, is_table
from wgdro_plugin.data._split import Examples
from wgdro_plugin.data.loaders._unlabeled import read_unlabeled
from wgdro_plugin.models._calibration import Calibration, probabilities
from wgdro_plugin.models._stored import class_logits
from wgdro_plugin.tasks import Regression
from wgdro_plugin.training._folder import RunFolder


def predict_table(run_dir: str, config: Config) -> pd.DataFrame:
    """One row per input: where it came from, its class, and each class's probability."""
    folder = RunFolder(run_dir)
    if not (folder.summary_file.exists() and folder.checkpoint_file.exists()):
        raise InputError(f"{run_dir} holds no finished run. Name the output_dir of `wgdro train`")
    progress, about = folder.load_checkpoint()
    model, classes = progress.model, about["classes"]
    calibration = _calibration(about) if config.get("calibrate") else None
    layout = model.get("featurizer.layout")  # of a small network
    finetuned = layout is None and any(name.startswith("featurizer.") for name in model)
    preprocessing = _preprocessing(about["preprocessing"], config, finetuned)
    inputs, table = read_unlabeled(config, preprocessing)
    first = model["trees.gain" if "trees.gain" in model else "classifier.weight"]
    shape = tuple(first.shape[-1:] if layout is None else layout[1:].tolist())
    if isinstance(inputs, np.ndarray) and inputs.shape[1:] != shape:
        has, takes = (" × ".join(f"{n:,}" for n in sides) for sides in (inputs.shape[1:], shape))
        raise InputError(
            f"{config['data']} has {has} features, and the run takes {takes}. "
            "Make them as the run's were made"
        )
    backbone = None
    if not isinstance(inputs, np.ndarray):
        backbone = backbone_with(stored_preprocessing(preprocessing), inputs)
    logits = class_logits(model, Examples(inputs, backbone))
    if "regression" in about:
        results = pd.DataFrame(
            {"prediction": Regression(**about["regression"]).predictions(logits)}
        )
    else:
        results = pd.DataFrame(probabilities(logits, calibration).round(6), columns=classes)
        results = results.add_prefix("probability_")
        results.insert(0, "prediction", np.array(classes)[logits.argmax(1)])
    results = pd.concat([table, results], axis=1)
    if clashes := list(results.columns[results.columns.duplicated()]):
        raise InputError(f"--keep {clashes[0]} has the name of a result. Rename the column")
    return results


def _calibration(about: dict[str, Any]) -> Calibration:
    if "regression" in about:
        raise InputError("--calibrate applies only to classes. Leave it out")
    if "calibration" not in about:
        raise InputError(
            "this run stored no calibration. Move its summary.json "
            "away and repeat the train command, which keeps the model and adds one"
        )
    return about["calibration"]


def _preprocessing(stored: dict[str, Any], config: Config, finetuned: bool) -> dict[str, Any]:
    """The run's preprocessing, for the new data's columns; refuses data of another kind."""
    takes = stored.get("input", "table" if "encoder" in stored else "features")
    form = "folder" if is_image_folder(config["data"]) else "table" if is_table(config) else "npz"
    forms, words = {
        "image": (("folder", "table", "npz")[: 3 - finetuned], "images, as a folder or a table"),
        "text": (("table", "npz")[: 2 - finetuned], "a table with a column of text"),
        "table": (("table",), "a table with the columns that it was trained on"),
        "features": (("npz",), "a features file (.npz)"),
    }[takes]
    named = {key: config[key] for key in ("image_column", "text_column") if config[key]}
    if form not in forms or set(named) - {f"{takes}_column"}:
        raise InputError(f"this run takes {words}. Give it that")
    preprocessing = stored | named
    if form == "table" and takes != "table" and f"{takes}_column" not in preprocessing:
        raise InputError(f"name the table's column with --{takes}_column")
    return preprocessing
