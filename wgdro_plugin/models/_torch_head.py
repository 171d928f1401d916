"""The linear head for any algorithm and target, by automatic gradients."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.sgd import sgd

from wgdro_plugin._runtime import default_device
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._base import Task
from wgdro_plugin.algorithms._losses import loss_module
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.models._base import Candidate
from wgdro_plugin.models._linear_head import MOMENTUM, LinearHead
from wgdro_plugin.models._sampling import Sampling
from wgdro_plugin.models._torch_model import LossTracker, TorchModel

_MAX_LOGITS_STACKED = 100_000_000
_MAX_CURVATURE = 4.0  # Nesterov's descent at rate 0.1 is stable to 13; 2·(4 + 1) with the bias
_POWER_STEPS = 12


class _Linear(nn.Module):
    def __init__(self, n_features: int, n_classes: int, stack: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(*stack, n_classes, n_features))
        self.bias = nn.Parameter(torch.zeros(*stack, n_classes))

    def forward(self, z: Tensor) -> Tensor:
        # Rows go last in memory: a softmax over few classes is several times faster that way.
        products = (self.weight.flatten(0, -2) @ z.T).unflatten(0, self.bias.shape)
        return (products + self.bias[..., None]).transpose(-1, -2)


class _Heads(nn.Module):
    """One algorithm and its heads, one for each of `decays`."""

    decay: Tensor

    def __init__(
        self, algorithm: type[Method], config: Config, decays: list[float], task: Task
    ) -> None:
        super().__init__()
        stack = (len(decays),) if algorithm.stackable else ()
        self.decays = decays
        self.register_buffer("decay", torch.tensor(decays).reshape(*stack, 1, 1))
        self.classifier = _Linear(task.n_features, task.n_classes, stack)
        self.algorithm = loss_module(algorithm, config, replace(task, stack=stack))

    def precondition(self, variances: Tensor) -> None:
        for weight in self.parameters():
            if weight.grad is not None and weight.dim() == self.decay.dim():
                weight.grad.addcmul_(self.decay, weight.detach()).div_(variances + self.decay)


class TorchHead(LinearHead, TorchModel):
    def prepare(self, memberships: np.ndarray) -> None:
        super().prepare(memberships)
        device, train, n_outputs = default_device(), self.train, self.target.n_outputs
        sampling = Sampling.of(memberships, balanced=False)
        self.z, self.val_z, self.memberships = (
            torch.as_tensor(array, dtype=torch.float32, device=device)
            for array in (train.z, self.val.z, sampling.memberships)
        )
        self.y = torch.tensor(train.observed.targets, device=device)
        self.rows = torch.arange(len(train), device=device)
        self.variances = self.flatness**0.5 * self.z.square().mean(0) + 1e-6
        if n_outputs == 1:
            self.variances = _safe_variances(self.z, self.memberships)
        fits = len(self.decays) * n_outputs * len(train) <= _MAX_LOGITS_STACKED
        blocks = [self.decays] if self.method.stackable and fits else [[d] for d in self.decays]
        width = self.z.shape[1]
        task = Task(self.target, sampling.group_sizes, width, partial(_Linear, width, n_outputs))
        self.blocks = [_Heads(self.method, self.method_config, block, task) for block in blocks]
        self.modules = nn.ModuleList(self.blocks).to(device)
        self.trackers = [LossTracker(heads.algorithm, len(train)) for heads in self.blocks]
        self.velocities = [torch.zeros_like(weight) for weight in self.modules.parameters()]

    def train_round(self, index: int) -> list[Candidate]:
        blocks = list(zip(self.blocks, self.trackers, strict=True))
        for step in range(*self.eval_steps[index : index + 2]):
            self.modules.zero_grad()
            losses = [self._backward(*block, step / self.steps) for block in blocks]
            self._descend()
        return [
            candidate
            for block, loss in zip(blocks, losses, strict=True)
            for candidate in self._candidates(index, *block, loss)
        ]

    def _arrays(self) -> dict[str, Any]:
        return self.modules.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.modules.load_state_dict(state["modules"])
        for i, own in state["optimizer"]["state"].items():
            self.velocities[i].copy_(own["momentum_buffer"])

    def _backward(self, heads: _Heads, tracker: LossTracker, progress: float) -> Tensor:
        batch = self.z, self.y, self.memberships
        loss = tracker.loss(lambda z: z, heads.classifier, *batch, progress, self.rows)
        loss.sum().backward()
        heads.precondition(self.variances)
        return loss.detach().reshape(-1)

    @torch.no_grad()
    def _descend(self) -> None:
        """By the function, because the class `SGD` takes two seconds to import torch's compiler."""
        rule: Any = {"lr": self.options.lr, "momentum": MOMENTUM, "nesterov": True}
        rule |= {"weight_decay": 0, "dampening": 0, "maximize": False}
        for weight, velocity in zip(self.modules.parameters(), self.velocities, strict=True):
            if weight.grad is not None:
                sgd([weight], [weight.grad], [velocity], **rule)

    @torch.no_grad()
    def _candidates(
        self, index: int, heads: _Heads, tracker: LossTracker, loss: Tensor
    ) -> list[Candidate]:
        linear, shape = heads.classifier, (len(heads.decays), -1, self.target.n_outputs)
        outputs, seen = linear(self.val_z).numpy(force=True).reshape(shape), tracker.take()
        weight = linear.weight.numpy(force=True).reshape(shape[0], -1, self.z.shape[1])
        bias = linear.bias.numpy(force=True).reshape(shape[:2])
        return [
            self._candidate(index, decay, (weight[i], bias[i]), float(loss[i]), outputs[i], seen[i])
            for i, decay in enumerate(heads.decays)
        ]


def _safe_variances(z: Tensor, memberships: Tensor) -> Tensor:
    """For the squared error, whose descent diverges where that of a log loss only swings.

    Dividing the gradient by them keeps it stable even if all weight moves to one group.
    """
    shares = memberships / memberships.sum(0)
    variances = shares.mean(1) @ z.square() + 1e-6
    scaled = z / variances.sqrt()
    start = torch.Generator().manual_seed(0)
    directions = torch.randn(z.shape[1], shares.shape[1], generator=start).to(z.device)
    for _ in range(_POWER_STEPS):  # toward each group's direction of highest curvature
        directions = nn.functional.normalize(directions, dim=0)
        directions = scaled.T @ (shares * (scaled @ directions))
    return variances * (directions.norm(dim=0).max() / _MAX_CURVATURE).clamp(min=1)
