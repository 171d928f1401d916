"""Cells of text: which are missing, which match a pattern, and how to name a bad one."""

import logging
import re
from collections.abc import Collection
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wgdro_plugin._errors import InputError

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


def bad_cell(cells: pd.Series, problem: str) -> InputError:
    """The error about the first of `cells`, with its column and line."""
    value = str(cells.iloc[0])
    shown = value if len(value) <= 60 else value[:60] + "..."
    where = f"{'line' if cells.index.name == 'line' else 'row'} {cells.index[0]}"
    return InputError(f"column {cells.name!r}, {where}: {shown!r} {problem}")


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
