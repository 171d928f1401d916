"""Classes and attributes as Python users pass them: any values, in lists, arrays or frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin.data._labels import combined_codes
from wgdro_plugin.data._observed import MISSING, GroupSpace, Observed


@dataclass(frozen=True)
class Coding:
    classes: np.ndarray
    values: list[Any]  # tuples for several attributes; [None] without any

    @classmethod
    def fit(cls, y: np.ndarray, attributes: Any, attributes_val: Any = None) -> "Coding":
        classes = np.unique(y)
        if len(classes) < 2:
            raise InputError(f"y has only one class, {classes.tolist()[0]!r}. It needs at least 2")
        if attributes is None:
            return cls(classes, [None])
        values = _codes(attributes, "attributes")[1]
        if attributes_val is not None and pd.notna(_frame(attributes_val)).all(axis=1).any():
            values = _with_new(values, _codes(attributes_val, "attributes_val")[1])
        return cls(classes, values)

    def extended(self, attributes: Any) -> "Coding":
        """With the values that only these rows have, after the known ones."""
        return Coding(self.classes, _with_new(self.values, _codes(attributes, "attributes")[1]))

    def observed(self, y: np.ndarray, attributes: Any, name: str = "attributes") -> Observed:
        class_codes = pd.Index(self.classes).get_indexer(y)
        if (class_codes == MISSING).any():
            unknown = np.asarray(y)[class_codes == MISSING].tolist()[0]
            raise InputError(f"the class {unknown!r} has no training row. Add some, or remove it")
        attribute = np.full(len(y), 0 if self.values == [None] else MISSING)
        if attributes is not None:
            frame = _frame(attributes)
            if len(frame) != len(y):
                raise InputError(
                    f"{name} has {len(frame):,} rows for {len(y):,} examples. Give one for each, "
                    "with None where it is not labelled"
                )
            if pd.notna(frame).all(axis=1).any():
                codes, values = _codes(frame, name)
                position = {value: i for i, value in enumerate(self.values)}
                attribute = np.array([*(position[value] for value in values), MISSING])[codes]
        space = GroupSpace(len(self.classes), len(self.values))
        return Observed.of(class_codes.astype(np.int64), attribute, space)


def _frame(attributes: Any) -> pd.DataFrame:
    if isinstance(attributes, pd.Series | pd.DataFrame):
        return pd.DataFrame(attributes)
    array = attributes if isinstance(attributes, np.ndarray) else np.array(attributes, object)
    if array.ndim not in (1, 2):
        raise InputError("attributes must hold one label per row, or one column per attribute")
    return pd.DataFrame(array)


def _codes(attributes: Any, name: str) -> tuple[np.ndarray, list[Any]]:
    frame = _frame(attributes)
    columns = []
    for _, column in frame.items():
        codes, values = pd.factorize(column.astype(object), sort=True)
        columns.append((codes, values.tolist()))
    names = [column if isinstance(column, str) else name for column in frame.columns]
    codes, combinations = combined_codes(columns, names)
    return codes, [parts[0] if len(parts) == 1 else parts for parts in combinations]


def _with_new(values: list[Any], more: list[Any]) -> list[Any]:
    return list(dict.fromkeys([*values, *more]))
