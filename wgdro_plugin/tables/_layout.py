"""From the text of a file to its cells: the separator, the header and the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables._cells import stripped, warn_once
from wgdro_plugin.tables._settings import ReadOptions
from wgdro_plugin.tables._values import ANY_NUMBER

MAX_CELL_CHARACTERS = 10_000_000
_SEPARATORS = "\t;|,"  # ties go to the first: commas also occur inside numbers and text
_NO_SEPARATOR = "\x1f"  # for a table of one column
_SAMPLE_LINES, _BATCH_CELLS = 200, 100_000

Row = tuple[int, list[str]]  # the line on which the row starts, and its cells


def cells_of_text(file: TextIO, flags: ReadOptions) -> tuple[pd.DataFrame, str]:
    """Every cell, stripped, under the header's names and indexed by line, and the separator."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    head = list(islice(_lines(file), _SAMPLE_LINES))
    if any("\0" in line for line in head):
        raise UnicodeError("zero bytes, as in UTF-16")
    quoting = csv.QUOTE_NONE if flags.quoting == "none" else csv.QUOTE_MINIMAL
    stated = re.match(r'"?sep=(.)', head[0], re.IGNORECASE)
    name = flags.separator or (stated[1] if stated else _separator(head, quoting))
    separator = {"tab": "\t", "space": " "}.get(name, name)
    sample = list(islice(_rows(file, separator, quoting, 2 if stated else 1), _SAMPLE_LINES))
    names, (first, cells) = _header(sample, separator, flags)
    if separator in _SEPARATORS and len(cells) >= len(names):
        with suppress(pa.ArrowInvalid):  # rows of several lines or lengths are left to `csv`
            text = (next(_lines(file, first)) + file.read()).encode()
            body = _by_arrow(text, len(cells), separator, quoting)
            if not _filled(body.iloc[:, len(names) :]).any():
                body.index = pd.Index(first + np.arange(len(body)), name="line")
                body = body.iloc[:, : len(names)].set_axis(names, axis=1)
                return (body if (filled := _filled(body)).all() else body[filled]), separator
    body = _frame(_rows(file, separator, quoting, first), names)
    if separator in "\t|" and not flags.quoting:
        widths = [line.count(separator) for line in _lines(file, first) if line.strip()]
        if len(widths) > len(body) and set(widths) == {len(cells) - 1}:
            raise InputError(
                "quotes join lines that look like rows of their own. Add --quoting none if each "
                "line is a row, or else --quoting double"
            )
    return body, separator


def cells_of_rows(rows: list[Row], flags: ReadOptions) -> pd.DataFrame:
    names, first = _header(rows[:_SAMPLE_LINES], "", flags)
    return _frame(rows[rows.index(first) :], names)


def _lines(file: TextIO, first: int = 1) -> Iterator[str]:
    file.seek(0)
    top = file.readline().removeprefix("\ufeff")
    return islice(chain([top], iter(file.readline, "")), first - 1, None)


def _separator(head: list[str], quoting: Any) -> str:
    top, *rest = [line.strip() for line in head if line.strip()] or [""]
    fits = {separator: _fit(head, separator, quoting) for separator in _SEPARATORS}
    if "," not in top and all(re.fullmatch(ANY_NUMBER, line) for line in rest):
        del fits[","]  # under a single name, these commas are decimal marks
    best = max(fits, key=fits.__getitem__)
    return best if any(fits[best]) else _NO_SEPARATOR


def _fit(head: list[str], separator: str, quoting: Any) -> tuple[bool, int]:
    """Whether `separator` cuts all rows into the same number of cells, and how many it does."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True, quoting=quoting)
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


def _rows(file: TextIO, separator: str, quoting: Any, first: int) -> Iterator[Row]:
    """The rows that are not empty, from line `first` on."""
    lines = _lines(file, first)
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    rows = csv.reader(
        lines, delimiter=separator, skipinitialspace=True, strict=True, quoting=quoting
    )
    line = first
    try:
        for cells in rows:
            if any(map(str.strip, cells)):
                yield line, cells
            line = first + rows.line_num
    except csv.Error as error:
        raise InputError(
            f"line {line} has a quoted cell that does not end as it should, or a cell of over "
            f"{MAX_CELL_CHARACTERS:,} characters. If quotes are plain text, add --quoting none; "
            "else put the whole cell in double quotes, and double each quote inside it"
        ) from error


def _header(sample: list[Row], separator: str, flags: ReadOptions) -> tuple[list[str], Row]:
    """The columns' names, and the first row below them."""
    if not sample:
        raise InputError("it is empty. Give a table with a header and at least one row")
    if flags.header == "no":
        below = [row for row in sample if len(row[1]) > 1] or sample
        names = [f"column_{i}" for i in range(1, len(below[0][1]) + 1)]
        if below[0] != sample[0]:
            warn_once(f"the table starts on line {below[0][0]}; what is above is skipped")
        return names, below[0]
    start = _header_position(sample)
    (header_line, header), *below = sample[start:]
    if not below:
        raise InputError("it has no rows under its header. Add some, or else --header no")
    if start:
        warn_once(f"the table's header is on line {header_line}; what is above is skipped")
    names = [name.strip() for name in header]
    one_more = all(len(cells) == len(names) + 1 for _, cells in below)
    numbered = separator == "\t" and all(cells[0].isdigit() for _, cells in below)
    if one_more and (numbered or separator == " ") and any(row[-1].strip() for _, row in below):
        names.insert(0, "")  # R's write.table and CelebA have no header cell above the row labels
    while not names[-1]:
        names.pop()
    return names, below[0]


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


def _by_arrow(text: bytes, width: int, separator: str, quoting: Any) -> pd.DataFrame:
    """Fast, but only for rows of one line and one length."""
    quote = '"' if quoting != csv.QUOTE_NONE and b'"' in text else False
    cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{separator}]*)'
    well_quoted = rf"^{cell}(?:[\n{separator}]{cell})*$"  # Arrow's parser does not check quotes
    if quote and not pc.match_substring_regex(text, well_quoted).as_py():
        raise pa.ArrowInvalid
    names = [str(i) for i in range(width)]
    columns = pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**26),
        pyarrow.csv.ParseOptions(delimiter=separator, quote_char=quote, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    ).columns
    for i, column in enumerate(columns):  # in place, so that memory holds the table once
        columns[i] = stripped(column)
    return pd.DataFrame(dict(enumerate(columns)), copy=False)


def _filled(cells: pd.DataFrame) -> np.ndarray:
    filled = np.zeros(len(cells), bool)
    for _, column in cells.items():
        filled |= (column != "").to_numpy(bool)
        if filled.all():
            break
    return filled


def _frame(rows: Iterable[Row], names: list[str]) -> pd.DataFrame:
    lines, batch, parts, width = [], [], [], len(names)
    for line, cells in rows:
        if len(cells) < width or any(map(str.strip, cells[width:])):
            raise InputError(
                f"line {line}, which starts with {cells[0][:40]!r}, has {len(cells)} cell(s), but "
                f"the table has {width} columns. Delete it if it is a note, put cells that hold "
                "the separator in double quotes, or add --separator or --quoting none"
            )
        lines.append(line)
        batch += cells[:width]
        if len(batch) > _BATCH_CELLS:  # Python's strings take several times the memory
            parts.append(pa.array(batch, pa.large_string()))
            batch.clear()
    flat = pa.concat_arrays([*parts, pa.array(batch, pa.large_string())])
    parts.clear()
    columns = {i: stripped(flat.take(np.arange(i, len(flat), width))) for i in range(width)}
    return pd.DataFrame(columns, pd.Index(lines, name="line"), copy=False).set_axis(names, axis=1)
