"""The default recipe of fine-tuning: small steps from the frozen head, which stays a candidate.

Balanced batches show a rare row many times an epoch. A network memorises it, and then leans on the
shortcut again. Against that:

1. Training starts from the frozen head, as step 0, so the validation score never falls below it.
2. Only the last stages train, with batch-norm statistics fixed. Adam's steps are a share of each
   tensor's size, so one `lr` suits any backbone. Weight decay pulls toward the start.
3. A row that was drawn k times must be right by 3 log((1 + k) / (1 + k0)) in its logit, where k0
   is the largest group's k. Shuffled batches, numeric targets and methods that change their inputs
   get no margins.
4. An image that is drawn again is cropped to 70% to 100% of each side, or if it is seen whole,
   shrunk by as much and moved. Text has its encoder's dropout.
5. A running average of the weights is evaluated. With margins and two classes, validation also
   chooses among nine thresholds, which results.jsonl records as `threshold_shift`.
"""

import copy
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import default_device
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.algorithms._weighted_sums import ERM
from wgdro_plugin.backbones._image_format import View
from wgdro_plugin.backbones._stages import TrainedStages, freeze, stages_of
from wgdro_plugin.data._split import Split
from wgdro_plugin.models._base import Candidate, Weights
from wgdro_plugin.models._batches import BatchLoader, BatchRequest
from wgdro_plugin.models._minibatch import MinibatchModel, RoundPlan, Step
from wgdro_plugin.models._network import Network, as_arrays, outputs
from wgdro_plugin.models._options import ModelOptions
from wgdro_plugin.models._stored import FROZEN_STAGES
from wgdro_plugin.models._warm_start import Margins, frozen_head, start_at
from wgdro_plugin.tasks import Classification

_MIN_STEPS = 120  # where `epochs` is not given
_MIN_STEPS_PER_ROUND = 15
_WARM_UP_STEPS = 8
_MIN_SCALE = 0.01  # of a tensor's steps, which would be none where it starts at zero
_SHIFTS = np.array([0, -1, 1, -2, 2, -3, 3, -4, 4]) / 10  # in deviations of the logit


class _CentredHead(nn.Linear):
    """Without the features' common offset, a step on a weight does not move the threshold."""

    centre: Tensor

    def __init__(self, head: Weights, centre: np.ndarray) -> None:
        super().__init__(*head["classifier.weight"].shape[::-1])
        self.register_buffer("centre", torch.tensor(centre).float())
        bias = head["classifier.bias"] + head["classifier.weight"] @ centre
        start_at(self, head | {"classifier.bias": bias})

    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features - self.centre)

    def plain(self) -> dict[str, Tensor]:
        weight, bias = self.weight.detach().double(), self.bias.detach().double()
        bias = bias - weight @ self.centre.double()
        return {"classifier.weight": weight, "classifier.bias": bias}


class Anchored(MinibatchModel):
    def prepare(self, memberships: np.ndarray) -> None:
        self.frozen_head = partial(self._frozen_head, memberships)
        self.head, self.networks = self.frozen_head(self.method), list[Network]()
        self._cut()
        self._build(memberships, self._network_from(self.head))
        self.trained = [weight for weight in self.network.parameters() if weight.requires_grad]
        self.averages = [weight.detach().clone() for weight in self.trained]
        self._draw()
        featurizer = self.network.featurizer
        stages = featurizer if isinstance(featurizer, TrainedStages) else None
        self.loader = BatchLoader(self.train, stages)
        self.val_loader = BatchLoader(self.val, stages)
        probabilities, self.margins = self.sampling.probabilities, None
        if probabilities is not None and isinstance(self.target, Classification):
            self.margins = None if self.method.needs_inputs else Margins(probabilities)

    def train_round(self, index: int) -> list[Candidate]:
        return super().train_round(index) if index else [self.head]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"averages": self.averages}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.averages = [average.to(self.device) for average in state["averages"]]

    @staticmethod
    def check(algorithm: type[Method], train: Split, options: ModelOptions) -> None:
        if options.lr * (options.weight_decay or 0) >= 1:
            raise InputError("lr × weight_decay is 1 or more, which undoes every step. Lower one")
        if options.trained_stages and train.backbone:
            _frozen_stages(train.backbone.network(), options.trained_stages)

    def _frozen_head(self, memberships: np.ndarray, algorithm: type[Method]) -> Candidate:
        assert self.validation is not None
        splits = self.train, memberships, self.val
        return frozen_head(algorithm, *splits, self.validation, self.method_config)

    def _cut(self) -> None:
        backbone, inputs = self.train.backbone, self.train.inputs
        assert backbone is not None
        featurizer = backbone.network().to(default_device())
        self.n_frozen = _frozen_stages(featurizer, self.options.trained_stages)
        freeze(featurizer, self.n_frozen)
        stages = None
        example = backbone.example(inputs)  # this loads what the loader's thread needs
        if self.n_frozen and not self.method.needs_inputs:
            stages = TrainedStages.of(featurizer, self.n_frozen, example)
        self.pretrained = stages or featurizer

    def _network_from(self, head: Candidate) -> Network:
        network = Network(copy.deepcopy(self.pretrained), self.target.n_outputs)
        centre = self.train.features.mean(0, dtype=np.float64)
        network.classifier = _CentredHead(head.weights(), centre)
        self.networks.append(network)
        return network

    def _new_network(self) -> Network:
        """An algorithm's second network, such as JTT's first model, starts as plain training's."""
        return self._network_from(self._plain_head)

    @cached_property
    def _plain_head(self) -> Candidate:
        return self.frozen_head(ERM)

    def _new_optimizer(self) -> torch.optim.Optimizer:
        """Steps are a share of each tensor's size, which differs widely between backbones."""
        pretrained = {id(weight) for network in self.networks for weight in network.parameters()}
        self.anchors, groups = [], []
        for weight in (weight for weight in self.modules.parameters() if weight.requires_grad):
            scale = 1.0
            if id(weight) in pretrained:
                self.anchors.append((weight, weight.detach().clone()))
                if not any(weight is network.classifier.bias for network in self.networks):
                    scale = max(float(weight.detach().square().mean().sqrt()), _MIN_SCALE)
            groups.append({"params": [weight], "scale": scale})
        return torch.optim.Adam(groups, fused=True)

    def _draw(self) -> None:
        """Every draw is fixed beforehand, so a resumed run draws what it would have drawn."""
        batch_size = self.options.batch_size
        self.steps_per_epoch = -(-len(self.train) // batch_size)
        epochs = self.options.epochs or math.ceil(_MIN_STEPS / self.steps_per_epoch)
        rng = np.random.default_rng(self.options.seed)
        self.draws = [b for _ in range(epochs) for b in self.sampling.epoch(batch_size, rng)]
        self.first_step = np.empty(len(self.train), int)
        for step, rows in reversed(list(enumerate(self.draws))):
            self.first_step[rows] = step
        # Evaluations should take no more than a third of the time.
        between = max(_MIN_STEPS_PER_ROUND, len(self.val) / batch_size / 1.5)
        n_evaluations = max(round(len(self.draws) / between), epochs)
        evenly = np.linspace(0, len(self.draws), n_evaluations + 1)
        self.eval_steps = evenly.round().astype(int).tolist()
        self.n_rounds = len(self.eval_steps)

    def _plan(self, index: int) -> RoundPlan:
        start, stop = self.eval_steps[index - 1 : index + 1]
        seed = int(np.random.default_rng([self.options.seed, index]).integers(2**31))
        position = {"epoch": math.ceil(stop / self.steps_per_epoch), "step": stop}
        return RoundPlan([[self._planned(number) for number in range(start, stop)]], seed, position)

    def _planned(self, number: int) -> Step:
        rows, lr = self.draws[number], self.options.lr * min(1, (number + 1) / _WARM_UP_STEPS)
        margins = self.margins.of(rows, number * self.options.batch_size) if self.margins else None
        return Step(number, rows, number / len(self.draws), lr, margins)

    def _inputs(self, steps: list[Step]) -> Iterable[Tensor]:
        return self.loader.batches(map(self._request, steps))

    def _request(self, step: Step) -> BatchRequest:
        """An image is plain in the first step that draws it, and varied from then on."""
        if self.options.augment == "none":
            return BatchRequest(step.rows, {})
        varied = np.flatnonzero(self.first_step[step.rows] < step.number).tolist()
        seed, mirrors = (self.options.seed, step.number), self.options.augment == "crop_flip"
        return BatchRequest(step.rows, {place: View((*seed, place), mirrors) for place in varied})

    def _start_pass(self, number: int) -> None:
        """Batch statistics would undo the frozen head at once. Frozen stages have no dropout."""
        self.modules.train()
        for module in (module for network in self.networks for module in network.modules()):
            weights = list(module.parameters())
            if isinstance(module, nn.modules.batchnorm._BatchNorm) or (
                weights and not any(weight.requires_grad for weight in weights)
            ):
                module.eval()

    def _step(self, step: Step, x: Tensor) -> Tensor:
        loss, decay = super()._step(step, x), self.options.weight_decay or 0
        with torch.no_grad():
            for weight, anchor in self.anchors if decay else ():
                weight.lerp_(anchor, step.lr * decay)
            for average, weight in zip(self.averages, self.trained, strict=True):
                average.lerp_(weight, 4 / (step.number + 4))  # it lags by a fifth of the steps
        return loss

    def _evaluate(self) -> tuple[np.ndarray, dict[str, Any]]:
        with self._averaged():
            found = outputs(self.network, self.val_loader.in_order())
        self.shift, chosen = np.zeros(found.shape[1]), {}
        if self.margins and len(self.shift) == 2:
            self.shift[1] = chosen["threshold_shift"] = self._best_shift(found)
        return found + self.shift, chosen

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
            weights = as_arrays(whole.state_dict(prefix="featurizer.") | head.plain())
        weights["classifier.bias"] += self.shift
        if isinstance(featurizer, TrainedStages):
            weights[FROZEN_STAGES] = np.array(self.n_frozen)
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
