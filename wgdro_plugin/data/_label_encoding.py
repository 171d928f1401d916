"""Classes and attributes as Python users pass them: any values, in lists, arrays or frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._arguments import native, warn_caller, warn_of_classes
from wgdro_plugin.data._crossing import Column, Crossing
from wgdro_plugin.data._labels import band_edges, bin_names, combined_codes, warn_of_many
from wgdro_plugin.data._observed import MISSING, GroupSpace, Observed
from wgdro_plugin.tables import NA_WORDS, label_key, unified
from wgdro_plugin.tasks import Regression


@dataclass(frozen=True)
class LabelEncoding:
    classes: np.ndarray
    values: list[Any]  # tuples for several attributes; [None] without any
    columns: tuple[Any, ...] = ()  # their names, if they came as a frame
    regression: Regression | None = None
    edges: np.ndarray | None = None  # of a numeric target's bands, which `classes` names

    @classmethod
    def fit(
        cls, y: np.ndarray, attributes: Any, attributes_val: Any = None, *, is_numeric: bool = False
    ) -> "LabelEncoding":
        if is_numeric:
            edges = band_edges(y)
            encoding = cls(np.array(bin_names(edges)), [], (), Regression.of(y), edges)
        elif len(classes := np.unique(y)) < 2:
            raise InputError(f"y has only one class, {classes.tolist()[0]!r}. It needs at least 2")
        else:
            warn_of_classes(np.asarray(y))
            encoding = cls(classes, [])
        given = {"attributes": attributes, "attributes_val": attributes_val}
        if attributes is None or (attributes_val is not None and is_blank(attributes)):
            del given["attributes"]  # the labels lie in the validation rows alone
        if attributes_val is None:
            del given["attributes_val"]
        if not given:
            return replace(encoding, values=[None])
        if isinstance(first := native(next(iter(given.values()))), pd.DataFrame):
            encoding = replace(encoding, columns=tuple(first.columns))
        for name, labels in given.items():
            encoding = encoding.extended(labels, name)
        return encoding

    def extended(self, attributes: Any, name: str = "attributes") -> "LabelEncoding":
        """With the values that only these rows have, after the known ones."""
        columns, names = self._columns(attributes, name, warn_caller)
        more = self._combined(columns, names)[1]
        for column, (_, values) in zip(names, columns, strict=True):
            warn_of_many(column, values, "pd.cut or pd.qcut", warn_caller)
        return replace(self, values=list(dict.fromkeys([*self.values, *more])))

    def observed(self, y: np.ndarray, attributes: Any, name: str = "attributes") -> Observed:
        space, partial = self._space, None
        attribute = np.full(len(y), 0 if self.values == [None] else MISSING)
        if attributes is not None:
            columns, names = self._columns(attributes, name, lambda said_already: None)
            codes, values = self._combined(columns, names)
            if len(codes) != len(y):
                raise InputError(
                    f"{name} has {len(codes):,} rows for {len(y):,} examples. Give one for each, "
                    "with None where it is not labelled"
                )
            position = {value: i for i, value in enumerate(self.values)}
            attribute = np.array([*(position[value] for value in values), MISSING])[codes]
            partial = space.crossing.partial(columns) if space.crossing else None
        observed = Observed.of(self._class_codes(y), attribute, space)
        numbers = np.asarray(y, float) if self.regression else None
        return replace(observed, numbers=numbers, partial=partial)

    @property
    def _space(self) -> GroupSpace:
        names, crossing, first = tuple(map(str, self.values)), None, self.values[0]
        if self.n_attributes > 1:
            unnamed = (f"attribute {i}" for i in range(len(first)))
            crossing = Crossing(tuple(map(str, self.columns or unnamed)), self.values)
        by_class = self.regression is None
        return GroupSpace(len(self.classes), len(names), by_class, names, self.regression, crossing)

    @property
    def n_attributes(self) -> int:
        first = self.values[0]
        return len(self.columns) or (len(first) if isinstance(first, tuple) else 1)

    def _class_codes(self, y: np.ndarray) -> np.ndarray:
        if self.edges is not None:
            return np.digitize(y, self.edges)
        codes = pd.Index(self.classes).get_indexer(y)
        if (codes == MISSING).any():
            unknown = np.asarray(y)[codes == MISSING].tolist()[0]
            raise InputError(f"the class {unknown!r} has no training row. Add some, or remove it")
        return codes.astype(np.int64)

    def _columns(
        self, attributes: Any, name: str, warn: Callable[[str], None]
    ) -> tuple[list[Column], list[str]]:
        """By the rule for labels in files, in the spellings that are known already."""
        frame = self._matched(attributes, name)
        names = [column if isinstance(column, str) else name for column in frame.columns]
        known = [self.values] if len(names) == 1 else [*zip(*self.values, strict=True)]
        return [
            column_codes(frame.iloc[:, i], names[i], known[i] if known else (), warn)
            for i in range(len(names))
        ], names

    def _combined(self, columns: list[Column], names: list[str]) -> tuple[np.ndarray, list[Any]]:
        if self.values and np.any([codes == MISSING for codes, _ in columns], axis=0).all():
            return np.full(len(columns[0][0]), MISSING), []
        codes, combinations = combined_codes(columns, names, covers_partial=not self.values)
        return codes, [parts[0] if len(parts) == 1 else parts for parts in combinations]

    def _matched(self, attributes: Any, name: str) -> pd.DataFrame:
        frame = as_frame(attributes)
        if len(self.columns) > 1 and isinstance(native(attributes), pd.DataFrame):
            if set(frame.columns) != set(self.columns):
                raise InputError(
                    f"{name} has the columns {list(frame.columns)}, and training had "
                    f"{list(self.columns)}. Give it those"
                )
            return frame if tuple(frame.columns) == self.columns else frame[list(self.columns)]
        if self.values and max(frame.shape[1], len(self.columns)) > 1:
            first = self.values[0]
            if not isinstance(first, tuple) or len(first) != frame.shape[1]:
                raise InputError(f"{name} has other columns than training had. Give it the same")
        return frame


def as_frame(attributes: Any, name: str = "attributes") -> pd.DataFrame:
    attributes = native(attributes)
    if isinstance(attributes, pd.Series | pd.DataFrame):
        return pd.DataFrame(attributes)
    array = attributes if isinstance(attributes, np.ndarray) else np.array(attributes, object)
    if array.ndim not in (1, 2):
        raise InputError(f"{name} must hold one entry per row, or several columns of them")
    return pd.DataFrame(array)


def is_blank(attributes: Any) -> bool:
    cells = as_frame(attributes).to_numpy(object)
    return all(label_key(cell) in NA_WORDS for cell in cells[~pd.isna(cells)])


def column_codes(
    column: pd.Series, name: str, known: Sequence[Any], warn: Callable[[str], None]
) -> tuple[np.ndarray, list[Any]]:
    column = column.astype(object)
    codes, labels = unified(column, name, warn)
    by_key, exact = {label_key(value): value for value in known}, set(known)
    labels = [
        value if value in exact else by_key.get(label_key(label), label)
        for value, label in zip(pd.factorize(column)[1], labels, strict=True)
    ]
    try:
        positions, values = pd.factorize(pd.Series(labels, dtype=object), sort=True)
    except TypeError:  # such as dates beside text
        positions, values = pd.factorize(pd.Series(labels, dtype=object))
    return np.append(positions, MISSING)[codes], values.tolist()
