"""From a user's table and flags to arrays and models."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import trees
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.tables import (
    TableEncoder,
    as_labels,
    bad_cell,
    find_column,
    read_table,
    sorted_labels,
)

_TREE_DEPTH = 5


class Problem(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    environments: pd.Categorical | None
    is_regression: bool
    encoder: TableEncoder
    unused: list[str]  # the columns that are not features


def read(config: Config, verbatim: list[str]) -> pd.DataFrame:
    settings = {"encoding": config["encoding"], "decimal": config["decimal"]}
    return read_table(config["file"], **settings, verbatim=[*verbatim, *config["drop"]])


def read_problem(config: Config) -> Problem:
    labelled = [config["environment"]] if config["environment"] is not None else []
    table = read(config, labelled + [config["target"]] * (config["task"] == "classification"))
    unused = [find_column(table, config["target"], "target")]
    unused += [find_column(table, name, "environment") for name in labelled]
    if len(set(unused)) < len(unused):
        raise InputError(f"{unused[0]!r} is both the target and the environment. Name two columns")
    y, is_regression = _target(table[unused[0]], config["task"])
    environments = None
    if labelled:
        labels = _complete(as_labels(table[unused[1]]), "environment")
        environments = pd.Categorical(labels, sorted_labels(labels))
    unused += [find_column(table, name, "--drop") for name in config["drop"]]
    encoder = TableEncoder.fit(table.drop(columns=unused))
    return Problem(encode(encoder, table), y, environments, is_regression, encoder, unused)


def _target(column: pd.Series, task: str | None) -> tuple[np.ndarray, bool]:
    is_numeric = pd.api.types.is_numeric_dtype(column)
    if task == "regression" and not is_numeric:
        raise InputError(f"the target {column.name!r} holds text. Use --task classification")
    is_regression = task == "regression" or (task is None and is_numeric and column.nunique() > 2)
    values = _complete(column if is_regression else as_labels(column), "target")
    if values.nunique() < 2:
        raise InputError(f"the target {column.name!r} has one value only. Name another column")
    if is_regression and np.isinf(values).any():
        raise bad_cell(values[np.isinf(values)], "is infinite. Write a finite number")
    return values.to_numpy(float if is_regression else object), is_regression


def _complete(column: pd.Series, role: str) -> pd.Series:
    if len(gaps := column.index[column.isna()]):
        raise InputError(
            f"the {role} {column.name!r} is missing in {len(gaps):,} of the rows, first at "
            f"{gaps.name} {gaps[0]}. Fill the gaps, or delete those rows"
        )
    return column


def encode(encoder: TableEncoder, table: pd.DataFrame) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        X = encoder.transform(table).astype(np.float32)
    for row, feature in np.argwhere(np.isinf(X))[:1]:
        cells = table[find_column(table, encoder.source_columns[feature], "feature")]
        raise bad_cell(cells.iloc[row:], "is too large for float32. Rescale the column")
    return pd.DataFrame(X, columns=encoder.feature_names, copy=False)


def regret_model(kind: str, is_regression: bool, config: Config) -> Any:
    model = getattr(trees, f"Regret{kind.title()}{'Regressor' if is_regression else 'Classifier'}")
    settings = {"max_depth": _TREE_DEPTH} if kind == "tree" else {}
    names = ["regret", "regret_weight", "max_depth", "n_jobs", *["n_estimators"] * (kind != "tree")]
    settings |= {name: config[name] for name in names if config[name] is not None}
    return model(**settings, random_state=config["seed"])


def check_output(output: str, *inputs: str) -> None:
    if Path(output).is_dir():
        raise InputError(f"--output {output} is a folder. Name a file")
    if Path(output).resolve() in [Path(name).resolve() for name in inputs]:
        raise InputError(f"--output {output} would overwrite an input. Name another file")
