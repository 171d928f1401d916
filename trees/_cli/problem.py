"""From a user's table and flags to arrays and models."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import trees
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.data._units import subject_codes
from wgdro_plugin.tables import (
    FeatureRule,
    ReadOptions,
    Table,
    TableEncoder,
    bad_cell,
    check_classes,
    check_complete,
    numeric_target,
    sorted_labels,
    warn_of_copied_labels,
    warn_once,
)

_TREE_DEPTH = 5


@dataclass(frozen=True)
class Roles:
    file: str
    target: str
    drop: list[str]
    environment: str | None = None
    task: str | None = None
    subject: str | None = None
    as_feature: Sequence[str] = ()


@dataclass(frozen=True)
class Learning:
    regret: str
    regret_weight: float | str
    seed: int
    max_depth: int | None = None
    n_estimators: int | None = None
    early_stopping: bool = False
    n_jobs: int | None = None

    def model(self, kind: str, is_regression: bool) -> Any:
        suffix = "Regressor" if is_regression else "Classifier"
        model = getattr(trees, f"Regret{kind.title()}{suffix}")(random_state=self.seed)
        given = {name: value for name, value in asdict(self).items() if value is not None}
        given = ({"max_depth": _TREE_DEPTH} if kind == "tree" else {}) | given
        return model.set_params(**{name: given[name] for name in given.keys() & model.get_params()})


class Problem(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    environments: pd.Categorical | None
    is_regression: bool
    encoder: TableEncoder
    unused: list[str]  # the columns that are not features
    reading: dict[str, Any]  # how the table was read
    subjects: np.ndarray | None

    @property
    def targets(self) -> np.ndarray:
        """The numbers, or the classes' codes."""
        return self.y if self.is_regression else np.unique(self.y, return_inverse=True)[1]


def read_problem(config: Config) -> Problem:
    given = typed(Roles, config)
    table = Table(given.file, typed(ReadOptions, config))
    environment = [given.environment] if given.environment is not None else []
    wanted = {"target": [given.target], "environment": environment, "drop": given.drop}
    wanted["subject"] = [given.subject] if given.subject else []
    roles = table.roles(wanted)
    target, task = table.target(roles["target"][0], given.task)
    environments, codes = None, {}
    if is_regression := task == "regression":
        y = numeric_target(target)
    else:
        check_classes(target)
        y, codes["the target"] = target.to_numpy(object), pd.factorize(target)[0]
    if environment:
        labels = table.labels(roles["environment"][0])
        check_complete(labels, "the environment")
        environments = pd.Categorical(labels, sorted_labels(labels))
        codes["the environment"] = environments.codes.astype(int)
    rule = FeatureRule.of_table(table, roles, given.as_feature)
    features = rule.for_model(table.features(roles["features"]), codes.get("the target", y))
    subjects = subject_codes(table.typed(roles["subject"][0])) if roles["subject"] else None
    encoder = TableEncoder.fit(features)
    X = as_float32(encoder.transform(features), encoder, table)
    warn_of_copied_labels(features, codes, warn_once)
    unused = [name for role in wanted for name in roles[role]]
    return Problem(X, y, environments, is_regression, encoder, unused, table.reading(), subjects)


def as_float32(X: np.ndarray, encoder: TableEncoder, table: Table) -> pd.DataFrame:
    with np.errstate(over="ignore"):
        X = X.astype(np.float32)
    for row, feature in np.argwhere(np.isinf(X))[:1]:
        cells = table.typed(table.find(encoder.source_columns[feature], "feature"))
        raise bad_cell(cells.iloc[row:], "is too large for float32. Rescale the column")
    return pd.DataFrame(X, columns=encoder.feature_names, copy=False)
