"""Stage two of the two-stage EM: a model of the noise that is too small to memorise it.

P(a | x, y) = softmax(τ·s(x) + b_y) and P(observed | a) = T, fitted by maximum likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from wgdro_plugin.data._observed import MISSING, symmetric_transition

_SHARPNESS_PENALTY = 0.02
_BIAS_PENALTY = 0.05
_CLEAN_PSEUDO_COUNT = 2.0  # imagined correct labels per value: names the latent values
_WRONG_PSEUDO_COUNT = 0.02  # keeps T off the boundary, where its logits would run away
_STARTS = ((0.5, 0.02), (3.0, 0.25))  # (τ, noise rate)
_CHI2_95 = 3.841


@dataclass(frozen=True)
class NoiseModel:
    sharpness: float  # τ
    bias: np.ndarray  # (classes, values)
    transition: np.ndarray  # (true value, observed value)

    def prior(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return softmax(self.sharpness * scores + self.bias[y], axis=1)

    def posterior(self, scores: np.ndarray, y: np.ndarray, attribute: np.ndarray) -> np.ndarray:
        """The belief about each row's true attribute; the prior where its label is MISSING."""
        evidence = np.where((attribute == MISSING)[:, None], 1.0, self.transition.T[attribute])
        joint = np.maximum(self.prior(scores, y), 1e-200) * evidence
        return joint / joint.sum(1, keepdims=True)


class Likelihood:
    """The penalised negative log-likelihood of labelled rows, over the vector (τ, b, logits of T).

    A `transition` or `sharpness` that is given is held fixed.
    """

    def __init__(
        self,
        scores: np.ndarray,
        y: np.ndarray,
        attribute: np.ndarray,
        n_classes: int,
        *,
        transition: np.ndarray | None = None,
        sharpness: float | None = None,
    ) -> None:
        # Rows go last, sorted by (class, label): sums over values and over runs are then fast.
        self.n_rows, self.n_values = scores.shape
        cell = y * self.n_values + attribute
        order = np.argsort(cell, kind="stable")
        self.scores = np.ascontiguousarray(scores[order].T)
        cells, self.run_starts, self.run_lengths = np.unique(
            cell[order], return_index=True, return_counts=True
        )
        self.run_class, self.run_label = np.divmod(cells, self.n_values)
        self.n_classes, self.transition, self.sharpness = n_classes, transition, sharpness
        self.pseudo_counts = symmetric_transition(self.n_values, 1.0) * _WRONG_PSEUDO_COUNT
        np.fill_diagonal(self.pseudo_counts, _CLEAN_PSEUDO_COUNT)

    def fit(self) -> tuple[NoiseModel, float]:
        """The best model over the starts, and its loss."""
        starts = _STARTS if self.transition is None else _STARTS[:1]
        fits = [self._minimize(self.loss, self._start(*start)) for start in starts]
        vector, loss = min(fits, key=lambda fit: fit[1])
        return self.unpack(vector), loss

    def rate(self, model: NoiseModel) -> float:
        """The share of labels that `model` expects to be wrong."""
        return float(self._prior(model).mean(1) @ (1 - model.transition.diagonal()))

    def rate_interval(self, model: NoiseModel) -> tuple[float, float]:
        """The 95% profile-likelihood interval of the rate, around the fitted `model`."""
        best = np.concatenate([[model.sharpness], *model.bias, *np.log(model.transition)])
        return self._interval_end(best, -1), self._interval_end(best, +1)

    def loss(
        self, vector: np.ndarray, pull: tuple[float, float] = (0, 0)
    ) -> tuple[float, np.ndarray]:
        """The loss and its gradient. `pull` = (rate, stiffness) adds a spring on the noise rate."""
        model = self.unpack(vector)
        prior = self._prior(model)
        joint = prior * np.repeat(model.transition[:, self.run_label], self.run_lengths, axis=1)
        marginal = np.maximum(joint.sum(0), 1e-300)
        posterior = joint / marginal
        loss = -np.log(marginal).sum()
        loss += (_SHARPNESS_PENALTY * vector[0] ** 2 + _BIAS_PENALTY * (model.bias**2).sum()) / 2
        by_logit = prior - posterior
        by_transition = np.zeros_like(model.transition)
        if self.transition is None:
            loss -= (self.pseudo_counts * np.log(model.transition)).sum()
            counts = self._sum_runs(posterior, self.run_label, self.n_values).T + self.pseudo_counts
            by_transition = counts.sum(1, keepdims=True) * model.transition - counts
        if pull[1]:
            kept, shares = model.transition.diagonal(), prior.mean(1)
            stretch = shares @ (1 - kept) - pull[0]
            loss += pull[1] * stretch**2 / 2
            force = pull[1] * stretch
            by_logit += force / self.n_rows * prior * (kept @ prior - kept[:, None])
            by_transition -= (
                force * (shares * kept)[:, None] * (np.eye(self.n_values) - model.transition)
            )
        by_sharpness = np.einsum("vn,vn->", by_logit, self.scores) * (self.sharpness is None)
        by_bias = self._sum_runs(by_logit, self.run_class, self.n_classes)
        return loss, np.concatenate(
            [
                [by_sharpness + _SHARPNESS_PENALTY * vector[0]],
                (by_bias + _BIAS_PENALTY * model.bias).ravel(),
                by_transition.ravel(),
            ]
        )

    def unpack(self, vector: np.ndarray) -> NoiseModel:
        rows = vector[1:].reshape(-1, self.n_values)
        learned = np.maximum(softmax(rows[self.n_classes :], axis=1), 1e-300)
        return NoiseModel(
            float(vector[0]) if self.sharpness is None else self.sharpness,
            rows[: self.n_classes],
            learned if self.transition is None else self.transition,
        )

    def _prior(self, model: NoiseModel) -> np.ndarray:
        logits = np.repeat(model.bias[self.run_class].T, self.run_lengths, axis=1)
        logits += model.sharpness * self.scores
        logits -= logits.max(0)
        odds = np.exp(logits, out=logits)
        return odds / odds.sum(0)

    def _sum_runs(self, values: np.ndarray, keys: np.ndarray, n_keys: int) -> np.ndarray:
        """(n_keys, values): the sums of `values` over the rows with each class, or each label."""
        sums = np.zeros((n_keys, self.n_values))
        np.add.at(sums, keys, np.add.reduceat(values, self.run_starts, axis=1).T)
        return sums

    def _start(self, sharpness: float, rate: float) -> np.ndarray:
        counts = np.ones((self.n_classes, self.n_values))
        counts[self.run_class, self.run_label] += self.run_lengths
        bias = np.log(counts) - np.log(counts).mean(1, keepdims=True)
        logits = np.log(symmetric_transition(self.n_values, rate))
        return np.concatenate([[sharpness], *bias, *logits])

    def _minimize(self, loss: Callable, start: np.ndarray) -> tuple[np.ndarray, float]:
        bounds = [(0, None)] + [(None, None)] * (len(start) - 1)
        options = {"maxiter": 200, "ftol": 1e-4 / self.n_rows, "gtol": 1e-3}
        result = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return result.x, float(result.fun)

    def _interval_end(self, best: np.ndarray, direction: int) -> float:
        """Walk the profile likelihood outward, with doubling steps, until it has dropped enough."""
        best_loss, rate = self.loss(best)[0], self.rate(self.unpack(best))
        step = 2 * np.sqrt((rate * (1 - rate) + 1 / self.n_rows) / self.n_rows)
        vector, centre, root_drop = best, rate, 0.0
        while step < 2:
            target = float(np.clip(centre + direction * step, 0, 1))
            pull = (target, 40 / step**2)
            vector, _ = self._minimize(partial(self.loss, pull=pull), vector)
            next_rate = self.rate(self.unpack(vector))
            next_root = np.sqrt(max(2 * (self.loss(vector)[0] - best_loss), 0))
            if next_root >= np.sqrt(_CHI2_95):
                # The root of the drop is close to linear in the rate.
                share = (np.sqrt(_CHI2_95) - root_drop) / (next_root - root_drop)
                return float(rate + share * (next_rate - rate))
            if target in (0, 1):
                break
            rate, root_drop, step = next_rate, next_root, 2 * step
        return float(direction > 0)
