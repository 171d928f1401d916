"""What is predicted: a model's outputs, their loss and their score. Importing loads no torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Classification:
    n_outputs: int  # a logit for each class

    def losses(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """The cross-entropies (..., n) of `outputs` (..., n, n_outputs)."""
        from torch.nn.functional import cross_entropy

        outputs = outputs.float() if outputs.element_size() < 4 else outputs
        if outputs.dim() == 2 and outputs.is_contiguous():
            return cross_entropy(outputs, y, reduction="none")
        by_class = outputs.transpose(-1, -2).reshape(-1, self.n_outputs, len(y))
        losses = cross_entropy(by_class, y.expand(len(by_class), -1), reduction="none")
        return losses.reshape(outputs.shape[:-1])

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(-1)

    def scores(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        """One for each row; higher is better. A group's score is their mean."""
        return predictions == y
