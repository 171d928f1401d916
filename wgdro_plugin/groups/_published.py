"""The thesis's learned estimators: Algorithm 2, and the model of section 3.2 for few labels.

Both train a network for P(group | input, class) under a fixed noise matrix. For few labels
that matrix is the identity, so labelled rows keep their label.
"""

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import default_device, progress_bar, seeded
from wgdro_plugin.data._observed import MISSING, symmetric_transition
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._networks import group_network

_ASSUMED_NOISE = 0.1
_BATCH_SIZE = 128


class GroupLearner(nn.Module):
    """Learns one batch at a time, so it also runs online, inside a host's loop."""

    log_evidence: Tensor

    def __init__(
        self,
        estimator: str,
        noise_rate: float | None,
        input_shape: tuple[int, ...],
        n_classes: int,
        n_groups: int,
    ) -> None:
        super().__init__()
        self.network = group_network(estimator, input_shape, n_classes, n_groups)
        few_label = estimator == "few_label"
        rate = 0.0 if few_label else _ASSUMED_NOISE if noise_rate is None else noise_rate
        # Row g is P(observed = g | each true group); the last row serves MISSING.
        evidence = np.vstack([symmetric_transition(n_groups, rate).T, np.ones(n_groups)])
        self.register_buffer("log_evidence", torch.tensor(evidence, dtype=torch.float32).log())
        self.optimizer: torch.optim.Optimizer = torch.optim.Adam(
            self.network.parameters(), lr=1e-3, weight_decay=0 if few_label else 1e-4
        )

    @torch.no_grad()
    def posterior(self, x: Tensor, y: Tensor, observed: Tensor) -> Tensor:
        return self._e_step(self.network(x, y), observed)

    @torch.enable_grad()
    def update(
        self, x: Tensor, y: Tensor, observed: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        """An E-step, whose memberships are returned, and one gradient step of the M-step.

        `weights` undo a sampler that does not draw all rows equally often.
        """
        logits = self.network(x, y)
        memberships = self._e_step(logits.detach(), observed)
        weights = (observed != MISSING).to(logits.dtype) * (1 if weights is None else weights)
        losses = nn.functional.cross_entropy(logits, memberships, reduction="none")
        self.optimizer.zero_grad()
        (weights @ losses / weights.sum().clamp(min=1e-12)).backward()
        self.optimizer.step()
        return memberships

    def _e_step(self, logits: Tensor, observed: Tensor) -> Tensor:
        return (logits + self.log_evidence[observed]).softmax(1)


def fit_published(
    train: Split,
    estimator: str,
    noise_rate: float | None,
    epochs: int,
    seed: int,
    *,
    on_pixels: bool,
) -> GroupEstimate:
    observed, device = train.observed, default_device()
    groups = observed.nameable_groups()
    label = np.where(observed.labeled, np.searchsorted(groups, observed.group), MISSING)
    inputs = train.pixels if on_pixels else train.z.__getitem__

    def batch(rows: np.ndarray) -> list[Tensor]:
        parts = inputs(rows), observed.y[rows], label[rows]
        return [torch.as_tensor(part, device=device) for part in parts]

    shape = tuple(batch(np.arange(1))[0].shape[1:])
    with seeded(seed):
        sizes = observed.space.n_classes, len(groups)
        learner = GroupLearner(estimator, noise_rate, shape, *sizes).to(device)
    rng, labeled = np.random.default_rng(seed), np.flatnonzero(observed.labeled)
    for _ in progress_bar(range(epochs), "group model"):
        for rows in _batches(rng.permutation(labeled)):
            learner.update(*batch(rows))
    memberships = np.zeros((len(train), observed.space.n_groups))
    for rows in _batches(np.arange(len(train))):
        memberships[np.ix_(rows, groups)] = learner.posterior(*batch(rows)).cpu().numpy()
    if estimator == "few_label":
        return GroupEstimate(memberships=memberships)
    wrong = 1 - memberships[labeled, observed.group[labeled]].mean()
    note = "The rate is the posterior share of wrong labels, and leans toward the assumed rate."
    return GroupEstimate(memberships=memberships, noise_rate=float(wrong), note=note)


def _batches(rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, range(_BATCH_SIZE, len(rows), _BATCH_SIZE))
