"""Alignment regularisation (Wang, Huang, Wu and Xing 2022)."""

from functools import partial

from torch import Tensor

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._augmentation import (
    AugmentedPairs,
    Transform,
    low_passed,
    rotated,
    with_contrast,
)
from wgdro_plugin.algorithms._base import Batch
from wgdro_plugin.algorithms._generalizer import weight_setting

# The strongest of each kind is last.
_TRANSFORMS: dict[str, list[Transform]] = {
    "rotation": [partial(rotated, degrees=degrees) for degrees in (-15, -30, -45, -60)],
    "contrast": [partial(with_contrast, factor=factor) for factor in (0.75, 1.5, 2, 0.5)],
    "texture": [partial(low_passed, radius=radius) for radius in (0.75, 0.5, 0.25)],
}


@register
class AlignReg(AugmentedPairs):
    """Pulls together the logits of an input and of its augmented copy."""

    weight = weight_setting("alignreg_weight", 0.01, "of the squared distance between the logits")
    kind = Setting(
        "alignreg_transform", str, "rotation", "what must not matter", choices=tuple(_TRANSFORMS)
    )
    twin = Setting(
        "alignreg_twin",
        str,
        "worst",
        "the transform that hurts each batch most, or always the strongest",
        choices=("worst", "strongest"),
    )
    settings = (weight, kind, twin)

    @classmethod
    def check_inputs(cls, n_axes: int | None, config: Config) -> None:
        super().check_inputs(n_axes, config)
        if n_axes == 3 and cls.kind.of(config) == "rotation":
            raise InputError(
                "a series cannot be rotated. Give --alignreg_transform contrast or texture"
            )

    def transforms(self) -> list[Transform]:
        return _TRANSFORMS[self.kind][-1 if self.twin == "strongest" else 0 :]

    def augmented_loss(self, batch: Batch, augmented_features: Tensor) -> Tensor:
        logits = batch.classifier(augmented_features)
        losses = (batch.losses + self.task.target.losses(logits, batch.y)) / 2
        return (losses + self.weight * (batch.logits - logits).square().sum(1)).mean()
