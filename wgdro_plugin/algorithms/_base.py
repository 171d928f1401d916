"""What an algorithm is: a loss on a batch, and its settings. The loop belongs to the caller."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from wgdro_plugin._settings import Config, Setting


@dataclass(frozen=True)
class Task:
    n_classes: int
    n_groups: int
    n_features: int  # width of `Batch.features`
    new_network: Callable[[], nn.Module]  # another untrained model from inputs to class logits
    stack: tuple[int, ...] = ()  # leading axes of logits and losses, for models side by side


@dataclass(frozen=True)
class Batch:
    x: Tensor
    y: Tensor  # (n,)
    features: Tensor  # (n, n_features), the input of `classifier`
    logits: Tensor  # (*stack, n, n_classes)
    losses: Tensor  # (*stack, n), the cross-entropies
    memberships: Tensor  # (n, n_groups); a row is scaled by its importance weight
    classifier: Callable[[Tensor], Tensor]
    progress: float  # the share of training that is done


@dataclass(frozen=True)
class LastLayer:
    weight: np.ndarray  # (n_classes, n_features)
    bias: np.ndarray
    score: float  # on validation rows that were held back while tuning
    chosen: Config


class Algorithm(nn.Module):
    """The caller's optimiser also trains the parameters of any submodule."""

    settings: ClassVar[tuple[Setting, ...]] = ()
    stackable: ClassVar[bool] = False  # whether `loss` accepts a non-empty `Task.stack`
    fits_on_validation: ClassVar[bool] = False  # whether it has a `refit`

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__()
        self.config, self.task = config, task

    @classmethod
    def estimator(cls, config: Config) -> str:
        """Where its memberships come from: a name for `estimate_memberships`."""
        return "none"

    @classmethod
    def selection(cls, config: Config) -> str:
        """Its default rule for choosing a checkpoint."""
        return "denoised" if cls.estimator(config) == "em" else "observed"

    def loss(self, batch: Batch) -> Tensor:
        """The objective, with shape `Task.stack`."""
        raise NotImplementedError

    @classmethod
    def refit(
        cls, features: np.ndarray, y: np.ndarray, group: np.ndarray, n_classes: int, config: Config
    ) -> LastLayer:
        """A new last layer, from the validation rows and their observed groups."""
        raise NotImplementedError
