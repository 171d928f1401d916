"""Tables and their columns, shared with `trees`. Nothing here is public API, or loads torch.

The names load on first use, because `--help` needs the settings and must not pay for pandas.
"""

import importlib
from typing import TYPE_CHECKING

_HOMES = {
    "TableEncoder": "_columns",
    "as_labels": "_columns",
    "bad_cell": "_values",
    "find_column": "_read",
    "label_key": "_columns",
    "read_table": "_read",
    "sorted_labels": "_columns",
    "warn_once": "_values",
    "write_csv": "_read",
}
__all__ = [
    "TableEncoder",
    "as_labels",
    "bad_cell",
    "find_column",
    "label_key",
    "read_table",
    "sorted_labels",
    "warn_once",
    "write_csv",
]

if TYPE_CHECKING:
    from wgdro_plugin.tables._columns import TableEncoder, as_labels, label_key, sorted_labels
    from wgdro_plugin.tables._read import find_column, read_table, write_csv
    from wgdro_plugin.tables._values import bad_cell, warn_once


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
