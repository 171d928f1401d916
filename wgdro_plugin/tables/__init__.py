"""Tables and their columns, shared with `trees`. Nothing here is public API, or loads torch.

The names load on first use, because `--help` needs the settings and must not pay for pandas.
"""

# ruff: noqa: F401
import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wgdro_plugin.tables._arguments import (
        check_no_totals,
        check_target_codes,
        check_weights,
        native,
        warn_caller,
        warn_of_classes,
        warn_of_indexes,
        warn_of_spellings,
    )
    from wgdro_plugin.tables._cells import ALL_NA_WORDS, NA_WORDS, bad_cell, warn_once
    from wgdro_plugin.tables._encoder import BOOLEANS, TableEncoder, without_identifiers
    from wgdro_plugin.tables._identifiers import (
        FeatureRule,
        check_no_subject_divided,
        checked_subjects,
        feature_cells,
        has_leading_zeros,
        subject_codes,
    )
    from wgdro_plugin.tables._image_listing import UNREADABLE_IMAGE, list_images
    from wgdro_plugin.tables._labels import (
        NEGATIVE_NINES,
        as_labels,
        label_key,
        sorted_labels,
        unified,
        warn_of_lone_class,
    )
    from wgdro_plugin.tables._leaks import (
        originals,
        warn_of_copied_labels,
    )
    from wgdro_plugin.tables._missing_codes import (
        described_codes,
        missing_codes,
        usual_ranges,
        without_codes,
    )
    from wgdro_plugin.tables._names import name_key
    from wgdro_plugin.tables._settings import (
        FOLDER_CLASS,
        FOLDER_PATH,
        READING_SETTINGS,
        REREADING_SETTINGS,
        is_parquet_folder,
    )
    from wgdro_plugin.tables._table import Table
    from wgdro_plugin.tables._target import (
        MANY_VALUES,
        as_numbers,
        check_classes,
        check_complete,
        is_quantity,
        numeric_target,
    )
    from wgdro_plugin.tables._write import write_csv

_MODULES = """settings names cells labels write leaks missing_codes arguments target encoder table
    identifiers image_listing"""


def __getattr__(name: str) -> object:
    for module in _MODULES.split() if not name.startswith("_") else ():
        if name in (names := vars(importlib.import_module(f"{__name__}._{module}"))):
            return names[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
