"""An exported model on ONNX Runtime, beside `predict`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.export._samples import Sample

TOLERANCE = 0.001  # of a probability, or of a predicted number in the target's standard deviations


@dataclass(frozen=True)
class Check:
    n_rows: int
    n_real: int
    largest_difference: float  # among the rows that agree
    n_differing: int


def compare(
    model: bytes, sample: Sample, expected: pd.DataFrame, about: Mapping[str, Any]
) -> Check:
    """All rows go at once, and the first also alone, since an exporter can fix a batch's size."""
    found = _outputs(model, sample.inputs)
    n_rows, expected = len(expected), expected.iloc[[*range(len(expected)), 0]]
    if "regression" in about:
        apart = abs(found[0] - expected["prediction"].to_numpy()) / about["regression"]["scale"]
        agrees = apart <= TOLERANCE
    else:
        probabilities, scores = (
            expected[[prefix + name for name in about["classes"]]].to_numpy()
            for prefix in ("probability_", "score_")
        )
        apart = abs(found[1] - probabilities).max(1)
        chosen = pd.Index(about["classes"]).get_indexer(found[0])
        is_best = scores[np.arange(len(scores)), chosen] >= scores.max(1) - 1e-5  # or tied with it
        agrees = (apart <= TOLERANCE) & is_best
    return Check(n_rows, sample.n_real, float(apart[agrees].max(initial=0)), int((~agrees).sum()))


def _outputs(model: bytes, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        first = {name: rows[:1] for name, rows in inputs.items()}
        results = [session.run(None, batch) for batch in (inputs, first)]
    except Exception as error:  # it has a dozen kinds, with no common base
        raise InputError(
            f"ONNX Runtime {onnxruntime.__version__} cannot run the exported model, so nothing "
            f"was written: {str(error)[:300]}. Upgrade it, or use `wgdro predict`"
        ) from error
    return [np.concatenate(parts) for parts in zip(*results, strict=True)]
