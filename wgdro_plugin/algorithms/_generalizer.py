"""What the methods for unseen domains have in common: each shapes a network's features."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._alignment import covariance_distance
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, Setting, typed
from wgdro_plugin.algorithms._base import Algorithm, Batch, Layers
from wgdro_plugin.backbones._inputs import Images
from wgdro_plugin.data._observed import MISSING
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimators import ESTIMATORS
from wgdro_plugin.groups._options import estimator_setting

DOMAIN_SOURCE = replace(estimator_setting("given"), default="given")


@dataclass(frozen=True)
class _Trained:
    finetune: bool = False
    network: str = ""


def weight_setting(name: str, default: float, words: str) -> Setting[float]:
    """A search tries a tenth to ten times the default."""
    return Setting(
        name,
        float,
        default,
        words,
        within="[0, inf)",
        search=lambda random: default * 10 ** random.uniform(-1, 1),
    )


class Generalizer(Algorithm):
    input_axes: ClassVar[tuple[int, ...]] = ()  # of a batch of numbers, if it changes its inputs
    networks: ClassVar[tuple[str, ...]] = ()  # of our small ones, if it reaches inside them
    passes: ClassVar[int] = 1  # over the training rows, in an epoch of a small network
    needs_classes = needs_inputs = True

    @classmethod
    def estimator(cls, config: Config) -> str:
        return DOMAIN_SOURCE.of(config) if cls.min_domains else "none"

    @classmethod
    def check_data(cls, train: Split, config: Config) -> None:
        inputs, group = train.inputs, train.observed.group
        trained = typed(_Trained, config)
        if trained.finetune:
            cls.check_inputs(4 if isinstance(inputs, Images) else None, config)
        else:
            cls.check_inputs(inputs.ndim if isinstance(inputs, np.ndarray) else 2, config)
        if cls.networks and trained.network not in cls.networks:
            raise InputError(f"{cls.name} needs --network {' or '.join(cls.networks)}")
        if cls.min_domains and ESTIMATORS.named(cls.estimator(config)).reads_labels:
            cls.check_domains(len(np.unique(group[group != MISSING])))

    @classmethod
    def check_inputs(cls, n_axes: int | None, config: Config) -> None:
        """`n_axes` of a batch; None for text."""
        if cls.input_axes and n_axes not in cls.input_axes:
            kinds = {2: "features", 3: "windows of a series", 4: "images with a trained network"}
            raise InputError(
                f"{cls.name} works on {' or '.join(kinds[n] for n in cls.input_axes)}, and gets "
                f"{kinds.get(n_axes or 0, 'text')}. Choose another algorithm or other data; "
                "`wgdro train` needs --finetune for image files"
            )

    @classmethod
    def check_domains(cls, n_domains: int) -> None:
        if n_domains < cls.min_domains:
            raise InputError(
                f"{cls.name} compares domains, and training has {n_domains}. Hold out fewer, or "
                "choose an algorithm that needs none, such as DIVERSIFY"
            )

    def start_pass(self, index: int, network: nn.Module, batches: Callable[[], Any]) -> None:
        """Small networks call it before each pass. `batches()` yields all training inputs."""

    def forward(self, featurizer: Layers, classifier: Layers, x: Tensor, *rest: Any) -> Any:
        is_numbers = isinstance(x, Tensor) and x.is_floating_point()
        self.check_inputs(x.dim() if is_numbers else None, self.config)
        self.check_domains(self.task.n_groups)
        return self.step(featurizer, classifier, x, *rest)

    def step(self, featurizer: Layers, classifier: Layers, x: Tensor, y: Tensor, *rest: Any) -> Any:
        """`Algorithm.forward`. Overridden where the plain pass would be wasted."""
        return super().forward(featurizer, classifier, x, y, *rest)


def domains_of(batch: Batch) -> Tensor:
    """Each row's likeliest domain, or MISSING."""
    most, domain = batch.memberships.max(1)
    return torch.where(most > 0, domain, MISSING)


def rows_by_domain(domain: Tensor) -> list[Tensor]:
    """Of the domains that have a covariance in this batch."""
    found = [(domain == d).nonzero()[:, 0] for d in domain[domain != MISSING].unique()]
    return [rows for rows in found if len(rows) > 1]


def mean_covariance_distance(features: Tensor, domain: Tensor) -> Tensor:
    """Over the pairs of domains."""
    parts = [features[rows].float() for rows in rows_by_domain(domain)]
    n_pairs = len(parts) * (len(parts) - 1) // 2
    return covariance_distance(parts) / n_pairs if n_pairs else features.new_zeros(())
