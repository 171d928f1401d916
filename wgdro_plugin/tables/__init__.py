"""Tables and their columns, shared with `trees`. Nothing here is public API, or loads torch.

The names load on first use, because `--help` needs the settings and must not pay for pandas.
"""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wgdro_plugin.tables._cells import (
        ALL_NA_WORDS,
        NA_WORDS,
        TEXT,
        bad_cell,
        name_key,
        place,
        warn_once,
    )
    from wgdro_plugin.tables._encoder import BOOLEANS, EncodedColumn, TableEncoder, is_encodable
    from wgdro_plugin.tables._formats import read_cells, write_csv
    from wgdro_plugin.tables._identifiers import FeatureRule, check_no_subject_divided
    from wgdro_plugin.tables._labels import (
        MANY_VALUES,
        NEGATIVE_NINES,
        as_labels,
        as_numbers,
        check_classes,
        check_complete,
        is_quantity,
        label_key,
        numeric_target,
        sorted_labels,
        unified,
        warn_of_lone_class,
    )
    from wgdro_plugin.tables._leaks import warn_of_copied_labels
    from wgdro_plugin.tables._missing_codes import (
        described_codes,
        is_missing_code,
        missing_codes,
        usual_ranges,
        without_codes,
    )
    from wgdro_plugin.tables._settings import (
        READING_SETTINGS,
        REREADING_SETTINGS,
        ReadOptions,
        is_parquet_folder,
    )
    from wgdro_plugin.tables._stray_rows import rows_of_totals
    from wgdro_plugin.tables._table import Table, with_names
    from wgdro_plugin.tables._values import has_leading_zeros

_MODULES = """settings cells labels leaks missing_codes values stray_rows encoder formats table
    identifiers"""


def __getattr__(name: str) -> object:
    for module in _MODULES.split() if not name.startswith("_") else ():
        if name in (names := vars(importlib.import_module(f"{__name__}._{module}"))):
            return names[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
