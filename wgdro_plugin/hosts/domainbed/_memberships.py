"""Each batch's memberships: estimated beforehand where we know its rows, and else online."""

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._errors import InputError
from wgdro_plugin._runtime import default_device, one_thread
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._base import Algorithm
from wgdro_plugin.data._observed import MISSING, GroupSpace, Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimators import estimate_memberships, hardened
from wgdro_plugin.groups._published import GroupLearner
from wgdro_plugin.hosts.domainbed._rows import outputs
from wgdro_plugin.hosts.domainbed._run import Draws, Run, tell
from wgdro_plugin.models import _sampling
from wgdro_plugin.training._fit import without_empty_groups
from wgdro_plugin.training._summary import estimate_figures, noise_sentence

PUBLISHED = ("em_published", "few_label")
_GROUP_FREE = ("none", "classes")


class ByRow:
    """Estimates every training row's memberships, and has the loaders draw by them."""

    def __init__(
        self,
        algorithm: type[Algorithm],
        config: Config,
        run: Run,
        draws: Draws,
        featurizer: nn.Module,
    ) -> None:
        estimator, train = algorithm.estimator(config), run.splits["train"]
        if estimator == "em":
            _embed(run, featurizer)
        with one_thread():
            fitted = estimate_memberships(estimator, train, config)
            if run.evaluation:
                uses_groups = estimator not in _GROUP_FREE
                run.evaluation.select_by(
                    algorithm.selection(config), fitted if uses_groups else None
                )
        estimate = fitted[0]
        if remark := f"{noise_sentence(estimate_figures(estimate))} {estimate.note}".strip():
            tell(remark)
        memberships = without_empty_groups(estimate.memberships)
        draws.probabilities = _sampling.balanced_probabilities(memberships)
        corrected = _sampling.importance_corrected(memberships, draws.probabilities)
        self.memberships = torch.tensor(corrected, dtype=torch.float32)
        self.y, self.draws = torch.tensor(train.observed.y), draws
        self.n_groups, self.noise_rate = memberships.shape[1], estimate.noise_rate

    def of_batch(self, y: Tensor) -> Tensor:
        positions = torch.from_numpy(self.draws.latest_positions())
        if self.y[positions].tolist() != y.tolist():
            raise InputError(
                "these minibatches are not the loaders' latest. Pass each step's to update, "
                "unchanged and in order"
            )
        return self.memberships[positions].to(y.device)


class ByEnvironment(nn.Module):
    """An example's environment is its observed group. EM is then the thesis's Algorithm 2."""

    def __init__(
        self,
        algorithm: type[Algorithm],
        config: Config,
        n_classes: int,
        labeled: list[bool],
        sizes: list[int],
    ) -> None:
        """`labeled` and `sizes` describe the training environments."""
        super().__init__()
        self.falls_back = algorithm.estimator(config) == "em"
        if self.falls_back:
            choices = [choice for setting in algorithm.settings for choice in setting.choices]
            config = config | {"group_estimator": next(c for c in choices if c in PUBLISHED)}
        self.estimator, self.config = algorithm.estimator(config), config
        self.space = GroupSpace(n_classes, sum(labeled), by_class=False)
        self.labels = torch.tensor(np.where(labeled, np.cumsum(labeled) - 1, MISSING))
        self.shares = torch.tensor(sizes) / sum(sizes)
        self.n_groups = {"none": 1, "classes": n_classes}.get(self.estimator, sum(labeled))
        self.learner: GroupLearner | None = None  # a model that only predicts needs none

    def start_learner(self, input_shape: tuple[int, ...], device: torch.device) -> GroupLearner:
        sizes = self.space.n_classes, self.space.n_groups
        self.learner = GroupLearner(self.config, input_shape, *sizes).to(device)
        return self.learner

    def of_batch(self, x: Tensor, y: Tensor, lengths: list[int]) -> Tensor:
        if len(lengths) != len(self.labels):
            raise InputError(
                f"update got {len(lengths)} minibatches for {len(self.labels)} environments. "
                "Pass one for each"
            )
        counts = torch.tensor(lengths)
        label = self.labels.repeat_interleave(counts)
        # Equal batches overstate the small environments.
        weights = (self.shares / counts).repeat_interleave(counts).to(y.device)
        if self.estimator in PUBLISHED:
            memberships = self._learned(x, y, label.to(y.device), weights)
        else:
            observed = Observed(y.cpu().numpy(), label.numpy(), self.space)
            batch = Split(np.empty((len(y), 0)), observed)
            estimate, _ = estimate_memberships(self.estimator, batch, self.config)
            memberships = weights.new_tensor(estimate.memberships)
        return memberships * weights[:, None]

    def _learned(self, x: Tensor, y: Tensor, label: Tensor, weights: Tensor) -> Tensor:
        if self.learner is None and self.falls_back:
            tell(f"this loop hides its training set, so {self.estimator} runs in place of em")
        learner = self.learner or self.start_learner(tuple(x.shape[1:]), x.device)
        memberships = learner.update(x, y, label, weights)
        if self.config["hard_assignments"]:
            return weights.new_tensor(hardened(memberships.cpu().numpy()))
        return memberships


def _embed(run: Run, featurizer: nn.Module) -> None:
    """Images get the features of the algorithm's own network, before it is trained."""
    device = default_device()
    featurizer.to(device).eval()
    for name, split in run.splits.items():
        examples = run.examples[name]
        if not (isinstance(split.inputs, np.ndarray) and split.inputs.size):
            tell(f"reading {len(examples):,} {name} examples, to estimate their groups")
            split.features = outputs(featurizer, examples, device, run.n_workers)
    featurizer.train()
