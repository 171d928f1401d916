"""Which rows are drawn, and with what memberships."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from wgdro_plugin.models._base import trained_groups


@dataclass(frozen=True)
class Sampling:
    probabilities: np.ndarray | None  # each row's chance per draw; None for a shuffle
    memberships: Tensor  # under which those draws give each group's usual mean loss
    group_sizes: np.ndarray

    @classmethod
    def of(cls, memberships: np.ndarray, *, balanced: bool) -> "Sampling":
        """A `balanced` draw picks a group evenly, and then one of its members."""
        memberships = memberships[:, trained_groups(memberships)]
        sizes, probabilities = memberships.sum(0), None
        if balanced:
            probabilities = memberships @ (1 / sizes)
            probabilities /= probabilities.sum()
            draws = len(probabilities) * probabilities[:, None]
            corrected = np.zeros_like(memberships)
            memberships = np.divide(memberships, draws, out=corrected, where=draws > 0)
        return cls(probabilities, torch.tensor(memberships, dtype=torch.float32), sizes)

    def epoch(self, batch_size: int, rng: np.random.Generator) -> list[np.ndarray]:
        """As many draws as there are rows, in batches of nearly equal size."""
        n, probabilities = len(self.memberships), self.probabilities
        rows = rng.permutation(n) if probabilities is None else rng.choice(n, n, p=probabilities)
        return np.array_split(rows, -(-n // batch_size))
