"""The one reader of tables. docs/tables.md states the rules."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin.tables._cells import (
    ALL_NA_WORDS,
    TEXT,
    Names,
    as_strings,
    bad_cell,
    matches,
    name_key,
    warn_once,
    without_missing,
)
from wgdro_plugin.tables._dates import DATE
from wgdro_plugin.tables._encoder import TableEncoder, check_informative
from wgdro_plugin.tables._formats import read_cells
from wgdro_plugin.tables._labels import MANY_VALUES, as_labels, is_quantity, warn_of_changes
from wgdro_plugin.tables._missing_codes import described_codes, is_missing_code, usual_ranges
from wgdro_plugin.tables._settings import READING_SETTINGS, ReadOptions
from wgdro_plugin.tables._stray_rows import check_rows, rows_of_totals
from wgdro_plugin.tables._values import ANY_NUMBER, NEARLY_NUMBER, Notation, has_leading_zeros

_NAMELESS = re.compile(r"(Unnamed: 0(\.\d+)*)?")  # how pandas and R head their row labels


class Table:
    """A file's cells. A column is read, and can be refused, only when it is asked for.

    For new rows, `trained` is the training's `reading`.
    """

    def __init__(
        self, path: str | Path, options: ReadOptions, trained: Mapping[str, Any] | None = None
    ) -> None:
        self.path, self._trained, self._is_new = Path(path), trained or {}, trained is not None
        self.folder = self.path.parent  # where the paths of images start
        self._ranges: dict[str, list[float]] = dict(self._trained.get("ranges", {}))
        self._blank_shares: dict[str, float] = {}
        given, before = _flags(vars(options)), _flags(self._trained)
        self._flags = flags = ReadOptions(**before | given, allow_unknown=options.allow_unknown)
        if kept := [f"--{k} {v}" for k, v in before.items() if k not in given and v != "utf-8"]:
            warn_once(f"{self.path.name} is read as in training, with {' '.join(kept)}")
        if flags.decimal not in (None, ".", ","):
            raise unknown_name("--decimal", flags.decimal, ["'.'", "','"])
        with self._naming_the_file():
            cells, kind, separator = self._read([k for k, v in given.items() if v != "utf-8"])
            self._row_labels: list[str] = []
            self._unusable: dict[str, InputError] = {}
            if not self._is_new and kind != "folder":
                cells = self._without_totals(cells)
            self.cells = self._without_twins(self._named(cells))
            if kind in ("text", "Excel"):
                check_rows(with_names(cells), flags.header or ("yes" if trained else None))
        shown = self._trained.get("notation", {}).items()
        self._notation = Notation(
            flags.decimal,
            flags.date_order,
            None if separator == ";" else ".",
            {k: v for k, v in shown if kind != "Excel" or v != ","},  # its own numbers have points
            self.cells,
        )
        self.names = Names(self.cells.columns)

    def reading(self) -> dict[str, Any]:
        """What the flags said and the columns read so far showed, as JSON to store with a model."""
        return _flags(vars(self._flags)) | {
            "notation": self._notation.shown,
            "width": self.cells.shape[1],
            "ranges": self._ranges,
            "blank_shares": self._blank_shares,
        }

    def find(self, name: str, role: str) -> str:
        """The column called `name`, whatever its letter case, spaces and underscores."""
        try:
            return self.names.find(name, role)
        except InputError as error:
            top, hint = self.cells.head(50), ""
            if top.shape[1] == 1 or any(column.count(" ") > 4 for column in top):
                hint = ". If its cells stand between spaces, add --separator space"
            if hint or any(re.fullmatch(ANY_NUMBER, n) or (top[n] == n).any() for n in top):
                hint += ". If its first row is data, add --header no, and name column_1 and so on"
            raise InputError(f"{error}{hint}") from None

    def roles(self, wanted: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
        """The table's own names for each role's columns, and under "features" all the others."""
        roles = {role: [self.find(name, role) for name in names] for role, names in wanted.items()}
        taken: dict[str, str] = {}
        for role, name in ((r, name) for r in roles if r != "drop" for name in roles[r]):
            if name in taken:
                raise InputError(
                    f"column {name!r} is named twice, as both the {taken[name]} and the {role}. "
                    "Give each column one role"
                )
            taken[name] = role
        used = {*taken, *roles.get("drop", ())}
        for name in [name for name in self._row_labels if name not in used]:
            text = self.cells[name].astype(TEXT)
            if not (text.str.isdigit().all() and text.is_unique):
                problem = f"is skipped as a row label, like the rest. Flags can name it as {name}"
                warn_once(f"{self.path}: {bad_cell(text, problem)}")
        used.update(self._row_labels)
        return roles | {"features": [name for name in self.cells if name not in used]}

    def typed(self, name: str) -> pd.Series:
        """A column as it stands in the file, with NaN for blanks."""
        column = self._column(name)
        if column.dtype != TEXT:
            return column
        return as_strings(column[column != ""]).reindex(column.index).rename(name)

    def values(self, names: Iterable[str]) -> pd.DataFrame:
        """Columns as numbers or strings with NaN where missing, indexed by line (or row)."""
        columns = {n: self._without_codes(c.rename(n)) for n, c in self._parsed(names).items()}
        frame = pd.DataFrame(columns, index=self.cells.index)
        self._blank_shares |= frame.isna().mean().rename(name_key).to_dict()
        return frame

    def labels(self, name: str) -> pd.Series:
        """A column of classes, attributes or the like, as `as_labels` gives it."""
        column = self._column(name)
        if column.dtype == TEXT:
            cells = column.drop_duplicates()
            text = without_missing(cells, ALL_NA_WORDS)
            if len(text) and any(matches(text, kind).all() for kind in (ANY_NUMBER, DATE)):
                with suppress(InputError):  # as labels, 1,234 and 1/2/2024 need no flag
                    labels = as_labels(self._parsed([name])[name].rename(name))
                    warn_of_changes(f"column {name!r}", cells, labels[cells.index], warn_once)
                    return labels
        return as_labels(self.typed(name))

    def target(self, name: str, task: str | None) -> tuple[pd.Series, str]:
        """The column to predict, and its task: "regression" or "classification"."""
        if task is None:
            has_many = self._column(name).nunique() >= MANY_VALUES
            is_numeric = has_many and is_quantity(self.numbers_or_labels(name))
            task = "regression" if is_numeric else "classification"
        if task == "classification":
            return self.labels(name), task
        numbers, parsed = self.values([name])[name], self._parsed([name])[name].rename(name)
        if len(codes := parsed[numbers.isna() & parsed.notna()]):
            cure = "Remove such rows, or add --missing_codes none if it is a real value"
            raise bad_cell(codes, f"looks like a code for a missing target. {cure}")
        return numbers, task

    def numbers_or_labels(self, name: str) -> pd.Series:
        """Enough to tell which they are, even with an open notation, units or a typo."""
        try:
            return self.values([name])[name]
        except InputError:
            text = self.typed(name)
            digits = text.str.replace(r"^[^-\d.]*|,|[^\d.]*$", "", regex=True)
            return digits.where(matches(self._column(name), NEARLY_NUMBER), text)

    def features(self, names: list[str]) -> pd.DataFrame:
        """As `values`, but codes with leading zeros stay text."""
        return self._as_features(names, lambda name: has_leading_zeros(self.cells[name]))

    def encoded(self, encoder: TableEncoder) -> np.ndarray:
        """The features of a model that was trained on another table, or on this one."""
        columns = {self.find(column.name, "feature"): column for column in encoder.columns}
        width = self._trained.get("width", self.cells.shape[1])
        is_shifted = width != self.cells.shape[1] and [*columns] != [*self.cells][: len(columns)]
        if self._flags.header == "no" and is_shifted:
            raise InputError(
                f"{self.path} has {self.cells.shape[1]} columns and no header, and training had "
                f"{width}. Keep every column in its place; a blank one will do for the target"
            )
        frame = self._as_features([*columns], lambda name: columns[name].kind == "category")
        allowed = {self.find(name, "--allow_unknown") for name in self._flags.allow_unknown}
        shares = self._trained.get("blank_shares", {})
        with self._naming_the_file():
            for name in (name for name in columns if name not in allowed):
                check_informative(frame[name], shares.get(name_key(name)), columns[name].categories)
        return encoder.transform(frame)

    def _as_features(self, names: list[str], is_text: Callable[[str], bool]) -> pd.DataFrame:
        typed = {name: self.typed(name) for name in names if is_text(name)}
        values = self.values(name for name in names if name not in typed)
        return pd.concat([values, pd.DataFrame(typed)], axis=1)[names] if typed else values

    def _read(self, given: list[str]) -> tuple[pd.DataFrame, str, str]:
        return read_cells(self.path, self._flags, given)

    def _parsed(self, names: Iterable[str]) -> dict[str, pd.Series]:
        columns = {name: self._column(name) for name in names}
        text = {name: column for name, column in columns.items() if column.dtype == TEXT}
        with self._naming_the_file():
            return columns | self._notation.read(text)

    def _without_codes(self, column: pd.Series) -> pd.Series:
        """With NaN for −999 and its like. New rows are read by the ranges of training."""
        if column.dtype.kind not in "iuf" or self._flags.missing_codes == "none":
            return column
        key, numbers = name_key(column.name), column.to_numpy(float, na_value=np.nan)
        if not self._is_new:
            self._ranges[key] = usual_ranges(numbers[:, None])[0]
        if not (found := is_missing_code(numbers, self._ranges.get(key, ()))).any():
            return column
        cure = "If they are real values, add --missing_codes none"
        warn_once(f"column {column.name!r}: {described_codes(numbers[found])} missing. {cure}")
        return column.mask(found)

    def _without_totals(self, cells: pd.DataFrame) -> pd.DataFrame:
        if not len(places := cells.index[rows_of_totals(with_names(cells))]):
            return cells
        where = " and ".join(f"{places.name} {place}" for place in places)
        warn_once(f"{self.path.name}: skipped {where}, with the sums or means of the other rows")
        return cells.drop(index=places)

    def _column(self, name: str) -> pd.Series:
        with self._naming_the_file():
            if name in self._unusable:
                raise self._unusable[name]
            if (column := self.cells[name]).dtype == object:
                raise InputError(
                    f"column {name!r} holds {column.iloc[0]}, not numbers or text. "
                    "Give each value a column of its own, or leave the column out with --drop"
                )
        return column

    def _named(self, cells: pd.DataFrame) -> pd.DataFrame:
        """A nameless column must be empty, or the row labels that pandas and R write first."""
        names, kept = list(cells.columns), np.ones(cells.shape[1], bool)
        for i in [i for i, name in enumerate(names) if _NAMELESS.fullmatch(name)]:
            names[i] = f"column_{i + 1}"
            column = cells.iloc[:, i].rename(i + 1)
            text = column[column != ""]
            kept[i] = len(text) > 0
            if kept[i] and all(map(_NAMELESS.fullmatch, cells.columns[:i])):
                self._row_labels.append(names[i])
            elif kept[i]:
                cure = f"has no column name. Add one, or leave it out with --drop {names[i]}"
                self._unusable[names[i]] = bad_cell(text, cure)
        return _only(cells.set_axis(names, axis=1), kept)

    def _without_twins(self, cells: pd.DataFrame) -> pd.DataFrame:
        repeats = cells.columns.duplicated()
        single = _only(cells, ~repeats)
        for name, column in cells.loc[:, repeats].items():
            if not column.equals(single[name]):
                self._unusable[name] = InputError(
                    f"two columns are named {name!r}, and they differ. Rename one, leave both out "
                    "with --drop, or add --header no if the first row is data"
                )
        return single

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            is_named = str(error).startswith(f"{self.path} ")
            raise InputError(str(error) if is_named else f"{self.path}: {error}") from error


def _flags(values: Mapping[str, Any]) -> dict[str, Any]:
    return {s.name: values[s.name] for s in READING_SETTINGS if values.get(s.name)}


def with_names(cells: pd.DataFrame) -> pd.DataFrame:
    return _only(cells, [not _NAMELESS.fullmatch(name) for name in cells])


def _only(cells: pd.DataFrame, kept: Any) -> pd.DataFrame:
    return cells if all(kept) else cells.loc[:, kept]  # selecting is slow in a wide table
