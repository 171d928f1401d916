"""Domain-invariant feature exploration (Lu et al. 2022)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss, normalize

from wgdro_plugin._alignment import bottleneck
from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Batch, Task
from wgdro_plugin.algorithms._generalizer import (
    DOMAIN_SOURCE,
    Generalizer,
    domains_of,
    mean_covariance_distance,
    weight_setting,
)


@register
class DIFEX(Generalizer):
    """Half of the features follow a teacher of the Fourier phase; the others match domains."""

    distillation = weight_setting("difex_distillation", 0.1, "of the distance to the teacher")
    alignment = weight_setting("difex_alignment", 0.1, "of the distance between domains")
    exploration = weight_setting("difex_exploration", 0.1, "of the distance between the two halves")
    teacher_share = Setting(
        "difex_teacher_share", float, 0.3, "of the run, which trains the teacher", within="(0, 1)"
    )
    settings = (distillation, alignment, exploration, teacher_share, DOMAIN_SOURCE)
    min_domains, input_axes = 1, (3, 4)

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        self.half_width = task.n_features // 2
        featurizer = next(task.new_network().children())
        self.teacher = nn.Sequential(featurizer, bottleneck(task.n_features, self.half_width))
        self.teacher_head = nn.Linear(self.half_width, task.n_classes)

    def loss(self, batch: Batch) -> Tensor:
        phase = torch.fft.fftn(batch.x.float(), dim=tuple(range(2, batch.x.dim()))).angle()
        if batch.progress < self.teacher_share:
            return cross_entropy(self.teacher_head(self.teacher(phase)), batch.y)
        with torch.no_grad():
            taught = self.teacher.eval()(phase)
        inner, mutual = batch.features[:, : self.half_width], batch.features[:, -self.half_width :]
        domain = domains_of(batch)
        if self.task.n_groups == 1:  # the halves of the batch stand in
            domain = 2 * torch.arange(len(domain), device=domain.device) // len(domain)
        return (
            batch.losses.mean()
            + self.distillation * mse_loss(inner, taught)
            + self.alignment * mean_covariance_distance(mutual, domain)
            # At unit length: the plain distance could grow without end.
            - self.exploration * mse_loss(normalize(inner), normalize(mutual))
        )
