"""Our algorithms under the host's contract: its networks and optimiser, our loss."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._settings import Config, resolve, typed
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.algorithms._base import Task
from wgdro_plugin.algorithms._losses import loss_module
from wgdro_plugin.hosts._groups import (
    HostOptions,
    check_algorithm,
    hosted_algorithms,
    start_at_frozen_head,
)
from wgdro_plugin.hosts._patching import DOMAINBED, wrap
from wgdro_plugin.hosts.domainbed._host import host_module, offer
from wgdro_plugin.hosts.domainbed._hparams import algorithm_settings
from wgdro_plugin.hosts.domainbed._memberships import ByEnvironment, ByRow, runs_online
from wgdro_plugin.hosts.domainbed._run import Run, run_of, tell
from wgdro_plugin.tasks import Classification


class _UnknownAlgorithm(InputError, NotImplementedError):
    """The host's callers expect the latter."""


def offer_algorithms(algorithms: Any) -> None:
    offered = hosted_algorithms()
    for name in offered:
        offer(algorithms, name, (_Hosted, algorithms.ERM))

    @wrap(algorithms, "get_algorithm_class")
    def get_algorithm_class(original: Any, algorithm_name: str) -> type:
        try:
            return original(algorithm_name)
        except NotImplementedError:
            check_algorithm(algorithm_name, DOMAINBED, is_the_hosts=False)
            choices = dict.fromkeys([*offered, *algorithms.ALGORITHMS])
            raise _UnknownAlgorithm(unknown_name("algorithm", algorithm_name, choices)) from None


class _Hosted(nn.Module):
    """Mixed into the host's ERM, which builds the networks and predicts."""

    _wgdro_name: str
    featurizer: Any
    classifier: nn.Module
    network: nn.Module
    n_groups: Tensor
    warm_up = 0.0  # the share of the run over which the rate rises from 0

    def __init__(
        self, input_shape: tuple[int, ...], num_classes: int, num_domains: int, hparams: Config
    ) -> None:
        super().__init__(input_shape, num_classes, num_domains, hparams)
        run, self.kind = run_of(hparams), algorithm_class(self._wgdro_name)
        self.shapes = tuple(input_shape), num_classes, num_domains
        self.hparams, self.steps_done = hparams, 0
        self.n_steps = run.n_steps if run else host_module("datasets").MultipleDomainDataset.N_STEPS
        given = run.protocol if run else {"seed": 0}
        self.config = resolve(
            algorithm_settings(self._wgdro_name), hparams, given, drop_unused=True
        )
        self.source: ByRow | ByEnvironment
        if isinstance(run, Run) and run.draws.n_loaders and not runs_online(self.config, self.kind):
            self.source = ByRow(self.kind, self.config, run)
            # Only our image datasets have the setting: on its own, we start as its algorithms do.
            starts = run.has_pretrained_features and not typed(HostOptions, run.config).random_head
            if starts and isinstance(self.classifier, nn.Linear):
                groups = self.source.groups
                tell(start_at_frozen_head(self.classifier, self.kind, groups, self.config))
                # Adam's first steps would wreck it before the host's first checkpoint.
                self.warm_up = 0.1
        else:
            labeled, sizes = [True] * num_domains, [1] * num_domains
            if run and len(run.sizes) == num_domains:
                labeled, sizes = run.labeled, run.sizes
            self.source = ByEnvironment(self.kind, self.config, num_classes, labeled, sizes)
        self._build_objective()

    def update(
        self, minibatches: list[tuple[Tensor, Tensor]], unlabeled: object = None
    ) -> dict[str, float]:
        x, y = (torch.cat(parts) for parts in zip(*minibatches, strict=True))
        figures, rows = {}, None
        if isinstance(self.source, ByRow):
            memberships = self.source.of_batch(y)
            rows = torch.as_tensor(self.source.draws.latest_positions(), device=y.device)
            if self.source.noise_rate is not None:
                figures["noise_rate"] = self.source.noise_rate
        else:
            lengths = [len(part) for _, part in minibatches]
            memberships = self.source.of_batch(self._group_inputs(x), y, lengths)
        progress = self.steps_done / self.n_steps
        loss, _ = self.method(self.featurizer, self.classifier, x, y, memberships, progress, rows)
        if self.warm_up:
            ramp = min(1.0, progress / self.warm_up)
            self.optimizer.param_groups[0]["lr"] = self.hparams["lr"] * ramp
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.steps_done += 1
        return figures | {"loss": loss.item()}

    def _build_objective(self) -> None:
        device, n_classes = next(self.network.parameters()).device, self.shapes[1]
        new_network = partial(_new_network, *self.shapes, self.hparams)
        sizes = self.source.group_sizes
        task = Task(Classification(n_classes), sizes, self.featurizer.n_outputs, new_network)
        self.register_buffer("n_groups", torch.tensor(task.n_groups, device=device))
        self.method = loss_module(self.kind, self.config, task).to(device)
        self.optimizer = torch.optim.Adam(
            [*self.network.parameters(), *self.method.parameters()],
            self.hparams["lr"],
            weight_decay=self.hparams["weight_decay"],
        )

    def _group_inputs(self, x: Tensor) -> Tensor:
        return self.featurizer.projection(x) if hasattr(self.featurizer, "projection") else x

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        """Take the saved run's shapes: the constructor's arguments do not tell its groups."""
        input_shape, n_classes, n_domains = self.shapes
        n_groups = int(state.get(f"{prefix}n_groups", self.n_groups))
        if isinstance(self.source, ByEnvironment):
            if n_groups != self.n_groups:
                labeled = [i < n_groups for i in range(max(n_domains, n_groups))]
                sizes = [1] * len(labeled)
                self.source = ByEnvironment(self.kind, self.config, n_classes, labeled, sizes)
                self.source.group_sizes = np.ones(n_groups)  # they need not be environments
                self._build_objective()
            self.source.learner = None
            if any(name.startswith(f"{prefix}source.learner.") for name in state):
                x = self._group_inputs(torch.zeros(1, *input_shape, device=self.n_groups.device))
                self.source.start_learner(x)
        super()._load_from_state_dict(state, prefix, *rest)


def _new_network(*arguments: Any) -> nn.Module:
    return host_module("algorithms").ERM(*arguments).network
