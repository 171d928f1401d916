"""What the pipeline asks of an algorithm before it trains. Importing this loads no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from wgdro_plugin._registry import Part
from wgdro_plugin._settings import Config
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._estimators import ESTIMATORS

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split


@dataclass(frozen=True)
class LastLayer:
    weight: np.ndarray  # (n_classes, n_features)
    bias: np.ndarray
    score: float  # on validation rows that were held back while tuning
    chosen: Config


class Method(Part):
    """Either a `WeightedSum` of the rows' losses, or an `Algorithm`, which is a torch module."""

    _home = __package__
    stackable: ClassVar[bool] = False  # whether its loss accepts a non-empty `Task.stack`
    fits_on_validation: ClassVar[bool] = False  # whether it has a `refit`
    needs_classes: ClassVar[bool] = False  # else it also takes a numeric target
    needs_inputs: ClassVar[bool] = False  # else `Batch.x` may be the output of frozen layers
    min_domains: ClassVar[int] = 0  # from 1 on, its groups are domains: given, or denoised
    not_in_hosts: ClassVar[str] = ""  # the reason
    validated_on: ClassVar[str] = ""  # what `validation_rows` are, if it changes them

    @classmethod
    def estimator(cls, config: Config) -> str:
        """The name of the group estimator that gives its memberships."""
        return "none"

    @classmethod
    def selection(cls, config: Config) -> str:
        """Its default rule for choosing a checkpoint."""
        return ESTIMATORS.named(cls.estimator(config)).selection

    @classmethod
    def check_data(cls, train: "Split", config: Config) -> None:
        """Refuse rows that it cannot take, before anything is trained or stored."""

    @classmethod
    def validation_rows(cls, val: "Split", config: Config) -> "Split":
        """What a checkpoint is scored on."""
        return val

    @classmethod
    def refit(
        cls,
        features: np.ndarray,
        val: Observed,
        train_features: Callable[[], np.ndarray],
        config: Config,
    ) -> LastLayer:
        """A new last layer, from the validation rows and their observed groups."""
        raise NotImplementedError
