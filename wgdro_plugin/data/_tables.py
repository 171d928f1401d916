"""The one reader and writer of tables. docs/tables.md states the rules."""

import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._files import atomic_write
from wgdro_plugin.data._table_layout import read_cells
from wgdro_plugin.data._table_values import (
    ANY_NUMBER,
    PLAIN_NUMBER,
    TEXT,
    as_strings,
    bad_cell,
    read_values,
    without_gaps,
)

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_ARCHIVES = (".gz", ".zip", ".bz2", ".xz", ".zst")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)
_FORMULA = re.compile(r"\s*[-=+@]|[\t\n]")


def read_table(
    path: str | Path,
    *,
    encoding: str = "utf-8",
    decimal: str | None = None,
    verbatim: Iterable[str] = (),
) -> pd.DataFrame:
    """A CSV or Parquet file as numbers and strings with NaN gaps, indexed by line (or row).

    Columns in `verbatim` are kept as typed and never refused, so it also suits columns that
    the caller will drop. Names in it that the file lacks are left for `find_column` to report.
    """
    path = Path(path)
    if decimal not in (None, ".", ","):
        raise unknown_name("--decimal", decimal, ["'.'", "','"])
    as_typed = {_name_key(name) for name in verbatim}
    try:
        _check_file(path)
        if path.suffix.lower() in (".parquet", ".pq"):
            return _interpret(_parquet_cells(path, encoding), as_typed, decimal, ".")
        cells, separator = _text_cells(path, encoding)
        _check_header_is_no_data(cells)
        cells = _without_row_numbers(cells)
        _check_last_row(cells)
        return _interpret(cells, as_typed, decimal, None if separator == ";" else ".")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def find_column(table: pd.DataFrame, name: str, role: str) -> str:
    """The column called `name`, whatever its letter case, spaces and underscores."""
    if name in table.columns:
        return name
    found = [column for column in table.columns if _name_key(column) == _name_key(name)]
    if not found:
        raise unknown_name(f"{role} column", name, table.columns)
    if len(found) > 1:
        raise InputError(f"{role} {name!r} can mean any of the columns {found}. Spell it exactly")
    return found[0]


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` without its index; an apostrophe keeps text from acting as a formula."""
    safe = frame.apply(
        lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(_defused)
    )
    with atomic_write(path) as file:
        safe.rename(columns=_defused).to_csv(file, index=False, lineterminator="\n")


def _defused(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = re.sub("\r\n?", "\n", value)  # a bare CR is not quoted, so it would start a row
    return f"'{text}" if _FORMULA.match(text) and not PLAIN_NUMBER.fullmatch(text) else text


def _name_key(name: object) -> str:
    return re.sub(r"[\s_]+", "", str(name)).casefold()


def _check_file(path: Path) -> None:
    if path.is_dir():
        raise InputError("it is a folder. Name a CSV or Parquet file")
    if not path.exists():
        raise InputError("no such file. Check the path")
    if not path.is_file():
        raise InputError("it is a pipe or a device. Save the table as a file and name that")
    if path.suffix.lower() in _SPREADSHEETS:
        raise InputError("it is a spreadsheet. Save the sheet as 'CSV UTF-8' and name that file")
    if path.suffix.lower() in _ARCHIVES:
        raise InputError("it is compressed. Unpack it and name the table inside")


def _text_cells(path: Path, encoding: str) -> tuple[pd.DataFrame, str]:
    try:
        file = path.open(encoding=encoding)
    except LookupError as error:
        raise InputError(
            f"--encoding {encoding!r} is not a known encoding. Try utf-8, cp1252 or utf-16"
        ) from error
    try:
        with file:
            return read_cells(file)
    except UnicodeError as error:
        raise InputError(
            f"it is not {encoding} text. Name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16, or save it as 'CSV UTF-8'"
        ) from error


def _parquet_cells(path: Path, encoding: str) -> pd.DataFrame:
    """Numeric columns as they are, and the others as text."""
    if encoding != "utf-8":
        raise InputError("--encoding has no effect on a Parquet file. Leave it out")
    try:
        table = pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"it is not a whole Parquet file ({error}). Export it again") from error
    stored = [
        (name.strip(), column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    ]
    cells = pd.DataFrame({i: _parquet_column(*pair) for i, pair in enumerate(stored)})
    cells.index = pd.RangeIndex(1, len(cells) + 1, name="row")
    return cells.set_axis([name for name, _ in stored], axis=1)


def _parquet_column(name: str, column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_pandas()
    try:
        return column.cast(pa.large_string()).to_pandas().astype(TEXT)
    except pa.ArrowException as error:
        raise InputError(
            f"column {name!r} holds {column.type}, not numbers or text. "
            "Give each value a column of its own, or remove the column"
        ) from error


def _check_header_is_no_data(cells: pd.DataFrame) -> None:
    names = pd.Series(cells.columns, dtype=TEXT)
    top = np.char.strip(cells.head(50).to_numpy(dtype=str))
    recurs = top == names.to_numpy(dtype=str)
    numeric = names.str.fullmatch(ANY_NUMBER).to_numpy(dtype=bool)
    below = pd.Series(top[:1].ravel(), dtype=TEXT).str.fullmatch(ANY_NUMBER).to_numpy(dtype=bool)
    steps = np.diff(pd.to_numeric(names[numeric], errors="coerce").to_numpy(float, na_value=np.nan))
    counted = len(steps) > 0 and (steps > 0).all() and names[numeric].str.isdigit().all()
    like_numbers = below.any() and 2 * numeric[below].sum() > below.sum() and not counted
    repeated = cells.iloc[:, 0].str.strip().isin(names[:1]).to_numpy()
    for line, row in cells[repeated].head(50).iterrows():
        if len(names) > 1 and row.str.strip().tolist() == names.tolist() and not like_numbers:
            raise InputError(
                f"line {line} repeats the header. Delete it, or add a header if there is none"
            )
    if like_numbers or 2 * recurs.any(axis=0).sum() > max(len(names), 2):
        raise InputError(
            f"the first row ({', '.join(names[:4])}) looks like data, not a header. "
            "Add a row of column names above it"
        )


def _without_row_numbers(cells: pd.DataFrame) -> pd.DataFrame:
    """Drop nameless columns that are empty, or the index that pandas and R write first."""
    keep = cells.columns != ""
    for position in np.flatnonzero(~keep):
        text = without_gaps(cells.iloc[:, position])
        if len(text) and not (position == 0 and text.str.isdigit().all() and text.is_unique):
            raise bad_cell(text.rename(int(position) + 1), "has no column name. Add one")
    return cells.loc[:, keep]


def _check_last_row(cells: pd.DataFrame) -> None:
    """Refuse a row of totals or a note under the table, which would pass for an example."""
    if len(cells) < 3 or cells.shape[1] < 2:
        return
    last = without_gaps(cells.iloc[-1].reset_index(drop=True))
    words = last[~last.str.fullmatch(ANY_NUMBER)]
    if len(words) != 1:
        return
    column = cells.iloc[:, words.index[0]]
    is_note = len(last) == 1 and words.index[0] == 0 and cells.shape[1] > 2
    if (is_note or _TOTAL.fullmatch(words.iloc[0])) and (column == column.iloc[-1]).sum() == 1:
        raise bad_cell(column.tail(1), "starts a row of totals or a note. Delete that line")


def _interpret(
    cells: pd.DataFrame, as_typed: set[str], decimal: str | None, default_decimal: str | None
) -> pd.DataFrame:
    if cells.empty:
        raise InputError("it has no rows under its header. Give a table with at least one row")
    if cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"two columns are named {twice!r}. Rename or remove one")
    columns = dict(cells.items())
    text = [name for name, column in columns.items() if column.dtype == TEXT]
    columns |= read_values(
        cells[[name for name in text if _name_key(name) not in as_typed]], decimal, default_decimal
    )
    for name in text:
        if _name_key(name) in as_typed:
            stripped = cells[name].dropna().str.strip()
            columns[name] = as_strings(stripped[stripped != ""], cells.index)
    return pd.DataFrame(columns, index=cells.index)
