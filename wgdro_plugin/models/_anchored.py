"""The default recipe of fine-tuning: small steps from the frozen head, which stays a candidate."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import register
from wgdro_plugin._runtime import default_device, seeded
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms import algorithm_class
from wgdro_plugin.algorithms._base import Algorithm
from wgdro_plugin.backbones._image_format import View
from wgdro_plugin.backbones._stages import TrainedStages, freeze, stages_of
from wgdro_plugin.data._split import Examples
from wgdro_plugin.models import _options
from wgdro_plugin.models._base import Candidate, Weights
from wgdro_plugin.models._batches import BatchLoader, BatchRequest
from wgdro_plugin.models._finetune import FineTune
from wgdro_plugin.models._head_start import Margins, frozen_head, start_at
from wgdro_plugin.models._network import FROZEN_STAGES, Network, outputs
from wgdro_plugin.tasks import Classification

_LEAST_STEPS = 120  # where `epochs` is not given
_LEAST_STEPS_PER_ROUND = 15
_WARM_UP_STEPS = 8
_LEAST_SCALE = 0.01  # of a tensor's steps, which would be none where it starts at zero
_SHIFTS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]) / 10  # in deviations of the logit


class _CentredHead(nn.Linear):
    """Without the features' common offset, a step on a weight does not move the threshold."""

    centre: Tensor

    def __init__(self, head: Weights, centre: Tensor) -> None:
        super().__init__(*head["classifier.weight"].shape[::-1])
        self.register_buffer("centre", centre.float())
        bias = head["classifier.bias"] + head["classifier.weight"] @ centre
        start_at(self, head | {"classifier.bias": bias})

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features - self.centre)

    def plain(self) -> Weights:
        weight, bias = self.weight.detach().double(), self.bias.detach().double()
        bias = bias - weight @ self.centre.double()
        return {"classifier.weight": weight.cpu(), "classifier.bias": bias.cpu()}


@register
class Anchored(FineTune):
    trained_stages, augment = _options.TRAINED_STAGES, _options.AUGMENT

    def prepare(self, algorithm: type[Algorithm], memberships: np.ndarray) -> None:
        self.memberships, self.networks = memberships, list[Network]()
        self.head = self._frozen_head(algorithm)
        self._cut(algorithm)
        self._build(algorithm, memberships, self._network_from(self.head))
        self.trained = [weight for weight in self.network.parameters() if weight.requires_grad]
        self.averages = [weight.detach().clone() for weight in self.trained]
        self._plan()
        featurizer = self.network.featurizer
        stages = featurizer if isinstance(featurizer, TrainedStages) else None
        self.loader = BatchLoader(self.train, stages)
        self.val_loader = BatchLoader(self.val, stages)
        chances, self.margins = self.sampling.probabilities, None
        if chances is not None and isinstance(self.target, Classification):
            self.margins = None if algorithm.needs_inputs else Margins(chances)

    def train_round(self, index: int) -> list[Candidate]:
        if index == 0:
            return [self.head]
        steps = range(*self.stops[index - 1 : index + 1])
        self._set_modes()
        requests = [self._request(step) for step in steps]
        with seeded(int(np.random.default_rng([self.seed, index]).integers(2**31))):
            batches = zip(steps, self.loader.batches(requests), strict=True)
            losses = [self._anchored_step(step, x) for step, x in batches]
        with self._averaged():
            found = outputs(self.network, self.val_loader.in_order())
        epoch = math.ceil(steps.stop / self.steps_per_epoch)
        position: dict[str, Any] = {"epoch": epoch, "step": steps.stop}
        self.shift = np.zeros(found.shape[1])
        if self.margins and len(self.shift) == 2:
            self.shift[1] = position["threshold_shift"] = self._best_shift(found)
        return [self._candidate(position, losses, found + self.shift)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"averages": self.averages}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.averages = [average.to(self.device) for average in state["averages"]]

    @staticmethod
    def check(train: Examples, config: Config) -> None:
        if config["lr"] * config["weight_decay"] >= 1:
            raise InputError("lr × weight_decay is 1 or more, which undoes every step. Lower one")
        if config["trained_stages"] and train.backbone:
            _frozen_stages(train.backbone.network_for(train.inputs), config["trained_stages"])

    @staticmethod
    def read(examples: Examples) -> None:
        len(examples.features)

    def _frozen_head(self, algorithm: type[Algorithm]) -> Candidate:
        assert self.validation is not None
        splits = self.train, self.memberships, self.val
        return frozen_head(algorithm, *splits, self.validation, self.config)

    def _cut(self, algorithm: type[Algorithm]) -> None:
        backbone, inputs = self.train.backbone, self.train.inputs
        assert backbone is not None
        featurizer = backbone.network_for(inputs).to(default_device())
        self.n_frozen = _frozen_stages(featurizer, self.trained_stages)
        freeze(featurizer, self.n_frozen)
        stages = None
        example = backbone.example(inputs)  # this loads what the loader's thread needs
        if self.n_frozen and not algorithm.needs_inputs:
            stages = TrainedStages.of(featurizer, self.n_frozen, example)
        self.pretrained = stages or featurizer

    def _network_from(self, head: Candidate) -> Network:
        network = Network(copy.deepcopy(self.pretrained), self.target.n_outputs)
        centre = torch.tensor(self.train.features.mean(0, dtype=np.float64))
        network.classifier = _CentredHead(head.weights(), centre)
        self.networks.append(network)
        return network

    def _new_network(self) -> Network:
        """An algorithm's second network, such as JTT's first model, starts as plain training's."""
        return self._network_from(self._plain_head)

    @cached_property
    def _plain_head(self) -> Candidate:
        return self._frozen_head(algorithm_class("ERM"))

    def _new_optimizer(self) -> torch.optim.Optimizer:
        """Steps are a share of each tensor's size, which differs widely between backbones."""
        pretrained = {id(weight) for network in self.networks for weight in network.parameters()}
        self.anchors, groups = [], []
        for weight in (weight for weight in self.modules.parameters() if weight.requires_grad):
            scale = 1.0
            if id(weight) in pretrained:
                self.anchors.append((weight, weight.detach().clone()))
                if not any(weight is network.classifier.bias for network in self.networks):
                    scale = max(float(weight.detach().square().mean().sqrt()), _LEAST_SCALE)
            groups.append({"params": [weight], "scale": scale})
        return torch.optim.Adam(groups, fused=True)

    def _plan(self) -> None:
        """Every draw is fixed beforehand, so a resumed run draws what it would have drawn."""
        self.steps_per_epoch = -(-len(self.train) // self.batch_size)
        epochs = self.epochs or math.ceil(_LEAST_STEPS / self.steps_per_epoch)
        rng = np.random.default_rng(self.seed)
        self.draws = [b for _ in range(epochs) for b in self.sampling.epoch(self.batch_size, rng)]
        self.first_step = np.empty(len(self.train), int)
        for step, rows in reversed(list(enumerate(self.draws))):
            self.first_step[rows] = step
        # Evaluations should take no more than a third of the time.
        between = max(_LEAST_STEPS_PER_ROUND, len(self.val) / self.batch_size / 1.5)
        n_evaluations = max(round(len(self.draws) / between), epochs)
        self.stops = np.linspace(0, len(self.draws), n_evaluations + 1).round().astype(int).tolist()
        self.n_rounds = len(self.stops)

    def _request(self, step: int) -> BatchRequest:
        """An image is plain in the first step that draws it, and varied from then on."""
        rows = self.draws[step]
        varied = np.flatnonzero(self.first_step[rows] < step).tolist()
        if self.augment in (None, "none"):
            return BatchRequest(rows, {})
        mirrors = self.augment == "crop_flip"
        views = {place: View((self.seed, step, place), mirrors) for place in varied}
        return BatchRequest(rows, views)

    def _set_modes(self) -> None:
        """Batch statistics would undo the frozen head at once. Frozen stages have no dropout."""
        self.modules.train()
        for module in (module for network in self.networks for module in network.modules()):
            weights = list(module.parameters())
            if isinstance(module, nn.modules.batchnorm._BatchNorm) or (
                weights and not any(weight.requires_grad for weight in weights)
            ):
                module.eval()

    def _anchored_step(self, step: int, x: Tensor) -> Tensor:
        rows, rate = self.draws[step], self.lr * min(1, (step + 1) / _WARM_UP_STEPS)
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["scale"]
        margins = self.margins.of(rows, step * self.batch_size) if self.margins else None
        loss = self._step(x, rows, step / len(self.draws), margins)
        with torch.no_grad():
            for weight, anchor in self.anchors if self.weight_decay else ():
                weight.lerp_(anchor, rate * (self.weight_decay or 0))
            for average, weight in zip(self.averages, self.trained, strict=True):
                average.lerp_(weight, 4 / (step + 4))  # it lags by a fifth of the steps so far
        return loss

    def _best_shift(self, logits: np.ndarray) -> float:
        """Unequal margins also move the threshold between two classes. Validation moves it back."""
        validation, lead = self.validation, logits[:, 1] - logits[:, 0]
        assert validation is not None
        shifts = (_SHIFTS * lead.std()).round(4).tolist()
        return max(shifts, key=lambda shift: validation.score((lead + shift > 0).astype(int)))

    @contextmanager
    def _averaged(self) -> Iterator[None]:
        latest = [weight.data for weight in self.trained]
        for weight, average in zip(self.trained, self.averages, strict=True):
            weight.data = average
        yield
        for weight, data in zip(self.trained, latest, strict=True):
            weight.data = data

    def _weights(self) -> Weights:
        featurizer, head = self.network.featurizer, self.network.classifier
        assert isinstance(head, _CentredHead)
        with self._averaged():
            whole = featurizer.network if isinstance(featurizer, TrainedStages) else featurizer
            state = whole.state_dict(prefix="featurizer.")
            weights = {name: value.to("cpu", copy=True) for name, value in state.items()}
            weights |= head.plain()
        weights["classifier.bias"] += torch.tensor(self.shift)
        if isinstance(featurizer, TrainedStages):
            weights[FROZEN_STAGES] = torch.tensor(self.n_frozen)
        return weights


def _frozen_stages(featurizer: nn.Module, trained: int | None) -> int:
    n_stages = len(stages_of(featurizer))
    if trained and trained > n_stages:
        raise InputError(
            f"trained_stages is {trained}, and this backbone has {n_stages}. Give 0 for all of it"
        )
    if trained is None:
        trained = max(round(n_stages / 3), 1)
    return max(n_stages - trained, 0) if trained else 0
