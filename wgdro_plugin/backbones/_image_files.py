"""Which files of a folder are images, and their pixels in 8 bits. This loads no torch."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.backbones._preprocessing import DeepScale
from wgdro_plugin.tables import warn_once

_METADATA_FILES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")  # Hugging Face's names
_UNREADABLE_IMAGE = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
_USUAL_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}  # Pillow only recognises them
_MOST_NAMED = 5
_DEEP_COLOURS = re.compile("RGB[AX]?;16[BLN]")  # Pillow's names for a file's layout
_FURTHEST = 4  # times the training images' lightest value; beyond it an image has other units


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
            others = found.metadata if name in _METADATA_FILES else skipped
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
    except _UNREADABLE_IMAGE:
        return False


def open_image(
    path: str, deep_scale: DeepScale = "per_image", first_page: bool = True
) -> Image.Image:
    """Upright, 8-bit RGB, with anything transparent on white. The defaults suit a viewer."""
    with _opened(path) as file:
        if not first_page and _is_stack(file):
            raise InputError(
                f"the image {path} is a stack of pages. Save the page that matters, or a "
                "projection of them all, as a file of its own"
            )
        if file.mode[0] in "IF" or (_has_deep_colours(file) and not isinstance(deep_scale, str)):
            image = _in_8_bits(_deep_pixels(file, path), deep_scale, path)
        else:
            image = ImageOps.exif_transpose(file)
        if image.has_transparency_data:
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")


def fit_deep_scale(paths: Iterable[str]) -> tuple[float, float] | None:
    """The darkest and the lightest value among the images of 16 bits or of floats, if any.

    A file does not say how much of its scale it uses: 12-bit scanners save 16-bit files.
    """
    ends: list[float] = []
    others = [path for path in paths if not path.lower().endswith((".jpg", ".jpeg"))]
    for path in progress_bar(others, "measuring images"):
        with _opened(path) as file:
            if file.mode[0] in "IF" or _has_deep_colours(file):
                ends += _ends(_deep_pixels(file, path))
    return (min(ends), max(ends)) if ends else None


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    try:
        with Image.open(path) as file:
            yield file
    except InputError:
        raise
    except _UNREADABLE_IMAGE as error:
        raise InputError(
            f"cannot read the image {path}: {error}. Replace the file, or remove its row"
        ) from error


def _is_stack(file: Any) -> bool:
    """A second page of another size is a preview of the first."""
    if file.format != "TIFF" or not file.is_animated:
        return False
    size = file.size
    file.seek(1)
    second = file.size
    file.seek(0)
    return second == size


def _has_deep_colours(file: Any) -> bool:
    return any(_DEEP_COLOURS.search(str(tile.args)) for tile in file.tile)


def _deep_pixels(file: Any, path: str) -> np.ndarray:
    """Upright: greys (height, width), or colours (height, width, channels)."""
    if file.mode[0] in "IF":
        return np.asarray(ImageOps.exif_transpose(file))
    # Pillow keeps the high byte of a colour. Told the other byte order, it keeps the low one.
    with _opened(path) as again:
        again.tile = [tile._replace(args=_other_byte_order(tile.args)) for tile in again.tile]
        high, low = (np.asarray(ImageOps.exif_transpose(half), np.uint16) for half in (file, again))
    return high * 256 + low


def _other_byte_order(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        return (_other_byte_order(arguments[0]), *arguments[1:])
    is_big = arguments[-1] == "B" or (arguments[-1] == "N" and sys.byteorder == "big")
    return arguments[:-1] + ("L" if is_big else "B")


def _ends(pixels: np.ndarray) -> tuple[float, float]:
    """The darkest and the lightest value, but for a few dead or hot pixels."""
    values = np.atleast_3d(pixels)[..., :3]
    finite = values[np.isfinite(values)].astype(np.float64)
    if not finite.size:
        return 0.0, 0.0
    low, high = np.percentile(finite, [0.1, 99.9], method="nearest").tolist()
    return (low, high) if low < high else (float(finite.min()), float(finite.max()))


def _in_8_bits(pixels: np.ndarray, scale: DeepScale, path: str) -> Image.Image:
    is_float, (darkest, lightest) = pixels.dtype.kind == "f", _ends(pixels)
    # The usual scales of its type, where the image spreads over half of one, or is one grey.
    filled = [
        white
        for white in ((1, 255) if is_float else (65535,))
        if 0 <= darkest <= lightest <= white and not 0 < lightest - darkest < white / 2
    ]
    if isinstance(scale, tuple):
        black, white = scale
        reach = max(map(abs, scale))
        is_fraction = is_float and 0 <= darkest < lightest <= 1 and reach > 255
        if is_fraction or 0 < _FURTHEST * reach < abs(np.median(np.nan_to_num(pixels))):
            raise _on_another_scale(path, darkest, lightest, f"from {black:g} to {white:g}")
    elif scale == "nominal" and is_float:
        return Image.fromarray(pixels)
    elif scale == "nominal" or (filled and not is_float):
        return Image.fromarray((pixels / 257).clip(0, 255).astype(np.uint8))
    elif filled or scale == "per_image":
        black, white = (0, filled[0]) if filled else (darkest, lightest)
    else:
        raise _on_another_scale(path, darkest, lightest, "of 8 bits")
    scaled = (pixels.astype(np.float64) - black) * (255 / (white - black or 1))
    if pixels.ndim == 3:
        scaled[..., 3:] = pixels[..., 3:] / 257  # opacity has a scale of its own
    return Image.fromarray(np.nan_to_num(scaled).clip(0, 255).round().astype(np.uint8))


def _on_another_scale(path: str, darkest: float, lightest: float, trained: str) -> InputError:
    return InputError(
        f"the image {path} has values from {darkest:g} to {lightest:g}, and the training images "
        f"have values {trained}. Save all images on one scale"
    )
