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
    sorted_labels,
    warn_of_copied_labels,
    warn_of_lone_class,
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
    numeric_target = roles["target"] * (config["task"] != "classification")
    features = table.values([*roles["features"], *numeric_target])
    numbers = features.pop(*numeric_target) if numeric_target else None
    y, is_regression = _target(table, roles["target"][0], numbers, config["task"])
    environments, codes = None, {} if is_regression else {"the target": pd.factorize(y)[0]}
    if environment:
        labels = _complete(table.labels(roles["environment"][0]), "environment")
        environments = pd.Categorical(labels, sorted_labels(labels))
        codes["the environment"] = environments.codes.astype(int)
    encoder = TableEncoder.fit(features)
    X = as_float32(encoder.transform(features), encoder, table)
    warn_of_copied_labels(features, codes, warn_once)
    if is_regression:
        with np.errstate(invalid="ignore", divide="ignore"):
            agreement = features.corrwith(numbers, numeric_only=True).abs()
        for name in agreement.index[agreement > 1 - 1e-6][:1]:
            warn_once(f"the feature {name!r} copies the target. Leave it out with --drop")
    unused = [name for role in wanted for name in roles[role]]
    return Problem(X, y, environments, is_regression, encoder, unused, table.reading())


def _target(
    table: Table, name: str, numbers: pd.Series | None, task: str | None
) -> tuple[np.ndarray, bool]:
    is_numeric = numbers is not None and pd.api.types.is_numeric_dtype(numbers)
    if task == "regression" and not is_numeric:
        raise InputError(f"the target {name!r} holds text. Use --task classification")
    is_regression = is_numeric and (task == "regression" or pd.Series(numbers).nunique() > 2)
    values = _complete(numbers if is_regression else table.labels(name), "target")
    if values.nunique() < 2:
        raise InputError(f"the target {name!r} has one value only. Name another column")
    if not is_regression:
        warn_of_lone_class(values, f"the target {name!r}", warn_once)
    elif np.isinf(values).any():
        raise bad_cell(values[np.isinf(values)], "is infinite. Write a finite number")
    return values.to_numpy(float if is_regression else object), is_regression


def _complete(column: pd.Series, role: str) -> pd.Series:
    if len(gaps := column.index[column.isna()]):
        raise InputError(
            f"the {role} {column.name!r} is missing in {len(gaps):,} of the rows, first at "
            f"{gaps.name} {gaps[0]}. Fill the gaps, or delete those rows"
        )
    return column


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
