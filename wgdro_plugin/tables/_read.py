"""The one reader and writer of tables. docs/tables.md states the rules."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Number
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._files import atomic_write
from wgdro_plugin.tables._layout import read_cells
from wgdro_plugin.tables._values import (
    ALL_GAPS,
    ANY_NUMBER,
    PLAIN_NUMBER,
    TEXT,
    as_strings,
    bad_cell,
    read_values,
    warn_once,
)

_SPREADSHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_ARCHIVES = (".gz", ".zip", ".bz2", ".xz", ".zst")
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean)\W*", re.IGNORECASE)
_ROW_LABELS = re.compile(r"(Unnamed: 0(\.\d+)*)?")  # how pandas and R head their row labels
FORMULA_START = r"\s*[-=+@＝＋－＠]"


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
    as_typed = {name_key(name) for name in verbatim}
    try:
        _check_file(path)
        if path.suffix.lower() in (".parquet", ".pq"):
            return _interpret(_parquet_cells(path, encoding, as_typed), as_typed, decimal, ".")
        cells, separator = _text_cells(path, encoding)
        _check_header_is_no_data(cells)
        _check_header_stands_once(cells)
        cells = _without_nameless_columns(cells, path)
        _check_first_row(cells)
        _check_last_row(cells)
        return _interpret(cells, as_typed, decimal, None if separator == ";" else ".")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def find_column(table: pd.DataFrame, name: str, role: str) -> str:
    """The column called `name`, whatever its letter case, spaces and underscores."""
    if name in table.columns:
        return name
    found = [column for column in table.columns if name_key(column) == name_key(name)]
    if not found and table.shape[1] == 1 and name in re.split(r"[^\w-]+", str(table.columns[0])):
        raise InputError(
            f"there is no {role} column {name!r}, since the table has the single column "
            f"{table.columns[0]!r}. Separate its cells with commas, semicolons or tabs"
        )
    if not found:
        raise unknown_name(f"{role} column", name, table.columns)
    if len(found) > 1:
        raise InputError(f"{role} {name!r} can mean any of the columns {found}. Spell it exactly")
    return found[0]


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` without its index; an apostrophe keeps text from acting as a formula."""
    safe = frame.rename(columns=_defused)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind not in "biufM":
            safe.isetitem(position, np.array([_defused(cell) for cell in column], dtype=object))
    with atomic_write(path) as file:
        safe.to_csv(file, index=False, lineterminator="\n")


def _defused(value: object) -> object:
    if isinstance(value, Number) or pd.isna(value) is True:
        return value
    text = re.sub("\r\n?", "\n", str(value))  # a bare CR is not quoted, so it would start a row
    acts = re.match(rf"{FORMULA_START}|[\t\n]", text) and not PLAIN_NUMBER.fullmatch(text)
    return f"'{text}" if acts else text


def name_key(name: object) -> str:
    """The same string for all spellings of a column's name."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", str(name))).casefold()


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


def _parquet_cells(path: Path, encoding: str, as_typed: set[str]) -> pd.DataFrame:
    """Numeric columns as they are, and the others as text."""
    if encoding != "utf-8":
        raise InputError("--encoding has no effect on a Parquet file. Leave it out")
    try:
        table = pq.ParquetFile(path).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"it is not a whole Parquet file ({error}). Export it again") from error
    if table.num_rows == 0:
        raise InputError("it has no rows. Give a table with at least one row")
    stored = [
        (name.strip(), column)
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not name.startswith("__index_level_")
    ]
    cells = pd.DataFrame({i: _parquet_column(*pair, as_typed) for i, pair in enumerate(stored)})
    cells.index = pd.RangeIndex(1, len(cells) + 1, name="row")
    return cells.set_axis([name for name, _ in stored], axis=1)


def _parquet_column(name: str, column: pa.ChunkedArray, as_typed: set[str]) -> pd.Series:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_pandas()
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowException as error:
        if name_key(name) in as_typed:
            return pd.Series(np.full(len(column), np.nan))
        raise InputError(
            f"column {name!r} holds {column.type}, not numbers or text. "
            "Give each value a column of its own, or leave the column out with --drop"
        ) from error
    return pd.Series(pd.arrays.ArrowStringArray(pc.utf8_trim_whitespace(text).fill_null("")))


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(ANY_NUMBER, cell))


def _check_header_is_no_data(cells: pd.DataFrame) -> None:
    """Refuse a header with numbers above all numbers, unless something marks them as names."""
    above_numbers = [
        name
        for name, cell in zip(cells.columns, cells.iloc[0], strict=True)
        if _is_number(cell) and name.lower() not in ALL_GAPS
    ]
    if not above_numbers or not all(map(_is_number, above_numbers)):
        return
    numbers = pd.to_numeric([name.replace(",", ".") for name in above_numbers], errors="coerce")
    rising = (np.diff(numbers) > 0).all() and (numbers[0] == 0 or len(numbers) > 2)
    words = [name for name in cells if name.lower() not in ALL_GAPS and not _is_number(name)]
    if not (rising or (words and not cells[words].head(50).isin(words).any(axis=None))):
        raise InputError(
            f"the first row ({', '.join(cells.columns[:4])}) looks like data, not a header. "
            "Add a row of column names above it, or start each name with a letter"
        )


def _check_header_stands_once(cells: pd.DataFrame) -> None:
    """Files that were joined end to end repeat it."""
    names = cells.columns.tolist()
    if len(names) == 1 or all(map(_is_number, names)):
        return
    repeats = np.ones(len(cells), dtype=bool)
    for position in range(len(names) - 1, -1, -1):
        column = cells.iloc[:, position].str.lstrip("\ufeff")
        repeats &= (column == names[position]).to_numpy(dtype=bool)
        if not repeats.any():
            return
    raise InputError(
        f"line {cells.index[repeats][0]} repeats the header. Delete it, or add a header if there "
        "is none"
    )


def _without_nameless_columns(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    """They must be empty, or the row labels that pandas and R write first."""
    nameless = np.array([bool(_ROW_LABELS.fullmatch(name)) for name in cells.columns])
    for position in np.flatnonzero(nameless):
        column = cells.iloc[:, position].rename(int(position) + 1)
        text = column[column != ""]
        if len(text) and not nameless[:position].all():
            raise bad_cell(text, "has no column name. Add one")
        if not (text.str.isdigit().all() and text.is_unique):
            problem = "is skipped as a row label, like the rest. Name the column to use it"
            warn_once(f"{path}: {bad_cell(text, problem)}")
    return cells.loc[:, ~nameless] if nameless.any() else cells


def _check_first_row(cells: pd.DataFrame) -> None:
    """Units that are words are refused later, as text among numbers."""
    if cells.shape[1] > 2 and set("".join(cells.iloc[0])) == {"-"}:
        raise InputError(f"line {cells.index[0]} is a rule or a row of units. Delete that line")


def _check_last_row(cells: pd.DataFrame) -> None:
    """Refuse a row of totals or a note under the table, which would pass for an example."""
    if len(cells) < 3 or cells.shape[1] < 2:
        return
    last = {i: cell for i, cell in enumerate(cells.iloc[-1]) if cell.lower() not in ALL_GAPS}
    words = [i for i, cell in last.items() if not _is_number(cell)]
    if len(words) != 1 or words[0] != min(last):
        return
    column = cells.iloc[:, words[0]]
    word, above = column.iloc[-1], column.iloc[:-1]
    is_total = _TOTAL.fullmatch(word) and not (above == word).any()
    after_empty_line = cells.index[-1] - cells.index[-2] > 1 and (np.diff(above.index) == 1).all()
    is_note = (
        list(last) == [0]
        and " " in word
        and (after_empty_line or not above.str.contains(" ").any())
    )
    if is_total or is_note:
        raise bad_cell(column.tail(1), "starts a row of totals or a note. Delete that line")


def _interpret(
    cells: pd.DataFrame, as_typed: set[str], decimal: str | None, default_decimal: str | None
) -> pd.DataFrame:
    if cells.columns.has_duplicates:
        twice = cells.columns[cells.columns.duplicated()][0]
        raise InputError(f"two columns are named {twice!r}. Rename or remove one")
    columns = dict(cells.items())
    text = {name: column for name, column in columns.items() if column.dtype == TEXT}
    for name in [name for name in text if name_key(name) in as_typed]:
        column = text.pop(name)
        columns[name] = as_strings(column[column != ""]).reindex(cells.index)
    return pd.DataFrame(columns | read_values(text, decimal, default_decimal), index=cells.index)
