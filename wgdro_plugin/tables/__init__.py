"""Tables and their columns, shared with `trees`. Nothing here is public API, or loads torch.

The names load on first use, because `--help` needs the settings and must not pay for pandas.
"""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wgdro_plugin.tables._cells import ALL_NA_WORDS, NA_WORDS, TEXT, bad_cell, warn_once
    from wgdro_plugin.tables._encoder import BOOLEANS, TableEncoder, without_identifiers
    from wgdro_plugin.tables._formats import read_cells
    from wgdro_plugin.tables._identifiers import (
        FeatureRule,
        check_no_subject_divided,
        checked_subjects,
        feature_cells,
        has_leading_zeros,
        subject_codes,
    )
    from wgdro_plugin.tables._labels import (
        NEGATIVE_NINES,
        as_labels,
        label_key,
        sorted_labels,
        unified,
        warn_of_lone_class,
    )
    from wgdro_plugin.tables._leaks import (
        warn_of_copied_labels,
    )
    from wgdro_plugin.tables._missing_codes import (
        described_codes,
        is_missing_code,
        missing_codes,
        usual_ranges,
        without_codes,
    )
    from wgdro_plugin.tables._names import name_key
    from wgdro_plugin.tables._settings import (
        READING_SETTINGS,
        REREADING_SETTINGS,
        ReadOptions,
        is_parquet_folder,
    )
    from wgdro_plugin.tables._table import Table, with_names
    from wgdro_plugin.tables._target import (
        MANY_VALUES,
        as_numbers,
        check_classes,
        check_complete,
        is_quantity,
        numeric_target,
    )
    from wgdro_plugin.tables._totals import rows_of_totals
    from wgdro_plugin.tables._write import write_csv

_MODULES = """settings names cells labels write leaks missing_codes totals target encoder table
    identifiers"""


def __getattr__(name: str) -> object:
    for module in _MODULES.split() if not name.startswith("_") else ():
        if name in (names := vars(importlib.import_module(f"{__name__}._{module}"))):
            return names[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
