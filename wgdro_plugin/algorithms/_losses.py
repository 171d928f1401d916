"""Any algorithm as a torch module, for the loops that descend by automatic gradients."""

from torch import Tensor

from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._base import Algorithm, Batch, Task
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.algorithms._weighted_sums import WeightedSum
from wgdro_plugin.groups._options import GROUP_ADJUSTMENT, HARD_MAX, STEP_SIZE
from wgdro_plugin.objective import SoftGroupDROLoss, _group_losses


def loss_module(method: type[Method], config: Config, task: Task) -> Algorithm:
    if issubclass(method, WeightedSum):
        return WeightedLoss(method, config, task)
    assert issubclass(method, Algorithm)
    return method(config, task)


class WeightedLoss(Algorithm):
    step_size, hard_max, adjustment = STEP_SIZE, HARD_MAX, GROUP_ADJUSTMENT

    def __init__(self, method: type[WeightedSum], config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.weighs = method.weighs
        if self.weighs == "worst_groups":
            objective = SoftGroupDROLoss(task.n_groups, self.step_size or 0, hard_max=self.hard_max)
            self.objective = objective._stacked(task.stack)

    def loss(self, batch: Batch) -> Tensor:
        if self.weighs == "rows":
            return batch.losses.mean(-1)
        if self.weighs == "groups":
            group_losses, present = _group_losses(batch.losses, batch.memberships)
            return group_losses.sum(-1) / present.sum().clamp(min=1)
        offsets = self.adjustment * self.group_sizes.rsqrt() if self.adjustment else 0
        return self.objective._adjusted(batch.losses, batch.memberships, offsets)
