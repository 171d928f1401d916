"""How images or texts become features, in plain values.

A run and a features file store this, it keys the feature cache, and `predict` repeats it.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

from wgdro_plugin._errors import InputError

Crop = Literal["whole", "center", "squash", "border"]  # the last three are timm's crop modes
DeepScale = tuple[float, float] | Literal["per_image", "nominal"] | None
"""What is black and what is white, in an image of 16 bits or of floats.

The two values; or each image's own; or the ends of its type. None where no such image was seen.
"""


@dataclass(frozen=True)
class ImagePreprocessing:
    """The backbone states the rest: its resampling, and the mean and deviation of its pixels."""

    backbone: str
    image_size: int | None = None  # None is the backbone's own
    crop: Crop = "whole"
    crop_share: float | None = None  # of each side. None is the backbone's own
    pixel_scale: Literal["backbone", "image"] = "backbone"  # whose mean and deviation
    deep_scale: DeepScale = None
    first_page: bool = False  # of a TIFF stack, which is otherwise refused
    input: Literal["image"] = "image"


@dataclass(frozen=True)
class TextPreprocessing:
    backbone: str
    max_tokens: int = 512  # that the encoder reads at once
    long_texts: Literal["pieces", "truncate"] = "pieces"
    lower_case: bool = False
    prompt: str = ""
    pooling: tuple[str, ...] = ("mean",)  # their results stand side by side
    layers: tuple[str, ...] = ()  # after the pooling: "normalize", or a dense layer's folder
    dimensions: int | None = None  # the first features that are kept. None is all
    input: Literal["text"] = "text"


Preprocessing = ImagePreprocessing | TextPreprocessing


def stored_preprocessing(stored: Mapping[str, Any]) -> Preprocessing:
    """From the `preprocessing` of a run or a features file, where JSON turned tuples to lists."""
    kind = TextPreprocessing if stored["input"] == "text" else ImagePreprocessing
    values = {field.name: stored[field.name] for field in fields(kind)}
    return kind(**{k: tuple(v) if isinstance(v, list) else v for k, v in values.items()})  # type: ignore[arg-type]


def check_alike(path: str, made: Preprocessing, wanted: Preprocessing) -> None:
    """Refuse a features file that was `made` in another way than a run's own features."""
    ours, theirs = asdict(made), asdict(wanted)
    scales = ours.get("deep_scale"), theirs.get("deep_scale")
    # Only a pair of values shows that there were any deep images.
    has_deep_images = scales[0] is not None and any(isinstance(s, tuple) for s in scales)
    ignored = {"first_page"} if has_deep_images else {"first_page", "deep_scale"}
    for name in ("input", *ours):
        if name not in ignored and ours[name] != theirs[name]:
            raise InputError(
                f"{path} was embedded with {name} {ours[name]!r}, and the run's features with "
                f"{theirs[name]!r}. Give the {wanted.input}s themselves as --data, and the run "
                "embeds them in its own way"
            )
