"""The one way from a table's columns to labels and inputs, for training, forecasts and reports."""

import shlex
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.data import _labels
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._evidence_columns import EvidenceColumns
from wgdro_plugin.data._options import DataOptions, parse_bins
from wgdro_plugin.data._splitting import check_subjects_apart
from wgdro_plugin.data._units import subject_codes
from wgdro_plugin.tables import FeatureRule, Table, label_key, place, warn_once


@dataclass(frozen=True)
class Columns:
    table: Table
    options: DataOptions
    roles: dict[str, list[str]]  # the table's own names; "features" holds those without a role

    @classmethod
    def of(cls, table: Table, options: DataOptions, **more_roles: list[str]) -> "Columns":
        if not options.target:
            columns = ", ".join(table.cells.columns[:40])
            raise InputError(f"a table needs --target COLUMN. Its columns are: {columns}")
        single = {
            "target": options.target,
            "subject": options.subject,
            "checked": options.checked,
            "known": options.known,
            "split": options.split_column,
            "image": options.image_column,
            "text": options.text_column,
        }
        wanted = {role: [name] if name else [] for role, name in single.items()}
        lists = {"attribute": options.attribute, "time": options.time_column, "drop": options.drop}
        lists |= {"votes": options.votes, "proxy": [_split_proxy(p)[1] for p in options.proxy]}
        roles = table.roles(wanted | lists | more_roles)
        if not roles["split"]:
            roles["split"] = [name for name in roles["features"] if label_key(name) == "split"][:1]
            roles["features"] = [name for name in roles["features"] if name not in roles["split"]]
        return cls(table, options, roles)

    def labels(self, task: str | None) -> Dataset:
        """Every row's labels. It has no inputs yet, and without a split column all rows train."""
        table, (target,), n_rows = self.table, self.roles["target"], len(self.table.cells)
        y, classes, numbers = _labels.target_codes(*table.target(target, task))
        attributes, split = self.attributes(), self.given_split()
        dataset = Dataset(
            name=table.path.stem,
            inputs=np.empty((n_rows, 0)),
            y=y,
            classes=classes,
            numbers=numbers,
            by_class=numbers is None,
            attribute=attributes.codes,
            attribute_values=attributes.values,
            crossing=attributes.crossing,
            partial=attributes.partial,
            subjects=self._subjects(),
            column_names=self.names,
            split=np.full(n_rows, "train") if split is None else split,
            labels_are_true=False,
            lines=table.cells.index.to_numpy(),
        )
        if not (evidence := self._evidence()):
            return dataset
        coded = evidence.coded(dataset.sources.column, attributes.values, warn_once)
        return dataset.with_evidence(*coded)

    @property
    def names(self) -> tuple[str, ...]:
        roles = self.roles
        return *roles["target"], *(roles["attribute"] or roles["checked"] or roles["known"])

    def attributes(self) -> _labels.Attributes:
        table, names, edges, columns = self.table, self.roles["attribute"], {}, {}
        for name, cuts in map(parse_bins, self.options.bins):
            if (name := table.find(name, "--bins")) not in names:
                raise InputError(
                    f"--bins names {name!r}, which is no attribute. Add it to --attribute"
                )
            edges[name] = cuts
        for name in names:
            if name in edges:
                columns[name] = _labels.binned(table.values([name])[name], edges[name])
            else:
                columns[name] = _labels.label_codes(table.labels(name))
        attributes = _labels.Attributes.of(columns, len(table.cells))
        for name, (_, values) in columns.items():
            cure = f"--bins {shlex.quote(name)}"
            _labels.warn_of_many(name, values, f"{cure} (quartiles), or {cure}=30,50", warn_once)
        return attributes

    def given_split(self) -> np.ndarray | None:
        if not self.roles["split"]:
            return None
        split = _labels.split_names(self.table.labels(self.roles["split"][0]))
        if (subjects := self._subjects()) is not None:
            check_subjects_apart(self.table.typed(self.roles["subject"][0]), subjects, split)
        return split

    def features(self) -> pd.DataFrame:
        return self.table.features(self.roles["features"])

    @property
    def feature_rule(self) -> FeatureRule:
        return FeatureRule.of_table(self.table, self.roles, self.options.as_feature)

    @property
    def raw_input(self) -> dict[str, Any]:
        """The column of images or texts, if there is one, as a model stores it."""
        return {f"{r}_column": self.roles[r][0] for r in ("image", "text") if self.roles[r]}

    def _evidence(self) -> EvidenceColumns:
        table, roles = self.table, self.roles
        checked, known = (
            table.labels(*roles[r]) if roles[r] else None for r in ("checked", "known")
        )
        proxy = {}
        for value, name in map(_split_proxy, self.options.proxy):
            name = table.find(name, "proxy")
            proxy[value] = table.values([name])[name]
        if len(proxy) < len(self.options.proxy) or len(roles["proxy"]) < len(proxy):
            raise InputError("--proxy names a value or a column twice. Give each once")
        return EvidenceColumns([table.labels(n) for n in roles["votes"]], proxy, checked, known)

    def _subjects(self) -> np.ndarray | None:
        names = self.roles["subject"]
        return subject_codes(self.table.typed(names[0])) if names else None


def _split_proxy(text: str) -> tuple[str, str]:
    """The value and the column in "black=p_black". A column alone is named by its value."""
    value, _, column = text.rpartition("=")
    return (value or column).strip(), column.strip()


def raw_inputs(table: Table, preprocessing: dict[str, Any]) -> Images | Texts:
    if "text_column" in preprocessing:
        column = table.typed(table.find(preprocessing["text_column"], "text"))
        return Texts(column.fillna("").astype(str).to_numpy())
    column = table.typed(table.find(preprocessing["image_column"], "image"))
    if column.isna().any():
        raise InputError(
            f"the image column {column.name!r} is blank at "
            f"{place(column, column.isna().to_numpy())}. Give a path, or remove the row"
        )
    return Images([str(table.folder / str(name).replace("\\", "/")) for name in column])
