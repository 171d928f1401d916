"""What a model is to the loop: rounds of training that offer candidates. It loads no torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.groups._by_group import is_present
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.models._options import ModelOptions

Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class RowLosses:
    """What a model saw of each training row in one round."""

    sums: np.ndarray
    draws: np.ndarray
    group_weights: np.ndarray | None  # Group DRO's at the round's end, of the `trained_groups`


@dataclass(frozen=True)
class Candidate:
    position: dict[str, Any]  # such as its step and weight decay
    train_loss: float
    predictions: np.ndarray  # for the validation rows
    weights: Callable[[], Weights]
    row_losses: RowLosses | None = None


def trained_groups(memberships: np.ndarray) -> np.ndarray:
    """A group with less mass than half an example would only draw weight to a few stray rows."""
    return is_present(memberships.sum(0))


class Model:
    on_features: ClassVar[bool] = True
    """Whether it takes all of the frozen features in each step. Its rounds are then quick."""
    n_rounds: int

    def __init__(
        self,
        algorithm: type[Method],
        train: Split,
        memberships: np.ndarray,
        val: Split,
        config: Config,
        validation: Validation | None = None,  # for a model that starts from a chosen one
    ) -> None:
        self.method, self.method_config = algorithm, config
        self.options, self.validation = typed(ModelOptions, config), validation
        self.train, self.val, self.target = train, val, train.observed.space.target
        self.prepare(memberships)

    def prepare(self, memberships: np.ndarray) -> None:
        """Build what is trained, and set `n_rounds`."""
        raise NotImplementedError

    def train_round(self, index: int) -> list[Candidate]:
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        raise NotImplementedError

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError

    @staticmethod
    def context(seed: int) -> AbstractContextManager[None]:
        """It is built and trained inside this."""
        return nullcontext()

    @staticmethod
    def check(algorithm: type[Method], train: Split, options: ModelOptions) -> None:
        """Refuse settings that do not suit these rows, before anything is stored."""

    @staticmethod
    def read(examples: Examples) -> None:
        """Embed or decode what it will need."""
        len(examples.features)
