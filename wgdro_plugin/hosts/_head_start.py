"""In a host too, our algorithms start a pretrained network's last layer at the frozen head."""

from collections.abc import Callable

import torch
from torch import nn

from wgdro_plugin._runtime import seeded
from wgdro_plugin._settings import Condition, Config, Setting
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.groups._pipeline import Groups
from wgdro_plugin.models._head_start import frozen_head, start_at

RANDOM_HEAD = Setting(
    "random_head",
    bool,
    False,
    "start at the host's random last layer, not at the frozen head",
    only=Condition("with group_estimator em", lambda config: config["group_estimator"] == "em"),
)


def takes_head_start(algorithm: type[Method] | None) -> bool:
    """These have read the frozen features anyway, for the two-stage EM."""
    return algorithm is not None and algorithm.name in ("WGDRO_EM", "WGDRO_FewLabel")


def is_pretrained(new_network: Callable[[], nn.Module]) -> bool:
    """Whether its first weights are the same under any seed."""

    def first_weights(seed: int) -> torch.Tensor:
        with seeded(seed):
            return next(new_network().parameters())

    return torch.equal(first_weights(0), first_weights(1))


def start_at_frozen_head(
    classifier: nn.Linear, algorithm: type[Method], groups: Groups, config: Config
) -> str:
    """The splits' features must be the inputs of `classifier`. Returns what to tell the user."""
    assert groups.val is not None
    splits, validation = (groups.train, groups.estimate.memberships, groups.val), groups.validation
    with seeded(groups.seed):
        head = frozen_head(algorithm, *splits, validation, config)
    start_at(classifier, head.weights())
    score, rule = validation.score(head.predictions)[0], validation.describe()["description"]
    return f"The last layer starts at the frozen head, with {score:.1%} {rule}."
