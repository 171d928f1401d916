"""The linear head for a weighted sum of cross-entropies, whose gradient has a closed form.

On a usual table, importing torch would take longer than all of training, and triple the memory.
"""

from typing import Any

import numpy as np
from scipy.special import log_softmax

from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.algorithms._weighted_sums import WeightedSum
from wgdro_plugin.data._split import Split
from wgdro_plugin.models._base import Candidate, RowLosses, trained_groups
from wgdro_plugin.models._linear_head import MOMENTUM, LinearHead
from wgdro_plugin.models._options import ModelOptions

_MAX_LOGITS = 500_000  # rows × classes; beyond it torch is worth its import, and may have a GPU


def head_class(algorithm: type[Method], train: Split, options: ModelOptions) -> type[LinearHead]:
    n_outputs = train.observed.space.target.n_outputs
    # Under hard_max, rounding decides between tied groups, so only one library may take it.
    is_smooth = issubclass(algorithm, WeightedSum) and not options.hard_max
    if is_smooth and n_outputs > 1 and len(train) * n_outputs <= _MAX_LOGITS:
        return NumpyHead
    from wgdro_plugin.models._torch_head import TorchHead

    return TorchHead


class NumpyHead(LinearHead):
    """It takes the steps of `TorchHead`, and stores the same state."""

    method: type[WeightedSum]

    def prepare(self, memberships: np.ndarray) -> None:
        super().prepare(memberships)
        # Rows go last in memory, which suits both products and a softmax over few classes.
        self.z, self.val_z = (np.ascontiguousarray(split.z.T) for split in (self.train, self.val))
        n_heads, n_classes = len(self.decays), self.target.n_outputs
        self.is_class = np.float32(self.train.observed.y == np.arange(n_classes)[:, None])
        groups = memberships[:, trained_groups(memberships)]
        groups = np.ones((len(groups), 1)) if self.method.weighs == "rows" else groups
        self.shares = np.ascontiguousarray((groups / groups.sum(0)).T, np.float32)
        self.step_size = self.options.step_size if self.method.weighs == "worst_groups" else 0.0
        self.offsets = np.float32(self.options.group_adjustment / np.sqrt(groups.sum(0)))
        self.log_weights = log_softmax(np.zeros((n_heads, groups.shape[1]), np.float32), axis=1)
        mean_squares = np.square(self.z).mean(1, dtype=np.float64)
        self.variances = np.float32(self.flatness**0.5 * mean_squares + 1e-6)
        self.decay = np.array(self.decays, np.float32).reshape(-1, 1, 1)
        self.weight = np.zeros((n_heads, n_classes, len(self.z)), np.float32)
        self.bias = np.zeros((n_heads, n_classes), np.float32)
        self.velocities = [np.zeros_like(self.weight), np.zeros_like(self.bias)]

    @np.errstate(all="ignore")  # the loop names a loss that is not finite
    def train_round(self, index: int) -> list[Candidate]:
        n_steps, sums = self.eval_steps[index + 1] - self.eval_steps[index], np.zeros(1, np.float32)
        for _ in range(n_steps):
            objectives, losses = self._step()
            sums = sums + losses
        outputs, draws = self._logits(self.val_z), np.full(len(self.train), float(n_steps))
        is_dro = self.method.weighs == "worst_groups"
        return [
            self._candidate(
                index,
                decay,
                (self.weight[i], self.bias[i]),
                float(objectives[i]),
                outputs[i].T,
                RowLosses(sums[i], draws, np.exp(self.log_weights[i]) if is_dro else None),
            )
            for i, decay in enumerate(self.decays)
        ]

    def _logits(self, z: np.ndarray) -> np.ndarray:
        """(heads, classes, rows)"""
        logits = (self.weight.reshape(-1, len(z)) @ z).reshape(*self.bias.shape, -1)
        return np.add(logits, self.bias[..., None], out=logits)

    def _step(self) -> tuple[np.ndarray, np.ndarray]:
        """Each head's objective and its rows' losses, before the step."""
        logits = self._logits(self.z)
        logits -= logits.max(1, keepdims=True)
        own = np.einsum("hcr,cr->hr", logits, self.is_class)
        slopes = np.exp(logits, out=logits)
        totals = slopes.sum(1)
        losses = np.log(totals) - own
        group_losses = losses @ self.shares.T + self.offsets
        if self.step_size:
            self.log_weights = log_softmax(self.log_weights + self.step_size * group_losses, axis=1)
        group_weights = np.exp(self.log_weights)
        # The objective's gradient in the logits: a row's weight × (probabilities − its class).
        slopes /= totals[:, None]
        slopes -= self.is_class
        slopes *= (group_weights @ self.shares)[:, None]
        in_weight = (slopes.reshape(-1, len(self.train)) @ self.z.T).reshape(self.weight.shape)
        in_weight = (in_weight + self.decay * self.weight) / (self.variances + self.decay)
        gradients, parts = (in_weight, slopes.sum(2)), (self.weight, self.bias)
        for part, gradient, velocity in zip(parts, gradients, self.velocities, strict=True):
            velocity *= MOMENTUM
            velocity += gradient
            part -= self.options.lr * (gradient + MOMENTUM * velocity)
        return (group_weights * group_losses).sum(1), losses

    def _arrays(self) -> dict[str, np.ndarray]:
        own = {"decay": self.decay, "classifier.weight": self.weight, "classifier.bias": self.bias}
        if self.method.weighs == "worst_groups":
            own["algorithm.objective.log_weights"] = self.log_weights
        return {f"0.{name}": array for name, array in own.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, array in self._arrays().items():
            array[:] = np.asarray(state["modules"][name])
        for i, velocity in enumerate(self.velocities):
            velocity[:] = np.asarray(state["optimizer"]["state"][i]["momentum_buffer"])
