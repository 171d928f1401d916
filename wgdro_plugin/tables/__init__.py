"""Tables and their columns, shared with `trees`. Nothing here is public API, or loads torch.

The names load on first use, because `--help` needs the settings and must not pay for pandas.
"""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wgdro_plugin.tables._arguments import (
        warn_caller,
        warn_of_classes,
        warn_of_indexes,
        warn_of_spellings,
    )
    from wgdro_plugin.tables._encoder import TableEncoder, without_identifiers
    from wgdro_plugin.tables._labels import (
        as_labels,
        label_key,
        sorted_labels,
        unified,
        warn_of_lone_class,
    )
    from wgdro_plugin.tables._leaks import (
        originals,
        warn_of_copied_labels,
        warn_of_copied_numbers,
        warn_of_shared_rows,
    )
    from wgdro_plugin.tables._names import name_key
    from wgdro_plugin.tables._settings import (
        READING_SETTINGS,
        REREADING_SETTINGS,
        is_parquet_folder,
    )
    from wgdro_plugin.tables._table import Table
    from wgdro_plugin.tables._values import ALL_NA_WORDS, NA_WORDS, bad_cell, warn_once
    from wgdro_plugin.tables._write import write_csv

_HOMES = {
    "_arguments": ["warn_caller", "warn_of_classes", "warn_of_indexes", "warn_of_spellings"],
    "_encoder": ["TableEncoder", "without_identifiers"],
    "_labels": ["as_labels", "label_key", "sorted_labels", "unified", "warn_of_lone_class"],
    "_leaks": [
        "originals",
        "warn_of_copied_labels",
        "warn_of_copied_numbers",
        "warn_of_shared_rows",
    ],
    "_names": ["name_key"],
    "_settings": ["READING_SETTINGS", "REREADING_SETTINGS", "is_parquet_folder"],
    "_table": ["Table"],
    "_values": ["ALL_NA_WORDS", "NA_WORDS", "bad_cell", "warn_once"],
    "_write": ["write_csv"],
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
