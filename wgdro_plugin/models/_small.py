"""A small network, trained from nothing by Adam with a cosine schedule."""

import math
from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from wgdro_plugin._errors import InputError
from wgdro_plugin.algorithms._generalizer import Generalizer
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.models._minibatch import MinibatchModel, RoundPlan, Step
from wgdro_plugin.models._network import Network
from wgdro_plugin.models._options import ModelOptions
from wgdro_plugin.models._small_networks import SmallFeaturizer


class SmallNetwork(MinibatchModel):
    def prepare(self, memberships: np.ndarray) -> None:
        super().prepare(memberships)
        self.featurizer = cast(SmallFeaturizer, self.network.featurizer)
        self.featurizer.fit_scale(self.train.array)
        self.x = torch.cat(list(self.featurizer.standardized(self.train.array)))

    @staticmethod
    def check(algorithm: type[Method], train: Split, options: ModelOptions) -> None:
        n_axes = train.inputs.ndim if isinstance(train.inputs, np.ndarray) else 2
        network = options.network
        if (network == "gru" and n_axes != 3) or (network == "conv" and n_axes == 2):
            raise InputError(
                f"network {network} needs windows of a series: a features file whose x is (rows, "
                "channels, time), or a table with --time_column. Give those, or another network"
            )

    @staticmethod
    def read(examples: Examples) -> None:
        len(examples.array)

    def _new_network(self) -> Network:
        featurizer = SmallFeaturizer(self.options.network, self.train.array.shape[1:])
        network = Network(featurizer, self.target.n_outputs)
        network.classifier.reset_parameters()
        return network

    def _new_optimizer(self) -> torch.optim.Optimizer:
        lr, decay = self.options.lr, self.options.weight_decay or 0
        return torch.optim.Adam(self.modules.parameters(), lr, weight_decay=decay, fused=True)

    def _plan(self, index: int) -> RoundPlan:
        rng = np.random.default_rng([self.options.seed, index])
        seed, n_passes = int(rng.integers(2**31)), getattr(self.algorithm, "passes", 1)
        passes = [self._epoch(index, rng) for _ in range(n_passes)]
        return RoundPlan(passes, seed, {"epoch": index + 1})

    def _rate(self, progress: float) -> float:
        return self.options.lr * (1 + math.cos(math.pi * progress)) / 2

    def _start_pass(self, number: int) -> None:
        if isinstance(self.algorithm, Generalizer):
            self.algorithm.start_pass(number, self.network, lambda: self.x.split(256))
        super()._start_pass(number)

    def _inputs(self, steps: list[Step]) -> Iterable[Tensor]:
        return (self.x[torch.tensor(step.rows)] for step in steps)

    def _evaluate(self) -> tuple[np.ndarray, dict[str, Any]]:
        features = torch.tensor(self.featurizer.features(self.val.array), device=self.device)
        return self.network.classifier(features).numpy(force=True), {}
