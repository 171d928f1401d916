"""The flags that say how a table is read. `--help` reads them: import nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Setting

PARQUET = (".parquet", ".pq")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The flags below. Where one is None, the file or the training table decides."""

    encoding: str | None = None
    decimal: str | None = None
    separator: str | None = None
    header: str | None = None
    quoting: str | None = None
    date_order: str | None = None
    sheet: str | None = None
    missing_codes: str | None = None
    allow_unknown: Sequence[str] = ()


def _separator(text: str) -> str:
    name = {"\t": "tab", "\\t": "tab", " ": "space"}.get(text, text.lower())
    if name not in ("tab", "space") and (len(text) != 1 or text in '"\r\n'):
        raise InputError(f"separator must be tab, space or one character, not {text!r}")
    return name if name in ("tab", "space") else text


READING_SETTINGS = (
    Setting("encoding", str, "utf-8", "of a text file"),
    Setting("decimal", str, None, "the table's decimal mark, if it is ambiguous"),
    Setting("separator", str, None, "tab, space, or a character", normalize=_separator),
    Setting("header", str, None, "no: the columns are column_1, ...", choices=("yes", "no")),
    Setting("quoting", str, None, "none: quotes are plain text", choices=("double", "none")),
    Setting("date_order", str, None, "if dates are ambiguous", choices=("dmy", "mdy", "ymd")),
    Setting("sheet", str, None, "the sheet of an Excel file that has several"),
    Setting(
        "missing_codes",
        str,
        None,
        "none: -999 and its like are real values, not missing ones",
        choices=("auto", "none"),
    ),
)
REREADING_SETTINGS = (
    *(
        replace(s, default=None, help=f"{s.help} (default: as in training)")
        for s in READING_SETTINGS
    ),
    Setting("allow_unknown", list, None, "features that may be blank, or new, in every row"),
)


def is_parquet_folder(path: str | Path) -> bool:
    """Whether `path` is one table in parts, as Spark, Dask and pandas write them."""
    files = (file for file in Path(path).rglob("[!._]*") if file.is_file())
    first = next(files, None)
    return first is not None and all(
        Path(path).suffix.lower() in PARQUET or file.suffix.lower() in PARQUET
        for file in chain([first], files)
    )
