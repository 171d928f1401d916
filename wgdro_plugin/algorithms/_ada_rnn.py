"""AdaRNN (Du et al. 2021): match a GRU's states between the most unlike periods of a series."""

from collections.abc import Callable
from itertools import combinations
from typing import Any

import torch
from torch import Tensor, nn

from wgdro_plugin._alignment import bottleneck, covariance_distance
from wgdro_plugin._registry import register
from wgdro_plugin._settings import Config, Setting
from wgdro_plugin.algorithms._base import Batch, Layers, Task
from wgdro_plugin.algorithms._generalizer import (
    Generalizer,
    domains_of,
    rows_by_domain,
    weight_setting,
)


@register
class AdaRNN(Generalizer):
    """Gates first learn how much each layer and step counts. Then those that drift count more."""

    weight = weight_setting("adarnn_weight", 0.5, "of the distance between periods' states")
    gated_share = Setting(
        "adarnn_gated_share", float, 0.2, "of the run, which trains the gates", within="[0, 1]"
    )
    settings = (weight, gated_share)
    networks, needs_classes = ("gru",), False
    not_in_hosts = "it needs a series in time order and the states of a GRU, and the host has none"
    importance: Tensor  # (layers, steps), as are the distances summed over an epoch
    distances: Tensor
    earlier_distances: Tensor

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__(config, task)
        n_layers, n_steps, width = next(task.new_network().children()).trunk.shape  # type: ignore[misc, union-attr]
        self.gates = nn.ModuleList(
            bottleneck(2 * n_steps * width, n_steps) for _ in range(n_layers)
        )
        self.register_buffer("importance", torch.full((n_layers, n_steps), 1 / n_steps))
        for name in ("distances", "earlier_distances"):
            self.register_buffer(name, torch.zeros(n_layers, n_steps))

    @classmethod
    def estimator(cls, config: Config) -> str:
        return "periods"

    def start_pass(self, index: int, network: nn.Module, batches: Callable[[], Any]) -> None:
        if self.earlier_distances.any():
            rise = self.distances - self.earlier_distances
            boosted = self.importance * (1 + (rise > 0) * rise.sigmoid())
            self.importance = boosted / boosted.sum(1, keepdim=True)
        self.earlier_distances, self.distances = self.distances, torch.zeros_like(self.distances)

    def step(self, featurizer: Any, classifier: Layers, x: Tensor, y: Tensor, *rest: Any) -> Any:
        def from_states(states: Tensor) -> Tensor:
            return featurizer.bottleneck(states[-1, -1])

        return super().step(from_states, classifier, featurizer.trunk.states(x), y, *rest)

    def loss(self, batch: Batch) -> Tensor:
        """`batch.x` holds the states: (layers, steps, rows, width)."""
        terms = []
        for one, other in combinations(rows_by_domain(domains_of(batch)), 2):
            states = batch.x[:, :, one], batch.x[:, :, other]
            distance, importance = covariance_distance(states), self.importance
            if batch.progress < self.gated_share:
                importance = self.gated(*states)
                self.importance = importance.detach()
            else:
                self.distances += distance.detach()
            errors = batch.losses[one].mean() + batch.losses[other].mean()
            terms.append(errors + self.weight * (importance * distance).sum())
        return torch.stack(terms).sum() if terms else batch.losses.mean()

    def gated(self, one: Tensor, other: Tensor) -> Tensor:
        n_rows = min(one.shape[2], other.shape[2])
        both = torch.cat([one[:, :, :n_rows], other[:, :, :n_rows]], 3).transpose(1, 2).flatten(2)
        opened = [gate(x).sigmoid().mean(0) for gate, x in zip(self.gates, both, strict=True)]
        return torch.stack(opened).softmax(1)
