"""What both hosts do before training: read features, estimate groups, start the last layer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import origin
from wgdro_plugin._runtime import seeded
from wgdro_plugin._settings import Condition, Config, Setting
from wgdro_plugin.algorithms import ALGORITHMS
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.groups._estimators import with_estimators
from wgdro_plugin.groups._options import estimator_setting
from wgdro_plugin.groups._pipeline import Groups
from wgdro_plugin.groups._report import estimate_figures, noise_remark
from wgdro_plugin.hosts._patching import Host
from wgdro_plugin.models._warm_start import frozen_head, start_at
from wgdro_plugin.training._config import RunOptions

_MAX_SIDE = 32  # of the images whose pixels are probed
RANDOM_HEAD = Setting(
    "random_head",
    bool,
    False,
    "start at the host's random last layer, not at the frozen head",
    only=Condition("with group_estimator em", lambda c: estimator_setting().of(c) == "em"),
)


@dataclass(frozen=True)
class HostOptions(RunOptions):
    noise_rate: float | None = None
    hard_assignments: bool = False
    random_head: bool = True  # where the setting does not apply, the host's last layer stays
    environments: str = ""  # in DomainBed


def why_not_hosted(algorithm: type[Method]) -> str:
    if algorithm.fits_on_validation:
        return "it fits on validation rows, for which the host's loop has no place"
    return algorithm.not_in_hosts


def hosted_algorithms() -> dict[str, type[Method]]:
    return {name: kind for name, kind in ALGORITHMS.items() if not why_not_hosted(kind)}


def check_algorithm(name: str, host: Host, is_the_hosts: bool) -> None:
    """Refuse a plugin that a name of the host's hides, and an algorithm that cannot run here."""
    if (algorithm := ALGORITHMS.get(name)) is None:
        return
    if is_the_hosts and not algorithm._is_ours():
        raise InputError(f"{origin(algorithm)} takes a name of {host.name}'s. Rename it")
    if not is_the_hosts and (reason := why_not_hosted(algorithm)):
        raise InputError(f"{name} does not run here: {reason}. Use `wgdro train`")


def settings_of_stock_algorithms() -> tuple[Setting, ...]:
    """With group_estimator, a host's own algorithm trains on each row's likeliest group."""
    return with_estimators([replace(estimator_setting(), default=None)])


def takes_warm_start(algorithm: type[Method] | None) -> bool:
    """These have read the frozen features anyway, for the model of the labels."""
    return algorithm is not None and algorithm.name in ("WGDRO_EM", "WGDRO_FewLabel")


@dataclass
class FrozenFeatures:
    """A pretrained network's features, or else pixels: a random one hides what the inputs show."""

    new_network: Callable[[], nn.Module]
    device: Any

    @cached_property
    def pretrained(self) -> nn.Module | None:
        """The network, if its first weights are the same under any seed."""
        with seeded(1):
            other = next(self.new_network().parameters())
        with seeded(0):
            network = self.new_network()
        if not torch.equal(next(network.parameters()), other):
            return None
        network.eval()  # DomainBed's ResNet returns None from this
        return network.to(self.device)

    @torch.no_grad()
    def __call__(self, x: Tensor) -> np.ndarray:
        if self.pretrained is not None:
            return self.pretrained(x.to(self.device)).numpy(force=True)
        return flat_pixels(x, _MAX_SIDE)


def flat_pixels(x: Tensor, max_side: int) -> np.ndarray:
    if x.dim() == 4:
        height, width = (min(side, max_side) for side in x.shape[2:])
        x = nn.functional.adaptive_avg_pool2d(x, (height, width))
    return x.flatten(1).numpy(force=True)


def tell_noise_rate(groups: Groups, tell: Callable[[str], None]) -> None:
    if remark := noise_remark(estimate_figures(groups.estimate)):
        tell(remark)


def start_at_frozen_head(
    classifier: nn.Linear, algorithm: type[Method], groups: Groups, config: Config
) -> str:
    """The splits' features must be the inputs of `classifier`. Returns what to tell the user."""
    assert groups.val is not None
    splits, validation = (groups.train, groups.memberships, groups.val), groups.validation
    with seeded(groups.seed):
        head = frozen_head(algorithm, *splits, validation, config)
    start_at(classifier, head.weights())
    score, rule = validation.score(head.predictions)[0], validation.describe()["description"]
    return f"The last layer starts at the frozen head, with {score:.1%} {rule}."
