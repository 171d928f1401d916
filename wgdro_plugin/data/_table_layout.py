"""From the text of a CSV file to its cells: the separator, the header and the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from wgdro_plugin._errors import InputError

MAX_CELL_CHARACTERS = 10_000_000
_SEPARATORS = "\t;|,"  # ties go to the first: commas also occur inside numbers and text
_SAMPLE_LINES = 200
_CELLS_PER_CHUNK = 200_000

Row = tuple[int, list[str]]  # the line on which the row starts, and its cells


def read_cells(file: TextIO) -> tuple[pd.DataFrame, str]:
    """Every cell as typed, under the header's names and indexed by line, and the separator."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    head = list(islice(_lines(file), _SAMPLE_LINES))
    if any("\0" in line for line in head):
        raise InputError(
            "it holds zero bytes. Name its encoding, such as --encoding utf-16, or save it as CSV"
        )
    stated = re.match(r'"?sep=(.)', head[0], re.IGNORECASE) if head else None
    separator = stated[1] if stated else max(_SEPARATORS[::-1], key=lambda s: _fit(head, s))
    rows = _rows(file, separator, skip=bool(stated))
    sample = list(islice(rows, _SAMPLE_LINES))
    if not sample:
        raise InputError("it is empty. Give a table with a header and at least one row")
    start = _header_position(sample)
    header_line, header = sample[start]
    names = [name.strip() for name in header]
    while not names[-1]:
        names.pop()
    return _collect(names, header_line, sample[start + 1 :], rows), separator


def _lines(file: TextIO) -> Iterator[str]:
    file.seek(0)
    yield file.readline().removeprefix("\ufeff")
    yield from iter(file.readline, "")


def _fit(head: list[str], separator: str) -> tuple[int, int]:
    """How many rows `separator` cuts into the same number of cells, then its rank in ties."""
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    widths = [len(cells) for cells in reader if any(map(str.strip, cells))]
    first = next((i for i, width in enumerate(widths) if width > 1), None)
    if first is None:
        return 0, 0
    agreeing = max(Counter(width for width in widths if width > 1).values())
    if first > 0 and (agreeing < 2 or 2 * agreeing <= len(widths) - first):
        return 0, 0  # a few cells of a one-column file hold this character
    return agreeing, -_SEPARATORS.index(separator)


def _rows(file: TextIO, separator: str, skip: bool) -> Iterator[Row]:
    """The rows that are not empty."""
    lines = islice(_lines(file), skip, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1 + skip
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1 + skip
    except csv.Error as error:
        raise InputError(
            f"line {line} has a quoted cell that does not end as it should ({error}). "
            "Put the whole cell in double quotes, and double each quote inside it"
        ) from error


def _header_position(sample: list[Row]) -> int:
    """The first row that is not a title: titles fill far fewer cells than the table does."""
    lengths = Counter(len(cells) for _, cells in reversed(sample))
    usual = lengths.most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    width = max(n for n, (_, cells) in zip(filled, sample, strict=True) if len(cells) == usual)
    for position, (line, cells) in enumerate(sample[:-1]):
        set_apart = cells[0].startswith("#") or sample[position + 1][0] > line + 1
        lone = filled[position] == 1 < width and bool(cells[0].strip())
        sparse = 2 * filled[position] < width
        if not (
            lone or sparse or (set_apart and len(cells) != usual and filled[position] != width)
        ):
            return position
    return len(sample) - 1


def _collect(
    names: list[str], header_line: int, first_rows: list[Row], later_rows: Iterator[Row]
) -> pd.DataFrame:
    width = len(names)
    lines: list[int] = []
    pending: list[str] = []
    chunks = []  # Arrow holds a cell in a tenth of the memory of a Python string
    for rows in (first_rows, later_rows):
        for line, cells in rows:
            if len(cells) != width:
                if len(cells) < width or any(map(str.strip, cells[width:])):
                    raise _ragged(line, cells, header_line, width)
                cells = cells[:width]
            lines.append(line)
            pending += cells
            if len(pending) >= _CELLS_PER_CHUNK:
                chunks.append(pa.array(pending, pa.large_string()))
                pending = []
    flat = pa.concat_arrays([*chunks, pa.array(pending, pa.large_string())])
    chunks.clear()
    starts = np.arange(len(lines)) * width
    columns = {
        i: pd.arrays.ArrowStringArray(pa.chunked_array([flat.take(starts + i)]))
        for i in range(width)
    }
    return pd.DataFrame(columns, index=pd.Index(lines, name="line")).set_axis(names, axis=1)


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
