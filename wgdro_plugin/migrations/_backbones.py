"""Format 1 left unsaid whatever was usual in the preprocessing of images and texts."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path

from wgdro_plugin.migrations._steps import Content, step

_TEXT = {
    "max_tokens": 512,
    "long_texts": "truncate",
    "lower_case": False,
    "prompt": "",
    "pooling": ("mean",),
    "layers": (),
    "dimensions": None,
}
_SQUASHED_SHARE = 224 / 256


@step("checkpoint")
def state_the_preprocessing_of_a_run(checkpoint: Content, path: Path) -> None:
    state_the_preprocessing(checkpoint["about"], path)


@step("features")
def state_the_preprocessing(about: Content, path: Path) -> None:
    stored = about.get("preprocessing", {})
    if stored.get("input") == "text":
        stored |= _TEXT
    elif stored.get("input") == "image":
        # At first a user's deep images were read by their type, and nothing said so.
        stretches = stored.pop("stretches", "image_column" not in stored)
        stored |= {"deep_scale": "per_image" if stretches else "nominal", "first_page": True}
        stored.setdefault("pixel_scale", "backbone")
        stored.setdefault("crop", "center")
        stored["crop_share"] = _SQUASHED_SHARE if stored["crop"] == "squash" else None


def equivalent_cache_keys(key: Content) -> list[Content]:
    """The keys under which format 1 cached what today's `key` stands for."""
    if isinstance(key.get("deep_scale"), tuple):
        return []
    model = {"name": key["backbone"], "files": key["files"][0]}
    is_text = key["input"] == "text"
    usual = model | {name: key[name] for name in ("bfloat16", "frozen_stages") if name in key}
    usual["input"] = "text" if is_text else ["image", key.get("image_size")]
    if key.get("role") == "image_text":
        keys = [usual | {"role": "teacher"}] + [model | {"input": "zero-shot image"}] * (
            not is_text
        )
        return [] if key.get("squashes") else keys
    if is_text:
        names = ("lower_case", "prompt", "pooling", "layers", "dimensions")
        is_usual = key["max_tokens"] <= 512 and all(key[name] == _TEXT[name] for name in names)
        return [usual] if is_usual and not _is_in_half_precision(key["backbone"]) else []
    usual |= {"pixel_scale": "image"} if key["pixel_scale"] == "image" else {}
    crops: Content = {"center": (None, {}), "squash": (_SQUASHED_SHARE, {"crop": "squash"})}
    share, said = crops.get(key["crop"], (..., {}))
    return [usual | said] if key["crop_share"] == share else []


def equivalent_digests(
    key: Content, items: dict[str, str], is_in_one_piece: Callable[[str], bool]
) -> dict[str, str]:
    """Today's digests by their old ones, for the `items` that format 1 read in the same way."""
    if key["input"] == "text":
        return {digest: digest for digest, text in items.items() if is_in_one_piece(text)}
    if key["deep_scale"] == "nominal":
        return {digest: digest for digest in items}
    if key["deep_scale"] is None:
        return {digest: digest for digest, path in items.items() if not _was_rescaled(path)}
    return {_marked(path) if _was_rescaled(path) else d: d for d, path in items.items()}


def _is_in_half_precision(name: str) -> bool:
    """Such an encoder also ran in it."""
    from huggingface_hub import try_to_load_from_cache

    is_local = Path(name).is_dir()
    path = Path(name, "config.json") if is_local else try_to_load_from_cache(name, "config.json")
    if not isinstance(path, str | Path) or not Path(path).is_file():
        return False
    return bool(re.search(rb'dtype":\s*"b?float16"', Path(path).read_bytes()))


def _marked(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes() + b"rescaled").hexdigest()[:32]


def _was_rescaled(path: str) -> bool:
    """Whether "per_image" and "nominal" read this file differently."""
    import numpy as np
    from PIL import Image

    try:
        with Image.open(path) as image:
            if image.mode[0] != "I":
                return image.mode == "F"
            greys = np.asarray(image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False  # it is named when it is embedded
    low, high = np.percentile(greys.astype(np.float64), [0.1, 99.9], method="nearest")
    low, high = (low, high) if low < high else (float(greys.min()), float(greys.max()))
    return bool(low < 0 or high > 65535 or 0 < high - low < 65535 / 2)
