"""DIVERSIFY (Lu et al. 2023): find the hidden domains of a series, then align them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from wgdro_plugin._alignment import BOTTLENECK_WIDTH, adversary, bottleneck, reversed_gradient
from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._base import Batch, Layers, Task
from wgdro_plugin.algorithms._generalizer import Generalizer, weight_setting
from wgdro_plugin.discovery._estimators import CLASS_REVERSAL, LATENT_DOMAINS
from wgdro_plugin.discovery._latent_domains import LatentDomains

_TRUNK, _DOMAINS, _CLASSES = range(3)  # what each pass of an epoch trains


@register
class DIVERSIFY(Generalizer):
    n_domains, class_reversal = LATENT_DOMAINS, CLASS_REVERSAL
    reversal = weight_setting("diversify_reversal", 0.1, "how hard the latent domain is hidden")
    settings = (n_domains, class_reversal, reversal)
    networks, passes = ("conv", "gru", "mlp"), 3
    not_in_hosts = "it trains a trunk and a bottleneck in turns, and the host's networks have none"

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        width = next(task.new_network().children()).bottleneck[0].in_features  # type: ignore[index, union-attr]
        n_rows, n_joint = round(task.group_sizes.sum()), self.n_domains * task.n_classes
        self.joint_head = nn.Sequential(bottleneck(width), nn.Linear(BOTTLENECK_WIDTH, n_joint))
        self.latent = LatentDomains(
            n_rows, width, task.n_classes, self.n_domains, self.class_reversal
        )
        self.adversary = adversary(task.n_features, self.n_domains)

    def start_pass(self, index: int, network: Any, batches: Callable[[], Any]) -> None:
        self.phase = index
        if index == _DOMAINS:  # the trunk now rests, so its output is computed once
            with torch.no_grad():
                trunk = network.featurizer.trunk.eval()
                self.fixed = torch.cat([trunk(x) for x in batches()])
        elif index == _CLASSES:
            self.latent.relabel(self.fixed)

    def step(self, featurizer: Any, classifier: Layers, x: Tensor, y: Tensor, *rest: Any) -> Any:
        rows = rest[-1]
        if self.phase == _TRUNK:
            joint = self.latent.labels[rows] * self.task.n_classes + y
            return cross_entropy(self.joint_head(featurizer.trunk(x)), joint), None
        if self.phase == _DOMAINS:
            return self.latent.loss(self.fixed[rows], y, rows), None
        return super().step(featurizer.bottleneck, classifier, self.fixed[rows], y, *rest)

    def loss(self, batch: Batch) -> Tensor:
        guess = self.adversary(reversed_gradient(batch.features, self.reversal))
        return batch.losses.mean() + cross_entropy(guess, self.latent.labels[batch.rows])
