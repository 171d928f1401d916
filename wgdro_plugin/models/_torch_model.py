"""What the models that train in torch share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import deterministic, seeded
from wgdro_plugin.algorithms._base import Algorithm
from wgdro_plugin.models._base import Model, RowLosses
from wgdro_plugin.objective import SoftGroupDROLoss


class TorchModel(Model):
    modules: nn.Module

    @staticmethod
    @contextmanager
    def context(seed: int) -> Iterator[None]:
        with seeded(seed), deterministic(), torch.enable_grad():
            yield


class LossTracker:
    """Calls an algorithm, and keeps each training row's summed loss and how often it was drawn."""

    def __init__(self, algorithm: Algorithm, n_rows: int) -> None:
        self.algorithm, n_models = algorithm, int(np.prod(algorithm.task.stack))
        device = algorithm.group_sizes.device
        self._sums = torch.zeros(n_models, n_rows, device=device)
        self._draws = torch.zeros(n_rows, device=device)

    def loss(self, *arguments: Any) -> Tensor:
        """The objective, from the arguments of `Algorithm.forward`."""
        (loss, batch), sums = self.algorithm(*arguments), self._sums
        if batch is not None and batch.rows is not None:  # a pass may predict no class
            sums.index_add_(1, batch.rows, batch.losses.detach().to(sums).reshape(len(sums), -1))
            self._draws.index_add_(0, batch.rows, sums.new_ones(len(batch.rows)))
        return loss

    def take(self) -> list[RowLosses]:
        """Since the last call, for each model of the algorithm's stack."""
        sums, draws = self._sums.double().cpu().numpy(), self._draws.double().cpu().numpy()
        self._sums.zero_()
        self._draws.zero_()
        weights: Any = [None] * len(sums)
        for objective in self.algorithm.modules():
            if isinstance(objective, SoftGroupDROLoss) and not objective.hard_max:
                weights = objective.group_weights.reshape(len(sums), -1).cpu().numpy()
        return [RowLosses(own, draws, w) for own, w in zip(sums, weights, strict=True)]
