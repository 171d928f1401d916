"""A linear head on frozen features: full-batch momentum descent, at several weight decays."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._registry import register
from wgdro_plugin._runtime import default_device
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._base import Algorithm, Task
from wgdro_plugin.models import _options
from wgdro_plugin.models._base import Candidate, TorchModel, Weights
from wgdro_plugin.models._curvature import safe_variances
from wgdro_plugin.models._sampling import Sampling

WEIGHT_DECAYS = (0.003, 0.03, 0.3, 1.0, 3.0, 10.0)
_MOST_LOGITS_STACKED = 100_000_000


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
        self, algorithm: type[Algorithm], config: Config, decays: list[float], task: Task
    ) -> None:
        super().__init__()
        stack = (len(decays),) if algorithm.stackable else ()
        self.decays = decays
        self.register_buffer("decay", torch.tensor(decays).reshape(*stack, 1, 1))
        self.classifier = _Linear(task.n_features, task.n_classes, stack)
        self.algorithm = algorithm(config, replace(task, stack=stack))

    def precondition(self, variances: Tensor) -> None:
        """Add the decay, and scale each component's gradient so that one step size suits all."""
        for weight in self.parameters():
            if weight.grad is not None and weight.dim() == self.decay.dim():
                weight.grad.addcmul_(self.decay, weight.detach()).div_(variances + self.decay)


@register
class LinearHead(TorchModel):
    name = "linear"
    lr, weight_decay, given_steps = _options.LR, _options.WEIGHT_DECAY, _options.STEPS

    def prepare(self, algorithm: type[Algorithm], memberships: np.ndarray) -> None:
        device, train = default_device(), self.train
        n_classes, self.components = self.target.n_outputs, train.components
        self.steps = self.given_steps or (100 if n_classes == 2 else 300)
        # Early heads, which have not yet fitted the small groups' few rows, are often the best.
        # In a regression they are only underfitted, and win where a validation row is wild.
        stops = [*range(0, 30, 2 if n_classes > 1 else 30), *range(30, self.steps, 10)]
        self.stops = [*(stop for stop in stops if stop < self.steps), self.steps]
        self.n_rounds = len(self.stops) - 1
        sampling = Sampling.of(memberships, balanced=False)
        self.z, self.val_z, self.memberships = (
            torch.as_tensor(array, dtype=torch.float32, device=device)
            for array in (train.z, self.val.z, sampling.memberships)
        )
        self.y = torch.tensor(train.observed.targets, device=device)
        self.rows = torch.arange(len(train), device=device)
        # With more classes the loss is flatter in each weight: longer steps and less decay suit it.
        flatness = 2 / max(n_classes, 2)
        self.variances = flatness**0.5 * self.z.square().mean(0) + 1e-6
        if n_classes == 1:
            self.variances = safe_variances(self.z, self.memberships)
        decays = [float(f"{decay * flatness:.2g}") for decay in WEIGHT_DECAYS]
        decays = decays if self.weight_decay is None else [self.weight_decay]
        fits = len(decays) * n_classes * len(train) <= _MOST_LOGITS_STACKED
        blocks = [decays] if algorithm.stackable and fits else [[decay] for decay in decays]
        width = self.z.shape[1]
        task = Task(self.target, sampling.group_sizes, width, partial(_Linear, width, n_classes))
        self.blocks = [_Heads(algorithm, self.config, block, task).to(device) for block in blocks]
        self.modules = nn.ModuleList(self.blocks)
        # With plain momentum the head and the group weights can chase each other for ever.
        self.optimizer = torch.optim.SGD(
            self.modules.parameters(), self.lr, momentum=0.9, nesterov=True
        )

    def train_round(self, index: int) -> list[Candidate]:
        start, stop = self.stops[index : index + 2]
        for step in range(start, stop):
            self.optimizer.zero_grad()
            losses = [self._backward(heads, step / self.steps) for heads in self.blocks]
            self.optimizer.step()
        return [
            candidate
            for heads, loss in zip(self.blocks, losses, strict=True)
            for candidate in self._candidates(heads, loss, stop)
        ]

    def _backward(self, heads: _Heads, progress: float) -> Tensor:
        batch = self.z, self.y, self.memberships
        loss, _ = heads.algorithm(lambda z: z, heads.classifier, *batch, progress, self.rows)
        loss.sum().backward()
        heads.precondition(self.variances)
        return loss.detach().reshape(-1)

    @torch.no_grad()
    def _candidates(self, heads: _Heads, loss: Tensor, step: int) -> list[Candidate]:
        linear, n_heads = heads.classifier, len(heads.decays)
        outputs = linear(self.val_z).cpu().numpy()
        predictions = self.target.predictions(outputs).reshape(n_heads, -1)
        weight = linear.weight.reshape(n_heads, -1, self.z.shape[1]).double().cpu()
        bias = linear.bias.reshape(n_heads, -1).double().cpu()
        return [
            Candidate(
                {"step": step, "weight_decay": decay},
                float(loss[i]),
                predictions[i],
                partial(self._on_features, weight[i], bias[i]),
            )
            for i, decay in enumerate(heads.decays)
        ]

    def _on_features(self, weight: Tensor, bias: Tensor) -> Weights:
        """The same head with the principal components folded in."""
        weight = weight @ torch.tensor(self.components.basis, dtype=torch.float64).T
        bias = bias - weight @ torch.tensor(self.components.mean)
        return {"classifier.weight": weight, "classifier.bias": bias}
