"""Fine-tuning a whole image backbone by minibatch SGD."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import default_device, progress_bar, seeded
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._base import Algorithm, Batch, Task
from wgdro_plugin.data._split import Split
from wgdro_plugin.models import _sampling
from wgdro_plugin.models._network import Network, outputs
from wgdro_plugin.training._loop import Candidate, Weights


class FineTuner:
    saves_every_round = True

    def __init__(
        self,
        algorithm: type[Algorithm],
        train: Split,
        memberships: np.ndarray,
        val: Split,
        config: Config,
    ) -> None:
        self.train, self.val, self.config = train, val, config
        self.n_rounds, self.device = config["epochs"], default_device()
        self.probabilities = None
        if config["sampler"] == "group_balanced":
            self.probabilities = _sampling.balanced_probabilities(memberships)
            memberships = _sampling.importance_corrected(memberships, self.probabilities)
        self.memberships = torch.tensor(memberships, dtype=torch.float32)
        backbone, n_classes = train.backbone, train.observed.space.n_classes
        assert backbone is not None

        def new_network() -> Network:
            return Network(backbone.network(), n_classes)

        with seeded(config["seed"]):
            self.network = new_network()
            n_features = self.network.classifier.in_features
            task = Task(n_classes, memberships.shape[1], n_features, new_network)
            self.algorithm = algorithm(config, task)
        self.modules = nn.ModuleList([self.network, self.algorithm]).to(self.device)
        self.optimizer = torch.optim.SGD(
            self.modules.parameters(), config["lr"], 0.9, weight_decay=config["weight_decay"]
        )

    def train_round(self, index: int) -> list[Candidate]:
        # Each epoch has its own random stream, so a resumed run draws what it would have drawn.
        rng = np.random.default_rng([self.config["seed"], index])
        batch_size = self.config["batch_size"]
        batches = _sampling.epoch_batches(len(self.train), self.probabilities, batch_size, rng)
        self.modules.train()
        with seeded(int(rng.integers(2**31))):
            losses = [
                self._step(batches[i], (index + i / len(batches)) / self.n_rounds)
                for i in progress_bar(range(len(batches)), f"epoch {index + 1}")
            ]
        logits = outputs(self.network, self.val.pixels, len(self.val))
        loss = float(torch.stack(losses).mean()) if np.isfinite(logits).all() else np.nan
        return [Candidate({"epoch": index + 1}, loss, logits.argmax(1), self._weights)]

    def state_dict(self) -> dict[str, Any]:
        return {"modules": self.modules.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.modules.load_state_dict(state["modules"])
        self.optimizer.load_state_dict(state["optimizer"])

    def _step(self, rows: np.ndarray, progress: float) -> Tensor:
        x = self.train.pixels(rows)
        y = torch.tensor(self.train.observed.y[rows], device=self.device)
        memberships = self.memberships[torch.tensor(rows)].to(self.device)
        classifier = self.network.classifier
        with torch.autocast(self.device.type, torch.bfloat16, self.config["mixed_precision"]):
            features = self.network.featurizer(x)
            logits = classifier(features)
            losses = nn.functional.cross_entropy(logits.float(), y, reduction="none")
            batch = Batch(x, y, features, logits, losses, memberships, classifier, progress)
            loss = self.algorithm.loss(batch)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _weights(self) -> Weights:
        state = self.network.state_dict()
        return {name: value.to("cpu", copy=True) for name, value in state.items()}
