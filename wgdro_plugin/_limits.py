"""The sizes past which input is refused."""

import io
import os
import zipfile
from pathlib import Path

from wgdro_plugin._errors import InputError

MAX_CLASSES = 2048
MAX_ATTRIBUTE_VALUES = 512
MAX_GROUPS = 4096
MAX_TEXT_CHARACTERS = 100_000
MAX_MEMBERSHIP_CELLS = 250_000_000  # rows times groups: 2 GB in double precision
# A compressed file may unpack to this many bytes, or to this many times its size if that is more.
MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO = 10**9, 20


def check_limit(what: str, count: int, limit: int, cure: str) -> None:
    if count > limit:
        raise InputError(f"there are {count:,} {what}, and the limit is {limit:,}. {cure}")


def check_unpacked(name: object, unpacked: int, packed: int) -> None:
    if unpacked > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed):
        raise InputError(
            f"{name} unpacks to about {unpacked / 1e9:.1f} GB, and the limit is "
            f"{MAX_UNPACKED_BYTES / 1e9:g} GB or {MAX_UNPACKED_RATIO} times a file's size. Use "
            "fewer rows, or if they fit in memory, a file without compression: CSV or numpy.savez"
        )


def check_archive(name: object, source: str | Path | io.BytesIO) -> None:
    """For .xlsx and .npz. `zipfile` never unpacks more than the archive's directory states."""
    with zipfile.ZipFile(source) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    check_unpacked(name, unpacked, file_size(source))


def file_size(source: str | Path | io.BytesIO) -> int:
    return len(source.getvalue()) if isinstance(source, io.BytesIO) else os.path.getsize(source)
