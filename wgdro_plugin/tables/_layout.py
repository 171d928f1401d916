"""From the text of a CSV file to its cells: the separator, the header and the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables._values import ANY_NUMBER, warn_once

MAX_CELL_CHARACTERS = 10_000_000
_SEPARATORS = "\t;|,"  # ties go to the first: commas also occur inside numbers and text
_NO_SEPARATOR = "\x1f"  # for a table of one column
_SAMPLE_LINES = 200
_CELLS_PER_CHUNK = 200_000

Row = tuple[int, list[str]]  # the line on which the row starts, and its cells
Body = tuple[np.ndarray, list[pa.ChunkedArray]]  # the rows' lines, and the columns


def read_cells(file: TextIO) -> tuple[pd.DataFrame, str]:
    """Every cell, stripped, under the header's names and indexed by line, and the separator."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    head = list(islice(_lines(file), _SAMPLE_LINES))
    if any("\0" in line for line in head):
        raise InputError(
            "it holds zero bytes. Name its encoding, such as --encoding utf-16, or save it as CSV"
        )
    stated = re.match(r'"?sep=(.)', head[0], re.IGNORECASE)
    separator = stated[1] if stated else _separator(head)
    sample = list(islice(_rows(file, separator, 2 if stated else 1), _SAMPLE_LINES))
    if not sample:
        raise InputError("it is empty. Give a table with a header and at least one row")
    start = _header_position(sample)
    (header_line, header), *below = sample[start:]
    if not below:
        raise InputError("it has no rows under its header. Give a table with at least one row")
    if start:
        warn_once(f"{file.name}: the header is on line {header_line}; what is above is skipped")
    names = _names(header, below, separator)
    lines, columns = _regular_body(file, separator, below[0], len(names)) or _any_body(
        _rows(file, separator, below[0][0]), len(names), header_line
    )
    cells = pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))), copy=False)
    cells.index, cells.columns = pd.Index(lines, name="line"), pd.Index(names)
    return cells, separator


def _lines(file: TextIO, first: int = 1) -> Iterator[str]:
    file.seek(0)
    top = file.readline().removeprefix("\ufeff")
    return islice(chain([top], iter(file.readline, "")), first - 1, None)


def _separator(head: list[str]) -> str:
    top, *rest = [line.strip() for line in head if line.strip()] or [""]
    fits = {separator: _fit(head, separator) for separator in _SEPARATORS}
    if "," not in top and all(re.fullmatch(ANY_NUMBER, line) for line in rest):
        del fits[","]  # under a single name, these commas are decimal marks
    best = max(fits, key=fits.__getitem__)
    return best if any(fits[best]) else _NO_SEPARATOR


def _fit(head: list[str], separator: str) -> tuple[bool, int]:
    """Whether `separator` cuts all rows into the same number of cells, and how many it does."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    widths = [len(cells) for cells in reader if any(map(str.strip, cells))]
    if len(head) == _SAMPLE_LINES and len(widths) > 1:
        widths.pop()  # the sample may end inside a quoted cell
    first = next((i for i, width in enumerate(widths) if width > 1), None)
    if first is None:
        return False, 0
    agreeing = max(Counter(width for width in widths if width > 1).values())
    if first > 0 and (agreeing < 2 or agreeing < 0.75 * (len(widths) - first)):
        return False, 0  # some cells of a one-column file hold this character
    return agreeing == len(widths), agreeing


def _rows(file: TextIO, separator: str, first: int) -> Iterator[Row]:
    """The rows that are not empty, from line `first` on."""
    lines = _lines(file, first)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = first
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        cause = "has a quoted cell that does not end as it should"
        if "field limit" in str(error):
            cause = f"has a cell of more than {MAX_CELL_CHARACTERS:,} characters, or an open quote"
        raise InputError(
            f"line {line} {cause}. Put the whole cell in double quotes, double each quote inside "
            "it, and separate cells with commas, semicolons or tabs"
        ) from error


def _header_position(sample: list[Row]) -> int:
    """The first row that is not a title: titles fill far fewer cells than the table does."""
    lengths = Counter(len(cells) for _, cells in reversed(sample))
    usual = lengths.most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    width = max(n for n, (_, cells) in zip(filled, sample, strict=True) if len(cells) == usual)
    top = next(i for i, (_, cells) in enumerate(sample) if len(cells) == usual)
    empty_line_above = top > 0 and sample[top][0] > sample[top - 1][0] + 1
    for position, (_, cells) in enumerate(sample[:-1]):
        set_apart = position < top and (empty_line_above or cells[0].startswith("#"))
        lone = filled[position] == 1 < width and bool(cells[0].strip())
        sparse = 2 * filled[position] < width
        if not (lone or sparse or (set_apart and filled[position] < width)):
            return position
    return len(sample) - 1


def _names(header: list[str], below: list[Row], separator: str) -> list[str]:
    names = [name.strip() for name in header]
    one_more = all(len(cells) == len(names) + 1 and cells[0].isdigit() for _, cells in below)
    if separator == "\t" and one_more and any(cells[-1].strip() for _, cells in below):
        return ["", *names]  # R's write.table has no header cell above its row numbers
    while not names[-1]:
        names.pop()
    return names


def _regular_body(file: TextIO, separator: str, first_row: Row, width: int) -> Body | None:
    """What `_any_body` gives, several times faster, if each row is one well-formed line."""
    first_line, first_cells = first_row
    if separator not in _SEPARATORS or len(first_cells) < width:
        return None
    text = (next(_lines(file, first_line)) + file.read()).encode()
    cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{separator}]*)'
    well_quoted = rf"^{cell}(?:[\n{separator}]{cell})*$"  # Arrow's parser does not check quotes
    if b'"' in text and not pc.match_substring_regex(text, well_quoted).as_py():
        return None
    names = [str(i) for i in range(len(first_cells))]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = table.columns
    del text, table
    for position, column in enumerate(columns):  # in place, so that memory holds the table once
        columns[position] = pc.utf8_trim_whitespace(column)
    if _filled_rows(columns[width:]).any():
        return None
    keep = _filled_rows(columns)
    kept = columns[:width] if keep.all() else [column.filter(keep) for column in columns[:width]]
    return first_line + np.flatnonzero(keep), kept


def _filled_rows(columns: list[pa.ChunkedArray]) -> np.ndarray:
    filled = np.array(False)
    for column in columns:
        filled = filled | (pc.binary_length(column).to_numpy() > 0)
        if filled.all():
            break
    return filled


def _any_body(rows: Iterator[Row], width: int, header_line: int) -> Body:
    lines: list[int] = []
    chunks = []  # Arrow holds a cell in a fifth of the memory of a Python string
    pending: list[str] = []
    for line, cells in rows:
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise _ragged(line, cells, header_line, width)
        lines.append(line)
        pending += cells[:width]
        if len(pending) >= _CELLS_PER_CHUNK:
            chunks.append(pa.array(pending, pa.large_string()))
            pending = []
    flat = pa.concat_arrays([*chunks, pa.array(pending, pa.large_string())])
    chunks.clear()
    starts = np.arange(len(lines)) * width
    columns = (pc.utf8_trim_whitespace(flat.take(starts + i)) for i in range(width))
    return np.array(lines), [pa.chunked_array([column]) for column in columns]


def _ragged(line: int, cells: list[str], header_line: int, width: int) -> InputError:
    cure = (
        "Add the missing cells, or delete the line if it is a note"
        if len(cells) < width
        else "Name every column, and put cells that hold the separator in double quotes"
    )
    return InputError(
        f"line {line}, which starts with {cells[0][:40]!r}, has {len(cells)} cell(s), "
        f"but the header on line {header_line} has {width}. {cure}"
    )
