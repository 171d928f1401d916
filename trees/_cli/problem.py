"""From a user's table and flags to arrays and models."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import trees
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.tables import (
    Table,
    TableEncoder,
    bad_cell,
    check_classes,
    check_complete,
    numeric_target,
    sorted_labels,
    warn_of_copied_labels,
    warn_of_copied_numbers,
    warn_once,
)

_TREE_DEPTH = 5


class Problem(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    environments: pd.Categorical | None
    is_regression: bool
    encoder: TableEncoder
    unused: list[str]  # the columns that are not features
    reading: dict[str, Any]  # how the table was read


def read_problem(config: Config) -> Problem:
    table = Table(config["file"], config)
    environment = [config["environment"]] if config["environment"] is not None else []
    wanted = {"target": [config["target"]], "environment": environment, "drop": config["drop"]}
    roles = table.roles(wanted)
    features = table.values(roles["features"])
    target, task = table.target(roles["target"][0], config["task"])
    environments, codes = None, {}
    if is_regression := task == "regression":
        y = numeric_target(target)
        warn_of_copied_numbers(features, y, warn_once)
    else:
        check_classes(target)
        y, codes["the target"] = target.to_numpy(object), pd.factorize(target)[0]
    if environment:
        labels = table.labels(roles["environment"][0])
        check_complete(labels, "the environment")
        environments = pd.Categorical(labels, sorted_labels(labels))
        codes["the environment"] = environments.codes.astype(int)
    encoder = TableEncoder.fit(features)
    X = as_float32(encoder.transform(features), encoder, table)
    warn_of_copied_labels(features, codes, warn_once)
    unused = [name for role in wanted for name in roles[role]]
    return Problem(X, y, environments, is_regression, encoder, unused, table.reading())


def as_float32(X: np.ndarray, encoder: TableEncoder, table: Table) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        X = X.astype(np.float32)
    for row, feature in np.argwhere(np.isinf(X))[:1]:
        cells = table.typed(table.find(encoder.source_columns[feature], "feature"))
        raise bad_cell(cells.iloc[row:], "is too large for float32. Rescale the column")
    return pd.DataFrame(X, columns=encoder.feature_names, copy=False)


def regret_model(kind: str, is_regression: bool, config: Config) -> Any:
    model = getattr(trees, f"Regret{kind.title()}{'Regressor' if is_regression else 'Classifier'}")
    settings = {"max_depth": _TREE_DEPTH} if kind == "tree" else {}
    names = ["regret", "regret_weight", "max_depth", "n_jobs", *["n_estimators"] * (kind != "tree")]
    names += ["early_stopping"] * (kind == "boosting")
    settings |= {name: config[name] for name in names if config[name] is not None}
    return model(**settings, random_state=config["seed"])


def check_output(output: str, *inputs: str) -> None:
    if Path(output).is_dir():
        raise InputError(f"--output {output} is a folder. Name a file")
    if Path(output).resolve() in [Path(name).resolve() for name in inputs]:
        raise InputError(f"--output {output} would overwrite an input. Name another file")
