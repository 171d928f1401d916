"""What keeps fine-tuning from losing to the frozen head. The hosts share it."""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from wgdro_plugin._runtime import one_thread
from wgdro_plugin._settings import Config, typed
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.algorithms._weighted_sums import ERM
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._options import FULL_BATCH_STEP_SIZE
from wgdro_plugin.groups._selection import Validation
from wgdro_plugin.models._base import Candidate, Weights
from wgdro_plugin.models._numpy_head import head_class
from wgdro_plugin.models._options import FROZEN_LR, ModelOptions

_MARGIN = 3.0


def frozen_head(
    algorithm: type[Method],
    train: Split,
    memberships: np.ndarray,
    val: Split,
    validation: Validation,
    config: Config,
) -> Candidate:
    """The model that the same run would choose on frozen features, with the default rates."""
    frozen = {"lr": FROZEN_LR, "weight_decay": None, "steps": None}
    config = config | frozen | {"step_size": FULL_BATCH_STEP_SIZE}
    if algorithm.needs_inputs:
        algorithm = ERM
    kind = head_class(algorithm, train, typed(ModelOptions, config))
    with one_thread(), torch.enable_grad():
        head = kind(algorithm, train, memberships, val, config)
        candidates = chain.from_iterable(map(head.train_round, range(head.n_rounds)))
        chosen = max(candidates, key=lambda candidate: validation.score(candidate.predictions))
    return replace(chosen, position={"epoch": 0, "step": 0}, row_losses=None)


@torch.no_grad()
def start_at(classifier: nn.Linear, head: Weights) -> None:
    classifier.weight.copy_(torch.tensor(head["classifier.weight"]))
    classifier.bias.copy_(torch.tensor(head["classifier.bias"]))


@dataclass(frozen=True)
class Margins:
    """A row that is drawn often is soon memorised, so it must be right by more than the others."""

    probabilities: np.ndarray  # of each training row, per draw

    def of(self, rows: np.ndarray, n_draws: int) -> Tensor:
        """In logits. Zero at first, and for the rows of the largest group."""
        least = self.probabilities[self.probabilities > 0].min()
        shown = np.log1p(n_draws * self.probabilities[rows]) - np.log1p(n_draws * least)
        return torch.tensor(_MARGIN * shown, dtype=torch.float32)
