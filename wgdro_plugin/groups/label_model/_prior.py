"""P(value | input, class): a probe's scores, and each class's shares of the values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups.label_model._kernel_probe import KernelProbe
from wgdro_plugin.groups.label_model._linear_probe import LinearProbe
from wgdro_plugin.groups.label_model._sources import Sources

Probe = LinearProbe | KernelProbe
_MOST_STEPS, _LEAST_MOVE = 50, 1e-3
_PADDING = 5.0  # imagined rows of each class, with the shares that the fit saw


@dataclass(frozen=True)
class Prior:
    probe: Probe
    slopes: np.ndarray  # (values, values): from its scores to logits
    bias: np.ndarray  # (classes, values)
    shares: np.ndarray  # (classes, values): the mean prior of the rows that set the bias

    def logits(self, rows: Sources) -> np.ndarray:
        """For rows that the probe has not seen."""
        return self.probe.scores(rows.z) @ self.slopes + self.bias[rows.y]

    def adapted(self, logits: np.ndarray, rows: Sources, likelihood: np.ndarray) -> np.ndarray:
        """With each split's own shares, fitted by EM (Saerens et al. 2002). It needs no label."""
        shares, contexts = np.tile(self.shares, (2, 1)), indicator(rows.context, 2 * rows.n_classes)
        joint, odds = posterior(logits, likelihood), np.ones_like(shares)
        for _ in range(_MOST_STEPS):
            tilted = joint * odds[rows.context]
            counts = contexts @ (tilted / tilted.sum(1, keepdims=True)) + _PADDING * shares
            odds, before = counts / counts.sum(1, keepdims=True) / shares, odds
            if np.abs(np.log(odds / before)).max() < _LEAST_MOVE:
                break
        return logits + np.log(odds)[rows.context]


class Scored(NamedTuple):
    """A prior, and its logits for the rows that it was fitted to: each unseen by its probe."""

    prior: Prior
    logits: np.ndarray

    @classmethod
    def of(
        cls,
        probe: Probe,
        slopes: np.ndarray,
        scores: np.ndarray,
        bias: np.ndarray,  # (contexts, values)
        rows: Sources,
        labeled: np.ndarray,
    ) -> "Scored":
        """Each class takes its bias from the split that has more of its labels."""
        n = rows.n_classes
        counts = np.bincount(rows.context[labeled], minlength=2 * n)
        contexts = np.arange(n) + n * (counts[n:] > counts[:n])
        logits = scores @ slopes + bias[contexts][rows.y]
        shares = (indicator(rows.context, 2 * n) @ softmax(logits, axis=1))[contexts] + 1e-3
        shares /= shares.sum(1, keepdims=True)
        return cls(Prior(probe, slopes, bias[contexts], shares), logits)

    @property
    def is_blind(self) -> bool:
        return not self.prior.slopes.any()


def posterior(logits: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    joint = np.maximum(softmax(logits, axis=1), 1e-150) * likelihood
    return joint / joint.sum(1, keepdims=True)


def leads(logits: np.ndarray) -> np.ndarray:
    """How far each row's likeliest value lies above the next: how clear the row is."""
    second, first = np.sort(np.pad(logits, ((0, 0), (1, 0)), "minimum"))[:, -2:].T
    return first - second
