"""Which files of a folder are images."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables import warn_once

METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # Hugging Face's names
UNREADABLE_IMAGE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
_USUAL_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}  # Pillow only recognises them
_MOST_NAMED = 5


@dataclass(frozen=True)
class Listing:
    """Sorted paths from the folder, with forward slashes."""

    images: list[str]
    metadata: list[str]
    folders: list[str]


def list_images(folder: str | Path) -> Listing:
    """All of `folder` and below it. A damaged image is left to be named when it is read."""
    found, skipped = Listing([], [], []), []
    for parent, folders, files in os.walk(folder, followlinks=True):
        place = Path(parent).relative_to(folder)
        left_out = {name for name in folders if _is_left_out(Path(parent, name), Path(folder))}
        folders[:] = set(folders) - left_out
        found.folders.extend((place / name).as_posix() for name in folders)
        skipped += [(place / name).as_posix() for name in left_out]
        for name in files:
            others = found.metadata if name in METADATA_FILES else skipped
            kind = found.images if _is_image(Path(parent, name)) else others
            kind.append((place / name).as_posix())
    if not found.images:
        raise InputError(
            f"{folder} is a folder, and holds no images that Pillow reads, such as JPEG, PNG or "
            "TIFF. Name a folder of images, or a file"
        )
    if skipped:
        warn_once(
            f"{folder}: skipped {len(skipped):,} that are hidden, links to folders in it, or no "
            f"images that Pillow reads: {some(skipped)}"
        )
    return Listing(sorted(found.images), sorted(found.metadata), sorted(found.folders))


def some(names: Collection[str]) -> str:
    first: Sequence[str] = sorted(names)[:_MOST_NAMED]
    return ", ".join(first) + ", ..." * (len(names) > _MOST_NAMED)


def _is_left_out(folder: Path, top: Path) -> bool:
    """A link is followed, as torchvision does, unless it would repeat images or never end."""
    if folder.name[0] == "." or folder.name == "__MACOSX":
        return True
    if not folder.is_symlink():
        return False
    target = folder.resolve()
    is_above = any(above.resolve().is_relative_to(target) for above in folder.parents)
    return is_above or target.is_relative_to(top.resolve())


def _is_image(path: Path) -> bool:
    if path.name[0] == "." or path.suffix.lower() in _USUAL_SUFFIXES:
        return path.name[0] != "."
    try:
        if not path.is_file():
            return False
        with Image.open(path) as file:
            return file.format not in _NOT_DECODED
    except UNREADABLE_IMAGE:
        return False
