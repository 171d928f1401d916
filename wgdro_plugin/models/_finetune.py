"""Fine-tuning a whole image backbone by minibatch SGD."""

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._registry import register
from wgdro_plugin._runtime import default_device, progress_bar, seeded
from wgdro_plugin._settings import SEED
from wgdro_plugin.algorithms._base import Algorithm, Task
from wgdro_plugin.data._split import Examples
from wgdro_plugin.models import _options
from wgdro_plugin.models._base import Candidate, TorchModel, Weights
from wgdro_plugin.models._network import Network, outputs
from wgdro_plugin.models._sampling import Sampling


@register
class FineTune(TorchModel):
    on_features = False
    seed, lr, weight_decay = SEED, _options.LR, _options.WEIGHT_DECAY
    epochs, batch_size = _options.EPOCHS, _options.BATCH_SIZE
    sampler, mixed_precision = _options.SAMPLER, _options.MIXED_PRECISION

    def prepare(self, algorithm: type[Algorithm], memberships: np.ndarray) -> None:
        self.n_rounds, self.device = self.epochs, default_device()
        self.sampling = Sampling.of(memberships, balanced=self.sampler == "group_balanced")
        with seeded(self.seed):
            self.network = self._new_network()
            n_features = self.network.classifier.in_features
            sizes = self.sampling.group_sizes
            task = Task(self.target, sizes, n_features, self._new_network, train=self.train)
            self.algorithm = algorithm(self.config, task)
        self.modules = nn.ModuleList([self.network, self.algorithm]).to(self.device)
        self.optimizer = torch.optim.SGD(
            self.modules.parameters(), self.lr, 0.9, weight_decay=self.weight_decay or 0
        )

    def train_round(self, index: int) -> list[Candidate]:
        # Each epoch has its own random stream, so a resumed run draws what it would have drawn.
        rng = np.random.default_rng([self.seed, index])
        batches = self.sampling.epoch(self.batch_size, rng)
        self.modules.train()
        with seeded(int(rng.integers(2**31))):
            losses = [
                self._step(batches[i], (index + i / len(batches)) / self.n_rounds)
                for i in progress_bar(range(len(batches)), f"epoch {index + 1}")
            ]
        found = outputs(self.network, self.val.pixels, len(self.val))
        loss = float(torch.stack(losses).mean()) if np.isfinite(found).all() else np.nan
        predictions = self.target.predictions(found)
        return [Candidate({"epoch": index + 1}, loss, predictions, self._weights)]

    @staticmethod
    def read(examples: Examples) -> None:
        examples.pixels(np.arange(1))

    def _new_network(self) -> Network:
        assert self.train.backbone is not None
        return Network(self.train.backbone.network(), self.target.n_outputs)

    def _step(self, rows: np.ndarray, progress: float) -> Tensor:
        x, network = self.train.pixels(rows), self.network
        y = torch.tensor(self.train.observed.targets[rows], device=self.device)
        memberships = self.sampling.memberships[torch.tensor(rows)].to(self.device)
        positions = torch.tensor(rows)
        memberships = self.sampling.memberships[positions].to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, self.mixed_precision):
            loss, _ = self.algorithm(
                network.featurizer,
                network.classifier,
                x,
                y,
                memberships,
                progress,
                positions.to(self.device),
            )
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _weights(self) -> Weights:
        state = self.network.state_dict()
        return {name: value.to("cpu", copy=True) for name, value in state.items()}
