"""Any algorithm as a torch module, for the loops that descend by automatic gradients."""

from torch import Tensor

from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms._base import Algorithm, Batch, Task
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.algorithms._weighted_sums import DROOptions, WeightedSum
from wgdro_plugin.objective import SoftGroupDROLoss, _group_losses


def loss_module(method: type[Method], config: Config, task: Task) -> Algorithm:
    if issubclass(method, WeightedSum):
        return WeightedLoss(method, config, task)
    assert issubclass(method, Algorithm)
    return method(config, task)


class WeightedLoss(Algorithm):
    def __init__(self, method: type[WeightedSum], config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.weighs, self.options = method.weighs, typed(DROOptions, config)
        if self.weighs == "worst_groups":
            self.objective = SoftGroupDROLoss(
                task.n_groups, self.options.step_size, hard_max=self.options.hard_max
            )._stacked(task.stack)

    def loss(self, batch: Batch) -> Tensor:
        if self.weighs == "rows":
            return batch.losses.mean(-1)
        if self.weighs == "groups":
            group_losses, present = _group_losses(batch.losses, batch.memberships)
            return group_losses.sum(-1) / present.sum().clamp(min=1)
        adjustment = self.options.group_adjustment
        offsets = adjustment * self.group_sizes.rsqrt() if adjustment else 0
        return self.objective._adjusted(batch.losses, batch.memberships, offsets)
