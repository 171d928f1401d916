"""The model of the labels, as an estimator."""

from typing import TYPE_CHECKING

from wgdro_plugin._registry import register
from wgdro_plugin._settings import typed
from wgdro_plugin.groups._options import NOISE_MODEL, NOISE_RATE
from wgdro_plugin.groups.estimators._base import Fitted, GroupEstimator

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split


@register
class EM(GroupEstimator):
    """It learns from the labels of `val` too."""

    settings = (NOISE_MODEL, NOISE_RATE)
    selection = "denoised"
    learns_from_val = True
    revision = 3

    def _fit(self, train: "Split", val: "Split | None") -> Fitted:
        from wgdro_plugin.groups.label_model._denoised import Denoised
        from wgdro_plugin.groups.label_model._fit import NoiseOptions

        found = Denoised.fit([train, val] if val else [train], typed(NoiseOptions, self.config))
        return found.estimate, found
