"""What is predicted: a model's outputs, their loss and their score. Importing loads no torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Classification:
    n_outputs: int  # a logit for each class
    figure: ClassVar[str] = "accuracy"  # what reports call a group's result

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

    def shown(self, mean_scores: np.ndarray) -> np.ndarray:
        """The `figure` of rows with these mean scores."""
        return mean_scores

    def ranked(self, mean_scores: np.ndarray) -> np.ndarray:
        """The same, with the sign that makes higher better."""
        return mean_scores


@dataclass(frozen=True)
class Regression:
    """The one output is in standard units of the target, so that one step size suits all data.

    `y` and predictions are in the target's own units.
    """

    mean: float = 0.0
    scale: float = 1.0
    n_outputs: ClassVar[int] = 1
    figure: ClassVar[str] = "error"  # root mean squared

    @classmethod
    def of(cls, y: np.ndarray) -> "Regression":
        return cls(float(y.mean()), float(y.std()) or 1.0)

    def losses(self, outputs: "Tensor", y: "Tensor") -> "Tensor":
        """The squared errors (..., n) of `outputs` (..., n, 1)."""
        return (outputs[..., 0].float() - ((y - self.mean) / self.scale).float()).square()

    def predictions(self, outputs: np.ndarray) -> np.ndarray:
        return self.mean + self.scale * outputs[..., 0].astype(np.float64)

    def scores(self, predictions: np.ndarray, y: np.ndarray) -> np.ndarray:
        return -((predictions - y) ** 2)

    def shown(self, mean_scores: np.ndarray) -> np.ndarray:
        return np.sqrt(np.abs(mean_scores))

    def ranked(self, mean_scores: np.ndarray) -> np.ndarray:
        return -self.shown(mean_scores)


Target = Classification | Regression
