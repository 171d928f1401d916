"""Columns of a table as a matrix of features."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import check_format
from wgdro_plugin.tables._cells import (
    ALL_NA_WORDS,
    TEXT,
    Names,
    bad_cell,
    matches,
    warn_once,
    without_missing,
)
from wgdro_plugin.tables._dates import DATE, parse_dates
from wgdro_plugin.tables._labels import NEGATIVE_NINES, categories_of, label_key

MAX_CATEGORIES = 1_000  # in one column
MAX_FEATURES = 20_000  # after one-hot encoding
MAX_MATRIX_CELLS = 1_000_000_000  # 8 GB
_FORMAT = 1
_RARE = 0.002
_FEWEST_IDENTIFIERS = 20
BOOLEANS = {"false": 0.0, "no": 0.0, "0": 0.0, "true": 1.0, "yes": 1.0, "1": 1.0}


@dataclass(frozen=True)
class EncodedColumn:
    """How one input column becomes features."""

    name: str
    kind: Literal["number", "boolean", "date", "category"]
    categories: tuple[str, ...] = ()
    has_gap_column: bool = False

    @property
    def feature_names(self) -> list[str]:
        if self.kind != "category":
            return [self.name]
        labels = [*self.categories, *["(missing)"] * self.has_gap_column]
        return [f"{self.name}={label}" for label in labels]

    def fill(self, out: np.ndarray, series: pd.Series) -> None:
        """Write the features of `series` into `out`, which holds zeros."""
        if self.kind != "category":
            out[:, 0] = {"number": _numbers, "boolean": _booleans, "date": _days}[self.kind](series)
            return
        missing = len(self.categories) if self.has_gap_column else -1
        position = dict.fromkeys(ALL_NA_WORDS | NEGATIVE_NINES, missing)
        position |= {label_key(label): i for i, label in enumerate(self.categories)}
        codes, labels = pd.factorize(series)
        keys = [label_key(label) for label in labels]
        if unseen := [i for i, key in enumerate(keys) if key not in position]:
            problem = "was not seen in training, so it counts as none of the categories"
            warn_once(str(bad_cell(series[codes == unseen[0]], problem)))
        hot = np.array([*(position.get(key, -1) for key in keys), missing])[codes]
        out[hot >= 0, hot[hot >= 0]] = 1


class TableEncoder:
    """Turns the columns that it was fitted on into numbers, the same way for every later table."""

    def __init__(self, columns: list[EncodedColumn]) -> None:
        self.columns = columns
        self.feature_names = [name for column in columns for name in column.feature_names]
        self.source_columns = [column.name for column in columns for _ in column.feature_names]

    @classmethod
    def fit(cls, frame: pd.DataFrame, n_rows: int = 0) -> Self:
        """`n_rows` will be encoded, if `frame` holds only some of them."""
        if frame.shape[1] == 0:
            raise InputError("the table has no column left to learn from. Add one, or drop fewer")
        encoder = cls([_describe(str(name), series) for name, series in frame.items()])
        encoder._check_size(max(n_rows, len(frame)))
        return encoder

    def transform(self, frame: pd.DataFrame) -> np.ndarray:
        """A float64 matrix with one row for each of `frame` and NaN for missing numbers."""
        self._check_size(len(frame))
        out = np.zeros((len(frame), len(self.feature_names)))
        start, names = 0, Names(frame.columns)
        for column in self.columns:
            stop = start + len(column.feature_names)
            column.fill(out[:, start:stop], frame[names.find(column.name, "feature")])
            start = stop
        return out

    def to_json(self) -> dict[str, Any]:
        columns = [asdict(c) | {"categories": list(c.categories)} for c in self.columns]
        return {"format": _FORMAT, "columns": columns}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        check_format("the stored table encoding", stored.get("format"), _FORMAT)
        return cls(
            [EncodedColumn(**c | {"categories": tuple(c["categories"])}) for c in stored["columns"]]
        )

    def _check_size(self, n_rows: int) -> None:
        width = len(self.feature_names)
        if width > MAX_FEATURES or n_rows * width > MAX_MATRIX_CELLS:
            widest = max(self.columns, key=lambda column: len(column.feature_names))
            raise InputError(
                f"the table makes {n_rows:,} rows of {width:,} features, and the limits are "
                f"{MAX_FEATURES:,} features and {MAX_MATRIX_CELLS:,} cells. Use fewer rows, or "
                f"leave columns out with --drop; the widest is {widest.name!r}"
            )


def check_informative(column: pd.Series, blank_share: float | None, known: Sequence[str]) -> None:
    """Refuse new rows in which a feature was lost, as by a failed look-up, or has other codes.

    `blank_share` is that of training, if it is known; `known` are the feature's categories.
    """
    keys = {*map(label_key, column.dropna().unique() if known else column.dropna().head(1))}
    keys -= ALL_NA_WORDS - {*map(label_key, known)}
    share = 0.5 if blank_share is None else max(blank_share, 0.1)  # a few rows may be blank
    if not keys and share ** len(column) < _RARE:
        problem = f"is missing in all {len(column):,} rows, unlike in training. Fill it in"
    elif len(keys) > 1 and known and keys.isdisjoint(map(label_key, known)):
        problem = f"has none of the categories of training, such as {known[0]!r}. Spell them alike"
    else:
        return
    flag = f"--allow_unknown {shlex.quote(str(column.name))}"
    raise InputError(f"column {column.name!r} {problem}, or predict without it by {flag}")


def is_encodable(frame: pd.DataFrame) -> bool:
    """Whether no column is free text, an identifier or past the limit on categories."""
    try:
        for name, column in frame.items():
            if column.dtype.kind == "O":
                _describe(str(name), column)
    except InputError:
        return False
    return True


def _describe(name: str, series: pd.Series) -> EncodedColumn:
    series = series.infer_objects()
    if pd.api.types.is_bool_dtype(series):
        return EncodedColumn(name, "boolean")
    if pd.api.types.is_numeric_dtype(series):
        return EncodedColumn(name, "number")
    distinct = without_missing(_stripped(series.drop_duplicates()))
    if distinct.empty:
        return EncodedColumn(name, "number")
    if matches(distinct, DATE).all():
        return EncodedColumn(name, "date")
    if matches(distinct, "(?i)true|false|yes|no").all():
        return EncodedColumn(name, "boolean")
    categories, n_values = categories_of(series)
    _check_categories(name, len(categories), n_values)
    return EncodedColumn(name, "category", tuple(categories), n_values < len(series))


def _check_categories(name: str, n_categories: int, n_values: int) -> None:
    if n_categories >= _FEWEST_IDENTIFIERS and n_categories > 0.9 * n_values:
        problem = f"looks like an identifier: {n_categories:,} values in {n_values:,} rows"
    elif n_categories > MAX_CATEGORIES:
        problem = f"has {n_categories:,} categories, and the limit is {MAX_CATEGORIES:,}"
    else:
        return
    raise InputError(f"column {name!r} {problem}. Leave it out with --drop {shlex.quote(name)}")


def _stripped(series: pd.Series) -> pd.Series:
    return series.dropna().astype(TEXT).str.strip()


def _converted(series: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> np.ndarray:
    """`convert` of the cells that hold a value, and NaN for the others."""
    text = without_missing(_stripped(series.reset_index(drop=True)), ALL_NA_WORDS)
    out = np.full(len(series), np.nan)
    if len(text):
        out[text.index] = convert(text.set_axis(series.index[text.index]))
    return out


def _numbers(series: pd.Series) -> np.ndarray:
    def convert(text: pd.Series) -> pd.Series:
        numbers = pd.to_numeric(text, errors="coerce")
        if numbers.isna().any():
            raise bad_cell(
                text[numbers.isna()],
                "is text, but this column held numbers in training. Write a number or a blank",
            )
        return numbers

    numeric = pd.api.types.is_numeric_dtype(series)
    values = series.to_numpy(float, na_value=np.nan) if numeric else _converted(series, convert)
    if np.isinf(values).any():
        raise bad_cell(series[np.isinf(values)], "is infinite. Write a finite number or a blank")
    return values


def _booleans(series: pd.Series) -> np.ndarray:
    def convert(text: pd.Series) -> pd.Series:
        truth = text.map({value: BOOLEANS.get(label_key(value)) for value in text.unique()})
        if truth.isna().any():
            raise bad_cell(text[truth.isna()], "is not a truth value. Write true, false or a blank")
        return truth

    return _converted(series, convert)


def _days(series: pd.Series) -> np.ndarray:
    """Days since 1970."""
    return _converted(
        series, lambda text: (parse_dates(text)[0] - pd.Timestamp("1970")) / pd.Timedelta(days=1)
    )
