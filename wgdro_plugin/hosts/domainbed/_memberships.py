"""Each batch's memberships: estimated beforehand where we know its rows, and else online.

The thesis's estimators run online, with environments weighted by their size. Their model is a CNN
on images, and linear on features, on windows' statistics and on images under 8 pixels a side. A
loop that only calls `update(minibatches)` gets the same. On a stock dataset, a file of memberships
lists the training domains' rows, one domain after another.
"""

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data._observed import MISSING, GroupSpace, Observed
from wgdro_plugin.data._split import Examples, Split
from wgdro_plugin.groups._estimators import hardened
from wgdro_plugin.groups._pipeline import estimator_for, find_groups
from wgdro_plugin.groups._published import GroupLearner
from wgdro_plugin.groups.estimators._em import EM
from wgdro_plugin.groups.estimators._plain import Classes
from wgdro_plugin.groups.estimators._thesis import ThesisEstimator
from wgdro_plugin.hosts._groups import HostOptions
from wgdro_plugin.hosts.domainbed._run import Run, tell
from wgdro_plugin.models._sampling import Sampling

_MIN_CNN_SIDE = 8


def runs_online(config: Config, algorithm: type[Method]) -> bool:
    return issubclass(estimator_for(config, algorithm), ThesisEstimator)


class ByRow:
    """Estimates every training row's memberships, and has the loaders draw by them."""

    def __init__(self, algorithm: type[Method], config: Config, run: Run) -> None:
        self.groups = groups = run.find_groups(config, algorithm)
        sampling = Sampling.of(groups.memberships, balanced=True)
        run.draws.probabilities = sampling.probabilities
        self.memberships, self.group_sizes = sampling.memberships, sampling.group_sizes
        self.y, self.draws = torch.tensor(run.train.observed.y), run.draws
        self.noise_rate = groups.known_noise_rate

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
        algorithm: type[Method],
        config: Config,
        n_classes: int,
        labeled: list[bool],
        sizes: list[int],
    ) -> None:
        """`labeled` and `sizes` describe the training environments."""
        super().__init__()
        self.algorithm, self.config, self.options = algorithm, config, typed(HostOptions, config)
        self.estimator = estimator_for(config, algorithm)
        self.online = self.estimator.name if runs_online(config, algorithm) else None
        if self.estimator is EM:
            few = any("few_label" in setting.choices for setting in algorithm.settings)
            self.online = "few_label" if few else "em_published"
        self.space = GroupSpace(n_classes, sum(labeled), by_class=False)
        self.labels = torch.tensor(np.where(labeled, np.cumsum(labeled) - 1, MISSING))
        self.shares = torch.tensor(sizes) / sum(sizes)
        self.group_sizes = np.array(sizes, float)[labeled]
        if not self.estimator.reads_labels:
            n_groups = n_classes if self.estimator is Classes else 1
            self.group_sizes = np.full(n_groups, sum(sizes) / n_groups)
        self.learner: GroupLearner | None = None  # a model that only predicts needs none

    def start_learner(self, x: Tensor) -> GroupLearner:
        sizes = self.space.n_classes, self.space.n_groups
        rate, shape = self.options.noise_rate, tuple(_learners_inputs(x).shape[1:])
        self.learner = GroupLearner(str(self.online), rate, shape, *sizes).to(x.device)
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
        if self.online:
            memberships = self._learned(x, y, label.to(y.device), weights)
        elif self.estimator.reads_features or self.options.memberships:
            raise InputError(
                "this loop hides its training set, which these memberships need. Use "
                "domainbed.scripts.train"
            )
        else:
            observed = Observed(y.cpu().numpy(), label.numpy(), self.space)
            batch = Split(np.empty((len(y), 0)), observed)
            memberships = find_groups(batch, None, self.config, self.algorithm).estimate.memberships
        return weights.new_tensor(memberships) * weights[:, None]

    def _learned(self, x: Tensor, y: Tensor, label: Tensor, weights: Tensor) -> np.ndarray:
        if self.learner is None and self.estimator is EM:
            tell(f"this loop hides its training set, so {self.online} runs in place of em")
        learner = self.learner or self.start_learner(x)
        memberships = learner.update(_learners_inputs(x), y, label, weights).cpu().numpy()
        return hardened(memberships) if self.options.hard_assignments else memberships


def _learners_inputs(x: Tensor) -> Tensor:
    """What the thesis's CNN cannot take, such as a window, is summarised as in `wgdro train`."""
    if x.dim() == 4 and min(x.shape[2:]) >= _MIN_CNN_SIDE:
        return x
    return x.new_tensor(Examples(x.numpy(force=True)).features)
