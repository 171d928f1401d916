"""A small network, trained from nothing by Adam with a cosine schedule."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import register
from wgdro_plugin._runtime import default_device, seeded
from wgdro_plugin._settings import SEED, Config
from wgdro_plugin.algorithms._base import Algorithm, Task
from wgdro_plugin.algorithms._generalizer import Generalizer
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.models import _options
from wgdro_plugin.models._base import Candidate, TorchModel, Weights
from wgdro_plugin.models._network import Network
from wgdro_plugin.models._sampling import Sampling
from wgdro_plugin.models._small_networks import SmallFeaturizer


def check_suited(algorithm: type[Algorithm], train: Split, config: Config) -> None:
    """Refuse a network or an algorithm that cannot take these rows."""
    if issubclass(algorithm, Generalizer):
        algorithm.check_data(train, config)
    n_axes = train.inputs.ndim if isinstance(train.inputs, np.ndarray) else 2
    network = config.get("network")
    if (network == "gru" and n_axes != 3) or (network == "conv" and n_axes == 2):
        raise InputError(
            f"network {network} needs windows of a series: a features file whose x is (rows, "
            "channels, time), or a table with --time_column. Give those, or another network"
        )


@register
class Small(TorchModel):
    on_features = False
    seed, lr, weight_decay = SEED, _options.LR, _options.WEIGHT_DECAY
    epochs, batch_size, sampler = _options.EPOCHS, _options.BATCH_SIZE, _options.SAMPLER

    def prepare(self, algorithm: type[Algorithm], memberships: np.ndarray) -> None:
        self.n_rounds, device = self.epochs, default_device()
        self.sampling = Sampling.of(memberships, balanced=self.sampler == "group_balanced")
        with seeded(self.seed):
            self.network = self._new_network()
            width, sizes = self.network.classifier.in_features, self.sampling.group_sizes
            task = Task(self.target, sizes, width, self._new_network, train=self.train)
            self.algorithm = algorithm(self.config, task)
        self.modules = nn.ModuleList([self.network, self.algorithm]).to(device)
        assert isinstance(self.network.featurizer, SmallFeaturizer)
        self.featurizer = self.network.featurizer
        self.featurizer.fit_scale(self.train.array)
        self.x = torch.cat(list(self.featurizer.standardized(self.train.array)))
        self.y = torch.tensor(self.train.observed.targets, device=device)
        self.memberships = self.sampling.memberships.to(device)
        self.optimizer = torch.optim.Adam(
            self.modules.parameters(), self.lr, weight_decay=self.weight_decay or 0, fused=True
        )

    def train_round(self, index: int) -> list[Candidate]:
        # Each epoch has its own random stream, so a resumed run draws what it would have drawn.
        rng = np.random.default_rng([self.seed, index])
        with seeded(int(rng.integers(2**31))):
            for number in range(getattr(self.algorithm, "passes", 1)):
                if isinstance(self.algorithm, Generalizer):
                    self.algorithm.start_pass(number, self.network, self._blocks)
                self.modules.train()
                batches = self.sampling.epoch(self.batch_size, rng)
                losses = [
                    self._step(rows, (index + i / len(batches)) / self.n_rounds)
                    for i, rows in enumerate(batches)
                ]
        features = torch.tensor(self.featurizer.features(self.val.array), device=self.x.device)
        found = self.network.classifier(features).numpy(force=True)
        loss = float(torch.stack(losses).mean()) if np.isfinite(found).all() else np.nan
        predictions = self.target.predictions(found)
        return [Candidate({"epoch": index + 1}, loss, predictions, self._weights)]

    @staticmethod
    def read(examples: Examples) -> None:
        len(examples.array)

    def _new_network(self) -> Network:
        featurizer = SmallFeaturizer(self.config["network"], self.train.array.shape[1:])
        network = Network(featurizer, self.target.n_outputs)
        network.classifier.reset_parameters()
        return network

    def _blocks(self) -> Iterator[Tensor]:
        return iter(self.x.split(256))

    def _step(self, positions: np.ndarray, progress: float) -> Tensor:
        rows = torch.tensor(positions, device=self.x.device)
        batch = self.x[rows], self.y[rows], self.memberships[rows]
        loss, _ = self.algorithm(self.featurizer, self.network.classifier, *batch, progress, rows)
        self.optimizer.param_groups[0]["lr"] = self.lr * (1 + math.cos(math.pi * progress)) / 2
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _weights(self) -> Weights:
        state = self.network.state_dict()
        return {name: value.to("cpu", copy=True) for name, value in state.items()}
