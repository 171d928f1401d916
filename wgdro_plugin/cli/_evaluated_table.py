"""A table of predictions, as the report and the search for slices both read it."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.data.loaders._columns import Columns
from wgdro_plugin.data.loaders._image_folder import open_table
from wgdro_plugin.reports._outputs import likely_task
from wgdro_plugin.tables import label_key


@dataclass(frozen=True)
class Options:
    prediction: str
    test_groups: str
    seed: int
    baseline: str | None = None
    check: int | None = None
    score: Sequence[str] = ()
    positive: str | None = None
    split: str | None = None
    task: str | None = None
    labels: str | None = None
    backbone: str | None = None
    zero_shot_model: str | None = None
    noise_model: str | None = None
    noise_rate: float | None = None
    n_components: int | None = None


@dataclass(frozen=True)
class EvaluatedTable:
    config: Config
    options: Options
    columns: Columns  # of all rows. What `wgdro predict` wrote has the role "results"
    split: str | None  # the one that is scored, unless all rows are

    @classmethod
    def read(cls, config: Config) -> "EvaluatedTable":
        options, data = typed(Options, config), typed(DataOptions, config)
        columns = Columns.of(
            open_table(data),
            data,
            prediction=[options.prediction],
            score=list(options.score),
            baseline=[options.baseline] if options.baseline else [],
        )
        return cls(config, options, _without_results(columns), _split(columns, options.split))

    @cached_property
    def is_scored(self) -> np.ndarray:
        if self.split is None:
            return np.ones(len(self.columns.table.cells), bool)
        return np.asarray(self.columns.given_split()) == self.split

    @cached_property
    def scored(self) -> Columns:
        """The scored rows alone. The others may lack a prediction."""
        table = copy(self.columns.table)
        table.cells = table.cells[self.is_scored]
        return replace(self.columns, table=table)

    @cached_property
    def task(self) -> str:
        names = (self.columns.roles[role][0] for role in ("target", "prediction"))
        return self.options.task or likely_task(*map(self.scored.table.numbers_or_labels, names))

    def predictions(self, role: str = "prediction") -> pd.Series:
        table, (name,) = self.scored.table, self.columns.roles[role]
        return table.values([name])[name] if self.task == "regression" else table.labels(name)


def _without_results(columns: Columns) -> Columns:
    features = columns.roles["features"]
    keys = {*map(label_key, features)}
    results = {key for key in keys if key.startswith("probability_")}
    results |= {key.replace("probability_", "score_", 1) for key in results}
    if "row" in keys and (results or "line" in keys):
        results |= {"row", "line"}
    roles = {
        "features": [name for name in features if label_key(name) not in results],
        "results": [name for name in features if label_key(name) in results],
    }
    return replace(columns, roles=columns.roles | roles)


def _split(columns: Columns, wanted: str | None) -> str | None:
    if (split := columns.given_split()) is None:
        if wanted not in (None, "all"):
            raise InputError("--split needs a column named split. Or name it with --split_column")
        return None
    if wanted == "all" or (wanted is None and "train" not in split):
        return None
    name, chosen = columns.roles["split"][0], wanted or ("test" if "test" in split else "val")
    if chosen in split:
        return chosen
    if wanted:
        raise InputError(f"the split column {name!r} has no {wanted} rows. Choose another")
    raise InputError(
        f"the split column {name!r} marks every row as train, and those flatter a model. "
        "Score other rows, or add --split train"
    )
