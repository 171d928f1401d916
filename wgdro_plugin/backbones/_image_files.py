"""Which files are images, and their pixels in 8 bits. This loads no torch."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from wgdro_plugin._errors import InputError
from wgdro_plugin.tables import warn_once

_USUAL_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_NOT_DECODED = {
    "BUFR",
    "EPS",
    "GRIB",
    "HDF5",
    "MPEG",
    "WMF",
}  # Pillow leaves them to other programs
_UNREADABLE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
_MOST_NAMED = 5


class Unstretched(str):
    """The path of an image for a model of release 0.1.0, which was trained without stretching."""


def images_under(folder: str) -> list[str]:
    """Every image in `folder` and below it. A damaged one is left to be named when it is read."""
    found: list[str] = []
    skipped: list[str] = []
    for parent, folders, files in os.walk(folder):
        left_out = {n for n in folders if n[0] == "." or Path(parent, n).is_symlink()}
        folders[:] = set(folders) - left_out
        skipped += [str(Path(parent, name)) for name in left_out]
        for path in (Path(parent, name) for name in files):
            (found if _is_image(path) else skipped).append(str(path))
    if skipped:
        names = ", ".join(os.path.relpath(path, folder) for path in sorted(skipped)[:_MOST_NAMED])
        warn_once(
            f"{folder}: skipped {len(skipped):,} that are hidden, links to folders, or no images "
            f"that Pillow reads: {names}{', ...' * (len(skipped) > _MOST_NAMED)}"
        )
    if not found:
        raise InputError(f"{folder} holds no images that Pillow reads, such as JPEG, PNG or TIFF")
    return sorted(found)


def _is_image(path: Path) -> bool:
    if path.name[0] == "." or path.suffix.lower() in _USUAL_SUFFIXES:
        return path.name[0] != "."
    try:
        if not path.is_file():
            return False
        with Image.open(path) as file:
            return file.format not in _NOT_DECODED
    except _UNREADABLE:
        return False


def open_image(path: str) -> Image.Image:
    """Upright, 8-bit RGB, with anything transparent on white."""
    try:
        with Image.open(path) as file:
            has_deep_colours = any(";16" in str(tile[3]) for tile in getattr(file, "tile", ()))
            if file.format == "TIFF" and getattr(file, "is_animated", False):
                _warn(path, "is a stack, and only its first page is read. Save pages as files")
            image = ImageOps.exif_transpose(file)
            if _is_deep(image):
                image = _in_8_bits(image, path)
            elif has_deep_colours and np.asarray(image.convert("RGB")).max() < 64:
                _warn(path, "is nearly black in the top 8 of its 16 bits. Rescale its colours")
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            return image.convert("RGB")
    except _UNREADABLE as error:
        raise InputError(
            f"cannot read the image {path}: {error}. Replace the file, or remove its row"
        ) from error


def is_rescaled(content: bytes) -> bool:
    """Whether `open_image` gives this file other pixels than release 0.1.0 gave it."""
    if content.startswith(b"\xff\xd8"):  # JPEG, the usual case, is never deep
        return False
    try:
        with Image.open(io.BytesIO(content)) as image:
            return image.mode == "F" or (_is_deep(image) and not _fills(np.asarray(image), 65535))
    except _UNREADABLE:
        return False


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _fills(greys: np.ndarray, white: float) -> bool:
    """Whether most of `greys` spread over half of the scale from 0 to `white`, or are one grey."""
    low, high = _ends(greys)
    return bool(low >= 0 and high <= white and (low == high or high - low >= white / 2))


def _ends(greys: np.ndarray) -> tuple[float, float]:
    """The darkest and the lightest grey, but for a few dead or hot pixels."""
    finite = greys[np.isfinite(greys)].astype(np.float64)
    if not finite.size:
        return 0.0, 0.0
    low, high = np.percentile(finite, [0.1, 99.9], method="nearest")
    return (low, high) if low < high else (finite.min(), finite.max())


def _in_8_bits(image: Image.Image, path: str) -> Image.Image:
    """A file does not say how much of its scale it uses: 12-bit scanners save 16-bit files."""
    greys = np.asarray(image)
    is_float, is_old = image.mode == "F", isinstance(path, Unstretched)
    whites = [white for white in ((1, 255) if is_float else (65535,)) if _fills(greys, white)]
    if is_old and whites in ([], [1]):
        _warn(path, "loses its contrast, as it did when this run was trained. Train it anew")
    if is_float and is_old:
        return image
    if not is_float and (whites or is_old):
        return Image.fromarray((greys / 257).clip(0, 255).astype(np.uint8))
    low, high = (0, whites[0]) if whites else _ends(greys)
    if not whites:
        _warn(
            path,
            "is stretched from its darkest to its lightest grey. To compare brightness between "
            "images, save them in 8 bits on one scale",
        )
    scaled = (greys.astype(np.float64) - low) * (255 / (high - low or 1))
    return Image.fromarray(np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8))


_FIRST_WITH: dict[tuple[str, str], str] = {}


def _warn(path: str, problem: str) -> None:
    """One line for each problem of a folder, however many of its images have it."""
    first = _FIRST_WITH.setdefault((os.path.dirname(path), problem), path)
    warn_once(f"the image {first}, and any like it, {problem}")
