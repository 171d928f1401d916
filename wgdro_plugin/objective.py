"""The Weighted Group DRO objective."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn

__all__ = ["SoftGroupDROLoss"]


def _group_losses(losses: Tensor, memberships: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's membership-weighted mean loss (0 if it has no mass), and which have mass."""
    dtype = torch.promote_types(losses.dtype, torch.float32)
    kind = losses.device.type
    has_autocast = torch.amp.is_autocast_available(kind)
    with torch.autocast(kind, enabled=False) if has_autocast else nullcontext():
        memberships = memberships.to(losses.device, dtype)
        mass = memberships.sum(0)
        present = mass > 0
        # Dividing first keeps the sum of huge losses in range.
        return losses.to(dtype) @ (memberships / torch.where(present, mass, 1)), present


class SoftGroupDROLoss(nn.Module):
    """Group DRO on soft memberships (Schechter 2024, equation 2.4).

    A group's loss is the membership-weighted mean of the examples' losses. In training mode each
    call multiplies the group weights by ``exp(step_size * group loss)``, normalises them, and
    returns the group losses weighed by the result. In evaluation mode the weights stay as they are.

    The weights are part of the state dict, and stay in single precision under autocast and
    `.half()`. Under distributed training each process keeps its own.

    Parameters
    ----------
    n_groups
        Number of columns of the memberships.
    step_size
        How fast the weights move toward the worst group.
    hard_max
        Return the largest group loss instead.

    Examples
    --------
    >>> import torch
    >>> from wgdro_plugin import SoftGroupDROLoss
    >>> objective = SoftGroupDROLoss(n_groups=2, hard_max=True)
    >>> losses = torch.tensor([1.0, 1.0, 4.0])  # as from a loss with reduction="none"
    >>> memberships = torch.tensor([[1.0, 0.0], [0.5, 0.5], [0.0, 1.0]])
    >>> objective(losses, memberships)  # the second group's: (0.5 + 4) / 1.5
    tensor(3.)
    """

    log_weights: Tensor

    def __init__(self, n_groups: int, step_size: float = 0.01, *, hard_max: bool = False) -> None:
        super().__init__()
        if n_groups < 1:
            raise ValueError(f"n_groups must be at least 1, not {n_groups}")
        if not 0 <= step_size < math.inf:
            raise ValueError(f"step_size must be finite and at least 0, not {step_size}")
        self.n_groups = n_groups
        self.step_size = step_size
        self.hard_max = hard_max
        self.register_buffer("log_weights", torch.full((n_groups,), -math.log(n_groups)))

    @property
    def group_weights(self) -> Tensor:
        """The current weight of each group; they sum to 1."""
        return self.log_weights.softmax(-1)

    def forward(self, per_example_losses: Tensor, memberships: Tensor) -> Tensor:
        """The scalar objective, from losses (n,) and memberships (n, n_groups).

        A row of memberships may be scaled by its example's sample weight.
        """
        return self._adjusted(per_example_losses, memberships, 0)

    def _adjusted(self, losses: Tensor, memberships: Tensor, offsets: Tensor | float) -> Tensor:
        """With `offsets` (n_groups,) added to the groups' losses."""
        self._check_shapes(losses, memberships)
        group_losses, present = _group_losses(losses, memberships)
        group_losses = group_losses + offsets
        if self.hard_max:
            worst = group_losses.masked_fill(~present, -math.inf).amax(-1)
            return torch.where(present.any(), worst, 0)
        log_weights = self.log_weights.to(group_losses.device)
        if self.training:
            moved = (log_weights + self.step_size * group_losses.detach()).log_softmax(-1)
            moved = moved.to(log_weights.dtype).clamp(min=torch.finfo(log_weights.dtype).min)
            # A batch that overflowed under mixed precision must not spoil all later ones.
            log_weights = torch.where(moved.isnan().any(-1, keepdim=True), log_weights, moved)
            self.log_weights = log_weights
        return (log_weights.softmax(-1) * group_losses).sum(-1)

    def extra_repr(self) -> str:
        return f"n_groups={self.n_groups}, step_size={self.step_size}, hard_max={self.hard_max}"

    def _check_shapes(self, losses: Tensor, memberships: Tensor) -> None:
        if losses.dim() != self.log_weights.dim():
            raise ValueError(
                f"expected one loss per example, shape (n,), but got {tuple(losses.shape)}. "
                "Compute the losses with reduction='none'"
            )
        expected = (losses.shape[-1], self.n_groups)
        if memberships.shape != expected:
            raise ValueError(
                f"memberships must have shape {expected}, not {tuple(memberships.shape)}. "
                "For hard labels pass torch.nn.functional.one_hot(groups, n_groups)"
            )

    def _apply(self, fn: Callable[[Tensor], Tensor], *args: Any, **kwargs: Any) -> Self:
        # Half precision would round the small weight updates away, so `.half()` skips them.
        before = self.log_weights
        super()._apply(fn, *args, **kwargs)
        if self.log_weights.element_size() < 4:
            self.log_weights = before.to(self.log_weights.device)
        return self

    def _stacked(self, shape: tuple[int, ...]) -> Self:
        """Keep separate weights for models trained side by side, whose losses are (*shape, n)."""
        self.log_weights = self.log_weights.repeat(*shape, 1)
        return self
