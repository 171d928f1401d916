"""Group DRO (Sagawa et al. 2020), which takes the observed groups as true."""

from typing import ClassVar

from torch import Tensor

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Algorithm, Batch, Task
from wgdro_plugin.groups._options import DRO_SETTINGS, GROUP_ADJUSTMENT, HARD_MAX, STEP_SIZE
from wgdro_plugin.objective import SoftGroupDROLoss


@register
class GroupDRO(Algorithm):
    step_size, hard_max, adjustment = STEP_SIZE, HARD_MAX, GROUP_ADJUSTMENT
    settings: ClassVar[tuple[Setting, ...]] = DRO_SETTINGS
    stackable = True

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.objective = SoftGroupDROLoss(
            task.n_groups, self.step_size or 0.0, hard_max=self.hard_max
        )._stacked(task.stack)

    @classmethod
    def estimator(cls, config: Config) -> str:
        return "given"

    def loss(self, batch: Batch) -> Tensor:
        offsets = self.adjustment * self.group_sizes.rsqrt() if self.adjustment else 0
        return self.objective._adjusted(batch.losses, batch.memberships, offsets)
