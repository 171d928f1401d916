"""What a group estimator is."""

from typing import TYPE_CHECKING, ClassVar

import numpy as np

from wgdro_plugin._registry import Part
from wgdro_plugin._settings import Config, resolve
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._supplied import checked_memberships

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split
    from wgdro_plugin.groups.label_model._denoised import Denoised

Fitted = tuple[GroupEstimate, "Denoised | None"]


class GroupEstimator(Part):
    """Turns observed labels into memberships. `--group_estimator NAME` chooses it."""

    _home = __package__
    reads_labels: ClassVar[bool] = True
    learns_from_val: ClassVar[bool] = False  # whether validation labels alone will do
    reads_features: ClassVar[bool] = True
    selection: ClassVar[str] = "observed"  # the rule that suits its memberships
    always_offered: ClassVar[bool] = True  # else only by the algorithms that name it

    def __init__(self, config: Config) -> None:
        self.config = resolve(self.settings, config, config, drop_unused=True)

    def memberships(self, train: "Split") -> np.ndarray:
        """(rows, groups): each row is a distribution, or all zeros for a row in no group."""
        raise NotImplementedError(f"{self.name} needs a method memberships(self, train)")

    def _fit(self, train: "Split", val: "Split | None") -> Fitted:
        """Overridden by those that also report on the noise, or can denoise other rows."""
        source = f"the memberships of {self.name}"
        found = checked_memberships(self.memberships(train), len(train), source, allow_empty=True)
        return GroupEstimate(memberships=found), None
