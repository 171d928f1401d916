"""Tables in files. A file's name says its format; pandas and pyarrow read and write it."""

import bz2
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from itertools import islice
from numbers import Number
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._files import atomic_write
from wgdro_plugin._limits import check_archive, check_unpacked, file_size
from wgdro_plugin.tables._cells import FORMULA_START, PLAIN_NUMBER, TEXT, stripped
from wgdro_plugin.tables._layout import cells_of_rows, cells_of_text
from wgdro_plugin.tables._settings import PARQUET, ReadOptions, is_parquet_folder


def _only_member(packed: IO[bytes]) -> Any:
    archive = zipfile.ZipFile(packed)
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise InputError(f"it holds {len(names)} files. Unpack it and name the table inside")
    return archive.open(names[0])


_OPENERS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OPENERS |= {".zst": partial(pa.input_stream, compression="zstd"), ".zip": _only_member}
_SAMPLE_BYTES, _SAMPLE_ROWS = 2**24, 256
_FORMATS = dict.fromkeys(PARQUET, "Parquet") | dict.fromkeys((".feather", ".arrow"), "Feather")
_FORMATS |= {".jsonl": "JSON Lines", ".ndjson": "JSON Lines", ".dta": "Stata"}
_FORMATS |= {".xlsx": "Excel", ".xlsm": "Excel"}
_UNREAD = ".xls .xlsb .ods .numbers .json .sav .sas7bdat .rds .rdata .pkl .h5 .npy .tar .tgz .7z"
_VALUE_FLAGS = {"decimal", "date_order", "missing_codes"}
_LAYOUT_FLAGS = {
    "text": {"encoding", "separator", "header", "quoting"},
    "Excel": {"header", "sheet"},
    "JSON Lines": {"encoding"},
}


def read_cells(path: Path, flags: ReadOptions, given: Collection[str]) -> tuple[Any, str, str]:
    """Stripped text, or the file's own numbers; the format; and the separator, if there is one.

    Of the `flags`, those that were not `given` come from training, and may not apply.
    """
    if not path.exists():
        raise InputError("no such file. Check the path")
    if not (path.is_file() or is_parquet_folder(path)):
        raise InputError("it is no file, nor a folder of Parquet files. Name one")
    kind = "Parquet" if path.is_dir() else "compressed"
    try:
        source: Any = path
        if path.suffix.lower() in _OPENERS:
            source, path = _unpacked(path)
        kind = "Parquet" if source is path and path.is_dir() else _format(path.suffix.lower())
        for flag in sorted({*given} - _VALUE_FLAGS - _LAYOUT_FLAGS.get(kind, set())):
            raise InputError(f"--{flag} has no effect on a {kind} file. Leave it out")
        if kind == "Excel":
            return _sheet_cells(source, flags, "sheet" in given), kind, ""
        if kind not in _LAYOUT_FLAGS:
            return _typed_cells(_TYPED[kind](source)), kind, ""
        binary = path.open("rb") if source is path else source
        with binary, io.TextIOWrapper(binary, flags.encoding or "utf-8") as text:
            if kind == "text":
                cells, separator = cells_of_text(text, flags)
                return cells, kind, separator
            rows = [json.loads(line.lstrip("\ufeff")) for line in text if line.strip()]
        return _typed_cells(_arrow(pd.DataFrame(rows))), kind, ""
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has kinds of its own for a damaged file
        raise _unreadable(error, kind, flags.encoding or "utf-8") from error


def _unpacked(path: Path) -> tuple[io.BytesIO, Path]:
    """The content and its name. Each part that is read tells how large the whole will be."""
    opener, size, content = _OPENERS[path.suffix.lower()], path.stat().st_size, io.BytesIO()
    with path.open("rb") as packed, opener(packed) as file:
        while content.write(file.read(_SAMPLE_BYTES)) == _SAMPLE_BYTES:
            check_unpacked("it", content.tell() * size // packed.tell(), size)
    content.seek(0)
    return content, Path(file.name if opener is _only_member else path.stem)


def _format(suffix: str) -> str:
    if suffix in _UNREAD.split():
        raise InputError(f"{suffix} files are not read. Save the table as CSV, Parquet or .xlsx")
    return _FORMATS.get(suffix, "text")


def _unreadable(error: Exception, kind: str, encoding: str) -> InputError:
    if type(error) is LookupError:
        return InputError(f"--encoding {encoding!r} is not a known encoding. Try cp1252 or utf-16")
    if isinstance(error, UnicodeError) and kind in ("text", "JSON Lines"):
        return InputError(
            f"it is not {encoding} text. Name its encoding, such as --encoding cp1252, "
            "--encoding utf-16 or --encoding utf-8"
        )
    return InputError(f"it is not a whole {kind} file ({error}). Export it again")


def _sheet_cells(source: Any, flags: ReadOptions, is_named: bool) -> pd.DataFrame:
    check_archive("it", source)
    book = pd.read_excel(source, None, header=None, dtype=object, na_filter=False)
    filled = [name for name, sheet in book.items() if sheet.size] or list(book)
    name = filled[0] if len(filled) == 1 and not is_named else flags.sheet
    if name is None:
        raise InputError(f"it has the sheets {', '.join(filled)}. Name one with --sheet")
    if name not in book:
        raise unknown_name("--sheet", name, book)
    mark = flags.decimal or "."
    sheet = book[name].map(lambda v: str(v).replace(".", mark) if isinstance(v, float) else str(v))
    rows = [row for row in enumerate(sheet.to_numpy().tolist(), 1) if "".join(row[1]).strip()]
    return cells_of_rows(rows, flags)


def _arrow(frame: pd.DataFrame) -> pa.Table:
    mixed = {name: TEXT for name, dtype in frame.dtypes.items() if dtype.kind == "O"}
    return pa.Table.from_pandas(frame.astype(mixed), preserve_index=False)


def _stata(source: Any) -> pa.Table:
    frame = pd.read_stata(source)
    has_row_labels = frame.columns[0] == "index" and frame["index"].is_unique  # as pandas writes
    return _arrow(frame.rename(columns={"index": ""}) if has_row_labels else frame)


def _parquet(source: Any) -> pa.Table:
    is_folder = isinstance(source, Path) and source.is_dir()
    parts, unpacked = pq.ParquetDataset(source).files if is_folder else [source], 0
    for part in parts:
        with pq.ParquetFile(part) as file:
            for first in islice(file.iter_batches(_SAMPLE_ROWS), 1):
                unpacked += _bytes_in_a_row(first) * file.metadata.num_rows
    check_unpacked("it", unpacked, sum(map(file_size, parts)))
    return pq.read_table(source) if is_folder else pq.ParquetFile(source).read()


def _feather(source: Any) -> pa.Table:
    unpacked = 0
    with suppress(ValueError):  # its first version has no batches, and is never compressed
        file = pa.ipc.open_file(source)
        first = file.get_batch(0)
        unpacked = _bytes_in_a_row(first[:_SAMPLE_ROWS]) * len(first) * file.num_record_batches
    check_unpacked("it", unpacked, file_size(source))
    return pyarrow.feather.read_table(source)


def _bytes_in_a_row(rows: pa.RecordBatch) -> int:
    columns = (c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in rows.columns)
    return sum(column.nbytes for column in columns) // max(len(rows), 1)


_TYPED = {"Parquet": _parquet, "Feather": _feather, "Stata": _stata}


def _typed_cells(table: pa.Table) -> pd.DataFrame:
    """Numbers as they are and the rest as text, but for lists and the like, which stay objects."""
    if table.num_rows == 0:
        raise InputError("it has no rows. Give a table with at least one row")
    kept = [i for i, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
    cells = pd.DataFrame({i: _typed_column(table.column(i)) for i in kept})
    cells.index = pd.RangeIndex(1, len(cells) + 1, name="row")
    return cells.set_axis([table.column_names[i].strip() for i in kept], axis=1)


def _typed_column(column: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_pandas()
    try:
        text = column.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pd.Series(column.type, range(len(column)), object)
    return pd.Series(stripped(text.fill_null("")))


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
