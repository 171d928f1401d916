"""Verified rows have the last word: a logistic fit of their values to all else that is known.

It conditions on the inputs, the class and the labels, so it holds however those chose the rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups.label_model._sources import Sources

_WEIGHT_SPREAD = 0.5
# A sample shows each class's shares. Chosen rows lie at the edges, and say less of the middle.
_OFFSET_SPREADS, _FULL_SAMPLE = (0.5, 3.0), 300
_MOST_LOG_ODDS = 3.0  # of one label, before the fit: verified rows may contradict any


@dataclass(frozen=True)
class Correction:
    weights: np.ndarray  # one for each of the terms, the labels' last
    by_class: np.ndarray  # (classes, values)
    by_label: np.ndarray  # (values + 1, values); the last row serves MISSING

    @classmethod
    def fit(
        cls, rows: Sources, priors: list[np.ndarray], likelihood: np.ndarray, start: list[float]
    ) -> "Correction":
        """`priors` are logits, whose weights stay near `start` where the rows say little."""
        own, k = np.flatnonzero(rows.verified != MISSING), rows.n_values
        terms = np.array([term[own] for term in (*priors, _log_odds(rows, likelihood))])
        truth, label = one_hot(rows.verified[own], k), rows.label[own] % (k + 1)
        classes, labels = indicator(rows.y[own], rows.n_classes), indicator(label, k + 1)
        spread = np.interp(rows.sampled.sum() ** 0.5, (0, _FULL_SAMPLE**0.5), _OFFSET_SPREADS)

        def unpacked(vector: np.ndarray) -> "Correction":
            offsets = spread * vector[len(terms) :].reshape(-1, k)
            weights = np.append(start, 1) + _WEIGHT_SPREAD * vector[: len(terms)]
            return cls(weights, offsets[: rows.n_classes], offsets[rows.n_classes :])

        def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
            model = unpacked(vector)
            logits = np.tensordot(model.weights, terms, 1) + model.by_class[rows.y[own]]
            logs = log_softmax(logits + model.by_label[label], axis=1)
            excess = np.exp(logs) - truth
            by_offset = spread * np.vstack([classes @ excess, labels @ excess])
            gradient = np.append(_WEIGHT_SPREAD * np.tensordot(terms, excess), by_offset)
            return vector @ vector / 2 - (truth * logs).sum(), gradient + vector

        size = len(terms) + (rows.n_classes + k + 1) * k
        return unpacked(minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B").x)

    def applied(
        self, rows: Sources, priors: list[np.ndarray], likelihood: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The corrected logits, and the likelihood of the labels."""
        logits = np.tensordot(self.weights[:-1], priors, 1) + self.by_class[rows.y]
        logs = self.weights[-1] * _log_odds(rows, likelihood)
        logs += self.by_label[rows.label] - self.by_label[MISSING]
        return logits + self.by_label[MISSING], np.exp(logs - logs.max(1, keepdims=True))


def _log_odds(rows: Sources, likelihood: np.ndarray) -> np.ndarray:
    least = np.exp(-_MOST_LOG_ODDS * (rows.labels != MISSING).sum(1, keepdims=True).clip(max=10))
    return np.log(np.maximum(likelihood / likelihood.max(1, keepdims=True), least))
