"""`python -m trees predict`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from trees._cli.problem import as_float32
from trees._storage import read_model
from wgdro_plugin._errors import InputError
from wgdro_plugin._overwriting import check_file, is_tree_predictions
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.tables import ReadOptions, Table, TableEncoder, write_csv


@dataclass(frozen=True)
class Options:
    model: str
    file: str
    output: str
    keep: list[str]
    drop: list[str]


def run(config: Config) -> None:
    given = typed(Options, config)
    if Path(given.output).resolve() == Path(given.file).resolve():
        raise InputError(f"--output {given.output} would overwrite the input. Name another file")
    is_own = partial(is_tree_predictions, keep=given.keep)
    check_file(given.output, is_own, "python -m trees predict")
    model, stored = read_model(given.model)
    encoder = TableEncoder.from_json(stored["encoder"]) if stored else _numeric_encoder(model)
    table = Table(
        given.file, typed(ReadOptions, config), stored.get("reading", {}) if stored else {}
    )
    features = {table.find(name, "feature") for name in encoder.source_columns}
    for name in features.intersection(table.find(name, "--drop") for name in given.drop):
        raise InputError(f"the model needs the column {name!r}. Do not --drop it")
    X = as_float32(table.encoded(encoder), encoder, table)
    if is_classifier(model):
        probabilities = model.predict_proba(X)
        results = pd.DataFrame(probabilities, columns=[f"probability_{c}" for c in model.classes_])
        results.insert(0, "prediction", model.classes_[probabilities.argmax(axis=1)])
    else:
        results = pd.DataFrame({"prediction": model.predict(X)})
    if given.keep:
        names = [table.find(name, "--keep") for name in given.keep]
        kept = pd.DataFrame({name: table.typed(name) for name in names})  # so 007 stays itself
        if clashes := list(kept.columns.intersection(results.columns)):
            raise InputError(f"--keep {clashes[0]} has the name of a result. Rename the column")
        results = pd.concat([kept.reset_index(drop=True), results], axis=1)
    write_csv(results, given.output)
    print(f"Wrote {len(results):,} predictions to {given.output}")


def _numeric_encoder(model: Any) -> TableEncoder:
    """For a model that was fitted in Python."""
    if not hasattr(model, "feature_names_in_"):
        raise InputError(
            "the model was fitted on an array, so it knows no column names. "
            "Fit it on a data frame, or with `python -m trees fit`"
        )
    names = model.feature_names_in_
    return TableEncoder.fit(pd.DataFrame(np.zeros((1, len(names))), columns=names))
