"""Fine-tuning as in the thesis: the whole backbone and a new head, by minibatch SGD."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._registry import register
from wgdro_plugin._runtime import default_device, on_device, progress_bar, seeded
from wgdro_plugin._settings import SEED
from wgdro_plugin.algorithms._base import Algorithm, Task
from wgdro_plugin.data._split import Examples
from wgdro_plugin.models import _options
from wgdro_plugin.models._base import Candidate, TorchModel, Weights
from wgdro_plugin.models._batches import BatchLoader, BatchRequest
from wgdro_plugin.models._network import Network, outputs
from wgdro_plugin.models._sampling import Sampling


@register
class FineTune(TorchModel):
    on_features = False
    seed, lr, weight_decay = SEED, _options.LR, _options.WEIGHT_DECAY
    epochs, batch_size = _options.EPOCHS, _options.BATCH_SIZE
    sampler, mixed_precision = _options.SAMPLER, _options.MIXED_PRECISION

    def prepare(self, algorithm: type[Algorithm], memberships: np.ndarray) -> None:
        self.n_rounds = self.epochs
        self._build(algorithm, memberships)

    def train_round(self, index: int) -> list[Candidate]:
        # Each epoch has its own random stream, so a resumed run draws what it would have drawn.
        rng = np.random.default_rng([self.seed, index])
        draws = self.sampling.epoch(self.batch_size, rng)
        batches = BatchLoader(self.train).batches(BatchRequest(rows, {}) for rows in draws)
        self.modules.train()
        with seeded(int(rng.integers(2**31))):
            steps = progress_bar(range(len(draws)), f"epoch {index + 1}")
            losses = [
                self._step(x, draws[i], (index + i / len(draws)) / self.n_rounds)
                for i, x in zip(steps, batches, strict=True)
            ]
        found = outputs(self.network, BatchLoader(self.val).in_order())
        return [self._candidate({"epoch": index + 1}, losses, found)]

    @staticmethod
    def read(examples: Examples) -> None:
        examples.pixels(np.arange(1))

    def _build(
        self, algorithm: type[Algorithm], memberships: np.ndarray, network: Network | None = None
    ) -> None:
        self.device = default_device()
        self.sampling = Sampling.of(memberships, balanced=self.sampler == "group_balanced")
        with seeded(self.seed):
            self.network = network or self._new_network()
            n_features = self.network.classifier.in_features
            sizes = self.sampling.group_sizes
            task = Task(self.target, sizes, n_features, self._new_network, train=self.train)
            self.algorithm = algorithm(self.config, task)
        self.modules = nn.ModuleList([self.network, self.algorithm]).to(self.device)
        self.optimizer = self._new_optimizer()

    def _new_network(self) -> Network:
        assert self.train.backbone is not None
        return Network(self.train.backbone.network_for(self.train.inputs), self.target.n_outputs)

    def _new_optimizer(self) -> torch.optim.Optimizer:
        decay = self.weight_decay or 0
        return torch.optim.SGD(self.modules.parameters(), self.lr, 0.9, weight_decay=decay)

    def _step(
        self, x: Tensor, rows: np.ndarray, progress: float, margins: Tensor | None = None
    ) -> Tensor:
        y = on_device(self.train.observed.targets[rows])
        memberships = on_device(self.sampling.memberships[torch.tensor(rows)])
        more = [on_device(part) for part in (rows, margins) if part is not None]
        parts = self.network.featurizer, self.network.classifier
        with torch.autocast(self.device.type, torch.bfloat16, self.mixed_precision):
            loss, _ = self.algorithm(*parts, x, y, memberships, progress, *more)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _candidate(
        self, position: dict[str, Any], losses: list[Tensor], val_outputs: np.ndarray
    ) -> Candidate:
        loss = float(torch.stack(losses).mean()) if np.isfinite(val_outputs).all() else np.nan
        return Candidate(position, loss, self.target.predictions(val_outputs), self._weights)

    def _weights(self) -> Weights:
        state = self.network.state_dict()
        return {name: value.to("cpu", copy=True) for name, value in state.items()}
