"""The one writer of tables."""

import re
from numbers import Number
from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._files import atomic_write
from wgdro_plugin.tables._cells import FORMULA_START, PLAIN_NUMBER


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
