"""Fine-tuning as in the thesis: the whole backbone and a new head, by minibatch SGD."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wgdro_plugin.data._split import Examples
from wgdro_plugin.models._batches import BatchLoader, BatchRequest
from wgdro_plugin.models._minibatch import MinibatchModel, RoundPlan, Step
from wgdro_plugin.models._network import Network, outputs


class FineTune(MinibatchModel):
    @staticmethod
    def read(examples: Examples) -> None:
        examples.pixels(np.arange(1))

    def _new_network(self) -> Network:
        assert self.train.backbone is not None
        return Network(self.train.backbone.network(), self.target.n_outputs)

    def _new_optimizer(self) -> torch.optim.Optimizer:
        lr, decay = self.options.lr, self.options.weight_decay or 0
        return torch.optim.SGD(self.modules.parameters(), lr, 0.9, weight_decay=decay)

    def _plan(self, index: int) -> RoundPlan:
        rng = np.random.default_rng([self.options.seed, index])
        return RoundPlan([self._epoch(index, rng)], int(rng.integers(2**31)), {"epoch": index + 1})

    def _inputs(self, steps: list[Step]) -> Iterable[Tensor]:
        return BatchLoader(self.train).batches(BatchRequest(step.rows, {}) for step in steps)

    def _evaluate(self) -> tuple[np.ndarray, dict[str, Any]]:
        return outputs(self.network, BatchLoader(self.val).in_order()), {}
