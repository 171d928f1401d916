"""A WILDS dataset as a `Dataset`: its metadata, splits and metrics are the package's own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wgdro_plugin import _limits
from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin.backbones._inputs import Images, Inputs, Texts
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data._observed import GroupSpace, ScoredGroups, group_name, one_hot
from wgdro_plugin.data.wilds._bridges import scatter_available
from wgdro_plugin.data.wilds._catalog import benchmark
from wgdro_plugin.data.wilds._folder import image_paths, open_wilds

_IDENTITIES = (
    "male",
    "female",
    "LGBTQ",
    "christian",
    "muslim",
    "other_religions",
    "black",
    "white",
)


def load_wilds(name: str, root_dir: str | None, groupby_fields: Sequence[str] = ()) -> Dataset:
    fields = groupby_fields or benchmark(name).groupby_fields
    return Grouping.of(open_wilds(name, root_dir), fields).dataset()


def split_names(source: Any) -> np.ndarray:
    """Each row's split; "" for the rows, which FMoW has, that are in none."""
    names = {number: name for name, number in source.split_dict.items()}
    return np.array([names.get(number, "") for number in np.asarray(source.split_array).tolist()])


def official_metrics(source: Any, rows: np.ndarray, predictions: np.ndarray) -> dict[str, float]:
    """The dataset's own `eval`, without the zeros that it reports for absent groups."""
    import torch

    predicted = torch.as_tensor(predictions, dtype=torch.long)
    with scatter_available():
        results, _ = source.eval(predicted, source.y_array[rows], source.metadata_array[rows])
    absent = {k.removeprefix("count_") for k, v in results.items() if k[:6] == "count_" and not v}
    return {
        key: float(value)
        for key, value in results.items()
        if key.partition("_")[2] not in absent and math.isfinite(value)
    }


@dataclass(frozen=True)
class Grouping:
    """With "y" among the fields a group is (class, the other fields); without, a domain."""

    source: Any
    rows: np.ndarray  # of `source`: those that are in a split
    fields: list[str]  # that form the attribute
    combinations: np.ndarray  # (attribute values, fields), in the metadata's own numbers
    attribute: np.ndarray
    by_class: bool

    @classmethod
    def of(cls, source: Any, groupby_fields: Sequence[str]) -> "Grouping":
        rows = np.flatnonzero(split_names(source) != "")
        known = list(source.metadata_fields)
        for field in groupby_fields:
            if field not in known:
                raise unknown_name(f"metadata field of {source.dataset_name}", field, known)
        fields = [field for field in known if field in groupby_fields and field != "y"]
        columns = source.metadata_array.numpy()[rows][:, [known.index(f) for f in fields]]
        combinations, attribute = np.unique(columns, axis=0, return_inverse=True)
        _limits.check_limit(
            f"values of {' × '.join(fields)}",
            len(combinations),
            _limits.MAX_ATTRIBUTE_VALUES,
            f"Choose coarser groupby_fields from: {', '.join(known)}",
        )
        return cls(source, rows, fields, combinations, attribute.ravel(), "y" in groupby_fields)

    def dataset(self) -> Dataset:
        source, rows = self.source, self.rows
        y = source.y_array.numpy()[rows]
        if ((y < 0) | (y >= source.n_classes)).any():
            raise InputError(
                f"{source.data_dir} has a missing or unknown class label. Restore its metadata"
            )
        return Dataset(
            name=source.dataset_name,
            inputs=self._inputs(),
            y=y,
            attribute=self.attribute,
            split=split_names(source)[rows],
            classes=self._class_names(),
            attribute_values=[self._attribute_name(values) for values in self.combinations],
            by_class=self.by_class,
            official_metrics=lambda part, labels: official_metrics(source, rows[part], labels),
            scored_groups=self.scored_groups(),
        )

    def scored_groups(self) -> ScoredGroups | None:
        """As the dataset's own `eval` takes its worst group."""
        if self.source.dataset_name == "civilcomments":
            names = [group_name((), y, name) for name in _IDENTITIES for y in self._class_names()]
            return ScoredGroups(names, self._by_identity)
        if self.source.dataset_name == "fmow" and "region" in self.fields:
            values = [self._attribute_name(values) for values in self.combinations]
            space = GroupSpace(self.source.n_classes, len(values), self.by_class)
            names = space.names(self._class_names(), values)
            kept = [g for g, name in enumerate(names) if "region=Other" not in name]
            return ScoredGroups([names[g] for g in kept], lambda _, y, groups: groups[:, kept])
        return None

    def _by_identity(self, rows: np.ndarray, y: np.ndarray, memberships: np.ndarray) -> np.ndarray:
        """An identity that forms our groups is read from `memberships`, so noise reaches it."""
        source, rows = self.source, self.rows[rows]
        columns = [source.metadata_fields.index(name) for name in _IDENTITIES]
        mentions = source.metadata_array.numpy()[rows][:, columns].astype(float)
        belief = memberships.reshape(len(rows), -1, len(self.combinations)).sum(1)
        for field, values in zip(self.fields, self.combinations.T, strict=True):
            if field in _IDENTITIES:
                mentions[:, _IDENTITIES.index(field)] = belief @ values
        return (mentions[:, :, None] * one_hot(y, 2)[:, None]).reshape(len(rows), -1)

    def _inputs(self) -> Inputs:
        if not benchmark(self.source.dataset_name).is_text:
            return Images(image_paths(self.source, self.rows))
        texts = map(self.source.get_input, self.rows.tolist())
        return Texts([text if isinstance(text, str) else "" for text in texts])  # empty is NaN

    def _class_names(self) -> list[str]:
        source = self.source
        names = {
            "camelyon17": lambda: ["normal", "tumor"],
            "civilcomments": lambda: ["not toxic", "toxic"],
            "domainnet": lambda: list(source.metadata_map["category"]),
            "fmow": lambda: list(source.category_to_idx),
        }.get(source.dataset_name)
        return names() if names else [self._value_name("y", y) for y in range(source.n_classes)]

    def _attribute_name(self, values: np.ndarray) -> str:
        pairs = zip(self.fields, values.tolist(), strict=True)
        return ", ".join(f"{field}={self._value_name(field, v)}" for field, v in pairs) or "all"

    def _value_name(self, field: str, value: int) -> str:
        names = (self.source.metadata_map or {}).get(field)
        return str(value if names is None else names[value]).strip()
