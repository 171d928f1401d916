"""A run's largest feature effects, where it learned from the columns of a table."""

from typing import Any

import numpy as np

from wgdro_plugin.data._matrix import with_missing_indicators
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.models._base import Weights
from wgdro_plugin.models._stored import class_logits
from wgdro_plugin.reports._effects import feature_effects
from wgdro_plugin.tables import TableEncoder


def effects_of(model: Weights, val: Split, about: dict[str, Any]) -> list[dict[str, Any]]:
    rules, x = about["preprocessing"], val.inputs
    is_network = any(name.startswith("featurizer.") for name in model)
    if "encoder" not in rules or is_network or not isinstance(x, np.ndarray) or x.ndim != 2:
        return []
    encoder, regression = TableEncoder.from_json(rules["encoder"]), val.observed.space.regression
    names = with_missing_indicators(encoder.feature_names, rules)
    columns = with_missing_indicators(encoder.source_columns, rules, mark="")
    if "trees.gain" in model:
        use = model["trees.gain"]
    else:
        use = np.abs(model["classifier.weight"]).max(0) * x.std(0)

    def outputs(x: np.ndarray) -> np.ndarray:
        return class_logits(model, Examples(x)) * (regression.scale if regression else 1)

    return feature_effects(outputs, x, names, columns, use, about["classes"])
