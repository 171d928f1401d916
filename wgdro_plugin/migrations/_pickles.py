"""Pickles of format 1 held our private objects themselves. Only their attributes are read."""

import math
from pathlib import Path
from typing import Any

from wgdro_plugin.migrations._noise_rate import was_unknown
from wgdro_plugin.migrations._steps import Content, step

_PART = "wgdro part"
# The model of the labels goes: a scorer fits its own.
_DROPPED = (
    "calibrate",
    "_denoiser",
    "_components",
    "_inferred",
    "_warns",
    "_heeds_outcomes",
    "_posterior",
)
_LATER = ("by_attribute_", "by_source_", "identified_by_")  # fitted attributes


@step("pickle")
def make_plain(pickled: Content, path: Path) -> None:
    state = pickled["state"]
    if "_coding" in state:
        _fitted_estimator(state)
    if "_trees" in state:
        state["_trees"] = [_part("tree", vars(tree)) for tree in state["_trees"]]
        state.setdefault("unstable_features_", None)
    if was_unknown(state.get("identifiable"), state.get("noise_rate_interval")):
        state["noise_rate"] = math.nan
    if state.get("group_estimator", "em") != "em" and state.get("noise_model") == "constant":
        del state["noise_model"]  # the default of its day, which had no effect
    for name in _DROPPED:
        state.pop(name, None)


def _fitted_estimator(state: Content) -> None:
    labels = {k: v for k, v in vars(state.pop("_coding")).items() if k != "keeps_apart"}
    if labels.get("regression"):
        labels["regression"] = _part("regression", vars(labels["regression"]))
    state["_label_encoding"] = _part("labels", labels)
    matrix = dict(vars(state["_encoding"])) if "_encoding" in state else _numbers_alone(state)
    if matrix["encoder"] is not None:
        columns = [dict(vars(column)) for column in vars(matrix["encoder"])["_columns"]]
        matrix["encoder"] = _part("table", {"format": 1, "columns": columns})
    state["_encoding"] = _part("matrix", matrix)
    state.setdefault("_reader", None)
    state.setdefault("class_noise_rate_", math.nan)
    for name in (*_LATER, "class_noise_rate_interval_", "class_reliability_"):
        state.setdefault(name, None)
    if "classes_" in state:
        state.setdefault("_calibration", None)
    is_not_estimated = state["identifiable_"] is None and state["noise_rate"] is None
    is_unknown = was_unknown(state["identifiable_"], state["noise_rate_interval_"])
    if state["noise_rate_"] == 0 and (is_unknown or is_not_estimated):
        state["noise_rate_"] = math.nan


def _numbers_alone(state: Content) -> Content:
    """The first classifier took a matrix of numbers, with none missing."""
    unnamed = [f"x{i}" for i in range(state["n_features_in_"])]
    columns = list(state.get("feature_names_in_", unnamed))
    rules = {"fill_values": vars(state["_components"])["mean"].tolist(), "gap_columns": []}
    return {"columns": columns, "encoder": None, "rules": rules}


def _part(name: str, state: dict[str, Any]) -> Content:
    return {_PART: name, "state": dict(state)}
