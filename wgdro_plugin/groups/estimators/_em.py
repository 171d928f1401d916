"""The two-stage EM."""

from typing import TYPE_CHECKING

from wgdro_plugin._registry import register
from wgdro_plugin._settings import SEED
from wgdro_plugin.groups._options import NOISE_MODEL, NOISE_RATE
from wgdro_plugin.groups.estimators._base import Fitted, GroupEstimator

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split


@register
class EM(GroupEstimator):
    """It consults `val` where the training labels are few, or cannot identify the noise."""

    seed, noise_model, noise_rate = SEED, NOISE_MODEL, NOISE_RATE
    settings = (noise_model, noise_rate)
    selection = "denoised"
    learns_from_val = True

    def _fit(self, train: "Split", val: "Split | None") -> Fitted:
        from wgdro_plugin.groups._attribute import fit_attribute

        return fit_attribute(
            train, val, seed=self.seed, noise_model=self.noise_model, noise_rate=self.noise_rate
        )
