"""What an algorithm is: a loss on a batch, and its settings. The loop belongs to the caller."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.algorithms._method import Method
from wgdro_plugin.data._split import Split
from wgdro_plugin.tasks import Target

Layers = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Task:
    target: Target
    group_sizes: np.ndarray  # each group's mass in the whole training split
    n_features: int  # width of `Batch.features`
    new_network: Callable[[], nn.Module]  # another untrained model from inputs to class logits
    stack: tuple[int, ...] = ()  # leading axes of logits and losses, for models side by side
    train: Split | None = None  # the training rows, in our own loops

    @property
    def n_classes(self) -> int:
        return self.target.n_outputs

    @property
    def n_groups(self) -> int:
        return len(self.group_sizes)


@dataclass(frozen=True)
class Batch:
    x: Tensor
    y: Tensor  # (n,): class codes, or the numbers of a regression
    features: Tensor  # (n, n_features), the input of `classifier`
    logits: Tensor  # (*stack, n, n_classes)
    losses: Tensor  # (*stack, n)
    memberships: Tensor  # (n, n_groups); a row is scaled by its importance weight
    featurizer: Layers
    classifier: Layers
    progress: float  # the share of training that is done
    rows: Tensor | None = None  # (n,) positions in the training split, where the loop knows them


class Algorithm(Method, nn.Module):
    """A loss on a batch. The caller's optimiser also trains the parameters of any submodule.

    Make submodules in ``__init__(self, config, task)``, after ``super().__init__(config, task)``.
    The class method ``estimator(cls, config)`` names the source of the memberships, whose settings
    come with it: "none" (the default, one group), "classes", "given", "smoothing", "em", or yours.

    The `batch` of `loss` has these fields:

    - `x`, `y`: the inputs and classes. A frozen head gets all rows, as principal components.
    - `features`, `logits`, `losses`: (n, n_features), (n, n_classes), and n cross-entropies.
    - `memberships`: (n, groups). Where batches are drawn by group, each row is scaled by its
      importance weight. Groups of less than half a row are left out.
    - `featurizer`, `classifier`: the two parts of the network, to run again.
    - `progress`: the share of training that is done.

    Attributes
    ----------
    group_sizes
        Each group's mass in the whole training split. In a DomainBed loop that only calls
        `update`, an environment counts as one row.
    task
        Has `n_classes`, `n_groups`, `n_features`, and `new_network()`, which makes another model
        from `batch.x` to logits.

    Examples
    --------
    >>> from wgdro_plugin.extend import Algorithm, register
    >>> @register
    ... class HardestHalf(Algorithm):
    ...     def loss(self, batch):
    ...         return batch.losses.topk(len(batch.y) // 2).values.mean()
    >>> HardestHalf.name  # for --algorithm
    'HardestHalf'
    """

    group_sizes: Tensor

    def __init__(self, config: Config, task: Task) -> None:
        super().__init__()
        self.config, self.task = config, task
        sizes = torch.tensor(task.group_sizes, dtype=torch.float32)
        self.register_buffer("group_sizes", sizes, persistent=False)

    def loss(self, batch: Batch) -> Tensor:
        """The objective, with shape `Task.stack`."""
        raise NotImplementedError(f"{self.name} needs a method loss(self, batch)")

    def forward(
        self,
        featurizer: Layers,
        classifier: Layers,
        x: Tensor,
        y: Tensor,
        memberships: Tensor,
        progress: float,
        rows: Tensor | None = None,
        margins: Tensor | None = None,  # (n,): by how much each row's class must lead
    ) -> tuple[Tensor, Batch]:
        """The training step of every loop, up to its optimiser: the objective, and its batch."""
        features = featurizer(x)
        logits = classifier(features)
        reduced = logits
        if margins is not None:
            reduced = logits - margins[:, None] * one_hot(y, self.task.n_classes)
        losses = self.task.target.losses(reduced, y)
        batch = Batch(
            x, y, features, logits, losses, memberships, featurizer, classifier, progress, rows
        )
        loss = self.loss(batch)
        if not isinstance(loss, Tensor) or loss.shape != self.task.stack:
            raise InputError(
                f"the loss of {self.name} must be one number, as a tensor. Take a mean"
            )
        return loss, batch
