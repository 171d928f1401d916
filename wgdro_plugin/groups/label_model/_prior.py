"""P(value | input, class): a probe's scores, and each class's shares of the values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups.label_model._labeled import Fit, Labeled
from wgdro_plugin.groups.label_model._probe import Probe
from wgdro_plugin.groups.label_model._sources import Sources

_MOST_STEPS, _LEAST_MOVE = 50, 1e-3
_PADDING = 5.0  # imagined rows of each class, with the shares that the fit saw


@dataclass(frozen=True)
class Prior:
    probe: Probe
    slopes: np.ndarray  # (values, values): from its scores to logits
    bias: np.ndarray  # (classes, values)
    shares: np.ndarray  # (classes, values): the mean prior of the rows that set the bias

    @property
    def is_blind(self) -> bool:
        return not (self.slopes.any() and self.probe.weights.any())

    def scored(self, rows: Sources) -> "Scored":
        """For rows that the probe has not seen."""
        return Scored(self, self.probe.scores(rows.z) @ self.slopes + self.bias[rows.y])


class Scored(NamedTuple):
    """A prior, and its logits for some rows, each from a probe that has not seen it."""

    prior: Prior
    logits: np.ndarray

    @classmethod
    def of(cls, labeled: Labeled, fit: Fit) -> "Scored":
        """Each class takes its bias from the split that has more of its labels."""
        rows, (probe, own), model = labeled.rows, fit.scored, fit.model
        scores, n = np.empty((len(rows.y), rows.n_values)), rows.n_classes
        scores[labeled.mask], scores[~labeled.mask] = own, probe.scores(rows.z[~labeled.mask])
        counts = np.bincount(labeled.context, minlength=2 * n)
        contexts = np.arange(n) + n * (counts[n:] > counts[:n])
        logits = scores @ model.slopes + model.bias[contexts][rows.y]
        shares = (indicator(rows.context, 2 * n) @ softmax(logits, axis=1))[contexts] + 1e-3
        return cls(Prior(probe, model.slopes, model.bias[contexts], normalized(shares)), logits)

    def adapted(self, rows: Sources, likelihood: np.ndarray) -> np.ndarray:
        """The logits at each split's own shares, by EM (Saerens et al. 2002). It needs no label."""
        shares = np.tile(self.prior.shares, (2, 1))
        joint, odds = posterior(self.logits, likelihood), np.ones_like(shares)
        contexts = indicator(rows.context, len(shares))
        for _ in range(_MOST_STEPS):
            counts = contexts @ normalized(joint * odds[rows.context]) + _PADDING * shares
            odds, before = normalized(counts) / shares, odds
            if np.abs(np.log(odds / before)).max() < _LEAST_MOVE:
                break
        return self.logits + np.log(odds)[rows.context]


def posterior(logits: np.ndarray, likelihood: ArrayLike = 1) -> np.ndarray:
    return normalized(np.maximum(softmax(logits, axis=1), 1e-150) * likelihood)


def normalized(counts: np.ndarray) -> np.ndarray:
    return counts / np.einsum("...k->...", counts)[..., None]  # quicker than sum on a short axis


def leads(logits: np.ndarray) -> np.ndarray:
    """How far each value's logit lies above the best of the others."""
    second, first = np.sort(np.pad(logits, ((0, 0), (1, 0)), "minimum"))[:, -2:].T[..., None]
    return logits - np.where(logits == first, second, first)
