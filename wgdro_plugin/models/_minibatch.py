"""The one loop of the networks that train on minibatches."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import default_device, on_device, progress_bar, seeded
from wgdro_plugin.algorithms._base import Task
from wgdro_plugin.algorithms._losses import loss_module
from wgdro_plugin.models._base import Candidate, Weights
from wgdro_plugin.models._network import Network, as_arrays
from wgdro_plugin.models._sampling import Sampling
from wgdro_plugin.models._torch_model import LossTracker, TorchModel


@dataclass(frozen=True)
class Step:
    number: int
    rows: np.ndarray
    progress: float  # the share of training that is done
    lr: float
    margins: Tensor | None = None


@dataclass(frozen=True)
class RoundPlan:
    """It depends on the seed and the round alone, so a resumed run draws what it would have."""

    passes: list[list[Step]]
    seed: int  # of torch, for dropout and the algorithm's own draws
    position: dict[str, Any]


class MinibatchModel(TorchModel):
    """A subclass says what is built, which rows each step takes, and how they become inputs."""

    on_features = False

    def prepare(self, memberships: np.ndarray) -> None:
        self.n_rounds = self.options.epochs
        self._build(memberships)

    def train_round(self, index: int) -> list[Candidate]:
        plan = self._plan(index)
        with seeded(plan.seed):
            for number, steps in enumerate(plan.passes):
                self._start_pass(number)
                shown = progress_bar(steps, f"epoch {plan.position['epoch']}")
                losses = [
                    self._step(*pair) for pair in zip(shown, self._inputs(steps), strict=True)
                ]
        outputs, chosen = self._evaluate()
        loss = float(torch.stack(losses).mean()) if np.isfinite(outputs).all() else np.nan
        predictions, (seen,) = self.target.predictions(outputs), self.tracker.take()
        return [Candidate(plan.position | chosen, loss, predictions, self._weights, seen)]

    def state_dict(self) -> dict[str, Any]:
        return {"modules": self.modules.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.modules.load_state_dict(state["modules"])
        self.optimizer.load_state_dict(state["optimizer"])

    def _build(self, memberships: np.ndarray, network: Network | None = None) -> None:
        self.device = default_device()
        self.sampling = Sampling.of(memberships, balanced=self.options.sampler == "group_balanced")
        with seeded(self.options.seed):
            self.network = network or self._new_network()
            width, sizes = self.network.classifier.in_features, self.sampling.group_sizes
            task = Task(self.target, sizes, width, self._new_network, train=self.train)
            self.algorithm = loss_module(self.method, self.method_config, task)
        self.modules = nn.ModuleList([self.network, self.algorithm]).to(self.device)
        self.optimizer = self._new_optimizer()
        self.tracker = LossTracker(self.algorithm, len(self.train))
        self.y = torch.tensor(self.train.observed.targets, device=self.device)
        self.memberships = self.sampling.memberships.to(self.device)

    def _epoch(self, index: int, rng: np.random.Generator) -> list[Step]:
        batches = self.sampling.epoch(self.options.batch_size, rng)
        done = [(index + i / len(batches)) / self.n_rounds for i in range(len(batches))]
        return [Step(i, rows, done[i], self._rate(done[i])) for i, rows in enumerate(batches)]

    def _step(self, step: Step, x: Tensor) -> Tensor:
        rows, network = on_device(step.rows), self.network
        batch = x, self.y[rows], self.memberships[rows], step.progress, rows
        margins = () if step.margins is None else (on_device(step.margins),)
        with torch.autocast(self.device.type, torch.bfloat16, self.options.mixed_precision):
            loss = self.tracker.loss(network.featurizer, network.classifier, *batch, *margins)
        for group in self.optimizer.param_groups:
            group["lr"] = step.lr * group.get("scale", 1)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def _rate(self, progress: float) -> float:
        return self.options.lr

    def _start_pass(self, number: int) -> None:
        self.modules.train()

    def _weights(self) -> Weights:
        return as_arrays(self.network.state_dict())

    def _new_network(self) -> Network:
        raise NotImplementedError

    def _new_optimizer(self) -> torch.optim.Optimizer:
        raise NotImplementedError

    def _plan(self, index: int) -> RoundPlan:
        raise NotImplementedError

    def _inputs(self, steps: list[Step]) -> Iterable[Tensor]:
        raise NotImplementedError

    def _evaluate(self) -> tuple[np.ndarray, dict[str, Any]]:
        """The outputs for the validation rows, and whatever was chosen on those rows."""
        raise NotImplementedError
