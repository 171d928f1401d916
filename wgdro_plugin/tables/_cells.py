"""Cells and names as text: which are missing, which match, and how to point at a bad one."""

import logging
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wgdro_plugin._errors import InputError, unknown_name

TEXT = pd.StringDtype("pyarrow")
NA_WORDS = frozenset(
    {"", "?", "na", "n/a", "n.a.", "n.a", "nan", "-nan", "null", "(null)", "<na>", "\\n"}
    | {"#n/a", "#na", "#nv", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
# These can be real categories, so they mean missing only among numbers and dates.
MAYBE_NA_WORDS = frozenset({"none", "nil", "missing", "nat", "-", "--", "–", "—", ".", ".."})
ALL_NA_WORDS = NA_WORDS | MAYBE_NA_WORDS
PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?")
FORMULA_START = r"\s*[-=+@＝＋－＠]"


@lru_cache
def warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def place(cells: pd.Series, rows: np.ndarray | slice = slice(None)) -> str:
    """Where the first of these `rows` is, such as "line 7"."""
    return f"{cells.index.name or 'row'} {cells.index[rows][0]}"


def bad_cell(cells: pd.Series, problem: str) -> InputError:
    """The error about the first of `cells`, with its column and line."""
    value = str(cells.iloc[0])
    shown = value if len(value) <= 60 else value[:60] + "..."
    return InputError(f"column {cells.name!r}, {place(cells)}: {shown!r} {problem}")


def stripped(text: pa.ChunkedArray) -> pd.arrays.ArrowStringArray:
    return pd.arrays.ArrowStringArray(pc.utf8_trim_whitespace(text))


def as_strings(text: pd.Series) -> pd.Series:
    """`text` in pandas' default type for strings."""
    return pa.array(text).to_pandas().set_axis(text.index)


def matches(text: pd.Series, pattern: str) -> np.ndarray:
    """Whole cells against RE2, which takes linear time and only 0 to 9 for digits."""
    return np.array(pc.match_substring_regex(pa.array(text.array), f"^(?:{pattern})$"))


def without_missing(text: pd.Series, missing: Collection[str] = NA_WORDS) -> pd.Series:
    """Those of the stripped cells `text` that hold a value."""
    lower = pc.ascii_lower(pa.array(text.array))
    return text[~np.array(pc.is_in(lower, pa.array(missing, lower.type)))]


def name_key(name: object) -> str:
    """The same string for all spellings of a column's name."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", str(name))).casefold()


class Names:
    """Of columns. They match whatever their letter case, spaces and underscores."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_key: dict[str, list[str]] = {}
        for name in names:
            self._by_key.setdefault(name_key(name), []).append(name)

    def find(self, name: str, role: str) -> str:
        found = self._by_key.get(name_key(name), [])
        if not found:
            raise unknown_name(f"{role} column", name, (n[0] for n in self._by_key.values()))
        if len(found) > 1 and name not in found:
            raise InputError(
                f"{role} {name!r} can mean any of the columns {found}. Spell it exactly"
            )
        return name if name in found else found[0]
