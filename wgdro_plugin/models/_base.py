"""What a model is to the loop: rounds of training, each of which offers candidates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._registry import Part
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._base import Algorithm
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.groups._selection import Validation

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Candidate:
    position: dict[str, Any]  # such as its step and weight decay
    train_loss: float
    predictions: np.ndarray  # for the validation rows
    weights: Callable[[], Weights]


class Model(Part):
    _home = __package__
    on_features: ClassVar[bool] = True
    """Whether it takes all of the frozen features in each step. Its rounds are then quick."""
    n_rounds: int

    def __init__(
        self,
        algorithm: type[Algorithm],
        train: Split,
        memberships: np.ndarray,
        val: Split,
        config: Config,
        validation: Validation | None = None,  # for a model that starts from a chosen one
    ) -> None:
        self.validation = validation
        self.train, self.val, self.config = train, val, config
        self.target = train.observed.space.target
        self.prepare(algorithm, memberships)

    def prepare(self, algorithm: type[Algorithm], memberships: np.ndarray) -> None:
        """Build what is trained, and set `n_rounds`."""
        raise NotImplementedError

    def train_round(self, index: int) -> list[Candidate]:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    @staticmethod
    def check(train: Examples, config: Config) -> None:
        """Refuse settings that do not suit these rows, before anything is stored."""

    @staticmethod
    def read(examples: Examples) -> None:
        """Embed or decode what it will need."""
        len(examples.features)


class TorchModel(Model):
    modules: nn.Module
    optimizer: torch.optim.Optimizer

    def state_dict(self) -> dict[str, Any]:
        return {"modules": self.modules.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.modules.load_state_dict(state["modules"])
        self.optimizer.load_state_dict(state["optimizer"])
