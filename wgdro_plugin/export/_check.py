"""An exported model on ONNX Runtime beside `predict`, and the rows on which they are compared.

Made-up rows need only the run, and reach each category, code and threshold. Some rows of the
run's own data join them, if it is still there.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from PIL import Image

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.backbones._base import Backbone
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data.loaders._features_file import load_features
from wgdro_plugin.data.loaders._load import read_unlabeled
from wgdro_plugin.data.loaders._table_dataset import table_inputs
from wgdro_plugin.export._table import columns_of
from wgdro_plugin.models._base import Weights
from wgdro_plugin.tables import EncodedColumn, Table, name_key

_ROWS, _ITEMS = 500, 8  # of each sort, made up and real
_MOST_CELLS = 2_000_000
_MISSING = ["", "NA"]
_SENTENCE = (
    "The people at the old market said that it was a good day, but we did not like it at all"
)
TOLERANCE = 0.001  # of a probability, or of a predicted number in the target's standard deviations


@dataclass(frozen=True)
class Sample:
    config: Config  # how `predict` reads the rows
    inputs: dict[str, np.ndarray]  # the same rows, for ONNX Runtime
    n_real: int


def table_sample(folder: Path, data: str, preprocessing: dict[str, Any], trees: Weights) -> Sample:
    columns, rng = columns_of(preprocessing), np.random.default_rng(0)
    ranges = preprocessing.get("reading", {}).get("ranges", {})
    n_rows = max(_ROWS, *(len(c.feature_names) + len(codes) + 5 for c, codes in columns.items()))
    real, inputs, feature = _real_rows(data, [*columns], preprocessing), {}, 0
    for column, codes in columns.items():
        mean = preprocessing["fill_values"][feature]
        low, high = (ranges.get(name_key(column.name)) or [mean - 1, mean + 1])[:2]
        numbers = np.r_[rng.uniform(low, high, n_rows), _around_thresholds(trees, feature)]
        is_number = column.kind == "number"
        usual, odd = (numbers, [np.nan, *codes]) if is_number else _text_cells(column, mean, rng)
        cells = np.array([*odd, *rng.choice(np.array(usual), n_rows - len(odd))])
        kind = float if is_number else object
        inputs[column.name] = np.r_[real[column.name], rng.permutation(cells)].astype(kind)
        feature += len(column.feature_names)
    pd.DataFrame(inputs).to_parquet(path := folder / "rows.parquet")
    return Sample({"data": str(path), "allow_unknown": list(inputs)}, inputs, len(real))


def _text_cells(
    column: EncodedColumn, mean: float, rng: np.random.Generator
) -> tuple[list[str], list[Any]]:
    """Cells to draw from, and cells that must occur."""
    if column.kind == "boolean":
        return ["true", "False", "YES", "no", "0", "1"], _MISSING
    if column.kind == "date":
        times = pd.to_datetime((86_400 * (mean + rng.uniform(-400, 400, 200))).round(), unit="s")
        forms = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M")
        return [text for form in forms for text in times.strftime(form)], _MISSING
    others = [f" {label.upper()}" for label in column.categories if label.isascii()]
    return [*column.categories, *others], [*column.categories, "unseen value", *_MISSING]


def _around_thresholds(trees: Weights, feature: int) -> np.ndarray:
    if not trees:
        return np.empty(0)
    found = trees["threshold"][(trees["feature"] == feature) & (trees["children"][:, 0] >= 0)]
    return np.r_[np.unique(found), np.nextafter(np.unique(found), np.inf)]


def _real_rows(
    data: str, columns: list[EncodedColumn], preprocessing: dict[str, Any]
) -> pd.DataFrame:
    with suppress(InputError, OSError):  # it is gone, or has changed
        table, found = Table(data, DataOptions(), preprocessing.get("reading", {})), {}
        table_inputs(table, preprocessing)  # it refuses what `predict` would
        for column in columns:
            name = table.find(column.name, "feature")
            cells = table.typed(name) if column.kind == "category" else table.values([name])[name]
            text = cells.astype(object).fillna("").map(str)
            found[column.name] = cells.astype(float) if column.kind == "number" else text
        return pd.DataFrame(found).iloc[_spread(len(table.cells), _ROWS)]
    return pd.DataFrame(columns=[column.name for column in columns])


def features_sample(folder: Path, data: str, shape: tuple[int, ...], trees: Weights) -> Sample:
    rng, n_rows = np.random.default_rng(0), int(np.clip(_MOST_CELLS // np.prod(shape), 8, _ROWS))
    x = rng.normal(size=(n_rows, *shape))
    for feature in np.unique(trees.get("feature", [])):
        if len(near := _around_thresholds(trees, feature)):
            x[:, feature] = rng.choice(near, n_rows)
    with suppress(InputError, OSError):
        if (real := load_features(data)[0]).shape[1:] == shape:
            x = np.concatenate([real[_spread(len(real), n_rows)], x])
    np.savez(path := folder / "rows.npz", x=x)
    return Sample({"data": str(path)}, {"features": x}, len(x) - n_rows)


def backbone_sample(
    folder: Path, data: str, preprocessing: dict[str, Any], backbone: Backbone
) -> Sample:
    from wgdro_plugin.export._networks import network_inputs

    kind, real = preprocessing["input"], []
    with suppress(InputError, OSError, KeyError):  # a benchmark's run names no column
        inputs = read_unlabeled(DataOptions(data=data), preprocessing)[0]
        if isinstance(inputs, Images | Texts):
            drawn = inputs.items[_spread(len(inputs), _ITEMS)].tolist()
            backbone.batch(drawn)
            real = [item for item in drawn if backbone.is_in_one_piece(item)]
    made_up = _images(folder) if kind == "image" else _texts()
    items = [*real, *filter(backbone.is_in_one_piece, made_up)]
    pd.DataFrame({"item": items}).to_parquet(path := folder / "rows.parquet")
    config = {"data": str(path), f"{kind}_column": "item"}
    return Sample(config, network_inputs(backbone, items), len(real))


def _images(folder: Path) -> list[str]:
    rng, paths = np.random.default_rng(0), [str(folder / f"{i}.png") for i in range(_ITEMS)]
    for side, path in enumerate(paths, 1):
        colours = Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8))
        colours.resize((320, 240)).save(path)
    return paths


def _texts() -> list[str]:
    rng = np.random.default_rng(0)
    return [" ".join(rng.permutation(_SENTENCE.split())[: 1 + 2 * i]) for i in range(_ITEMS)]


def _spread(n_rows: int, most: int) -> np.ndarray:
    return np.linspace(0, n_rows - 1, min(n_rows, most)).round().astype(int)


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
