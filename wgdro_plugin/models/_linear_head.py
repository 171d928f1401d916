"""A linear head on frozen features: full-batch momentum descent, at several weight decays."""

from functools import partial
from typing import Any

import numpy as np

from wgdro_plugin.models._base import Candidate, Model, RowLosses, Weights

WEIGHT_DECAYS = (0.003, 0.03, 0.3, 1.0, 3.0, 10.0)
MOMENTUM = 0.9  # Nesterov's: with the plain kind, the head and the group weights chase each other


class LinearHead(Model):
    """The schedule and the candidates. `NumpyHead` and `TorchHead` take the steps.

    A step adds the decay to a component's gradient and divides by its variance plus the decay, so
    that one rate suits all components.
    """

    velocities: list[Any]  # one for each trained array

    def prepare(self, memberships: np.ndarray) -> None:
        n_outputs, decay = self.target.n_outputs, self.options.weight_decay
        self.steps = self.options.steps or (100 if n_outputs == 2 else 300)
        # Early heads, which have not yet fitted the small groups' few rows, are often the best.
        # In a regression they are only underfitted, and win where a validation row is an outlier.
        eval_steps = [*range(0, 30, 2 if n_outputs > 1 else 30), *range(30, self.steps, 10)]
        self.eval_steps = [*(stop for stop in eval_steps if stop < self.steps), self.steps]
        self.n_rounds = len(self.eval_steps) - 1
        # With more classes the loss is flatter in each weight: longer steps and less decay suit it.
        self.flatness = 2 / max(n_outputs, 2)
        grid = [float(f"{usual * self.flatness:.2g}") for usual in WEIGHT_DECAYS]
        self.decays = grid if decay is None else [decay]

    def state_dict(self) -> dict[str, Any]:
        """As torch's modules and its SGD would store it."""
        state = {i: {"momentum_buffer": velocity} for i, velocity in enumerate(self.velocities)}
        return {"modules": self._arrays(), "optimizer": {"state": state}}

    def _arrays(self) -> dict[str, Any]:
        raise NotImplementedError

    def _candidate(
        self,
        index: int,
        decay: float,
        head: tuple[np.ndarray, np.ndarray],
        loss: float,
        val_outputs: np.ndarray,
        row_losses: RowLosses,
    ) -> Candidate:
        """`head` is the weight and the bias on the principal components, after round `index`."""
        position = {"step": self.eval_steps[index + 1], "weight_decay": decay}
        weights = partial(self._on_features, *(part.astype(np.float64) for part in head))
        return Candidate(position, loss, self.target.predictions(val_outputs), weights, row_losses)

    def _on_features(self, weight: np.ndarray, bias: np.ndarray) -> Weights:
        """The same head with the principal components folded in."""
        components = self.train.components
        weight = weight @ components.basis.astype(np.float64).T
        return {"classifier.weight": weight, "classifier.bias": bias - weight @ components.mean}
