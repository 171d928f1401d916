"""Groups without any label."""

from typing import TYPE_CHECKING

from wgdro_plugin._registry import register
from wgdro_plugin._settings import SEED
from wgdro_plugin.groups.estimators._base import Fitted, GroupEstimator

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split


@register
class XRM(GroupEstimator):
    seed = SEED
    reads_labels = False
    selection = "inferred"

    def _fit(self, train: "Split", val: "Split | None") -> Fitted:
        from wgdro_plugin.groups._xrm import fit_xrm

        return fit_xrm(train, self.seed), None
