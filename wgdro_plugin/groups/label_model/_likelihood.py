"""From a probe's scores to one source's labels, by a model too small to memorise their noise.

P(a | x, y) = softmax(s(x)·(τI + M) + b_y) and P(observed | a) = T, fitted by maximum likelihood.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from wgdro_plugin.data._observed import symmetric_transition

NEVER = -1  # in a pattern: a mistake that does not occur
_SHARPNESS_PENALTY = 0.02
_MIXING_PENALTY = 0.3
_BIAS_PENALTY = 0.05
_CLEAN_PSEUDO_COUNT = 2.0  # imagined correct labels per value: names the latent values
_WRONG_PSEUDO_COUNT = 0.02  # keeps T off the boundary, where its logits would run away
_ROWS_PER_MIXING_ENTRY = 5  # with fewer, M is diagonal
_STARTS = ((0.5, 0.02), (3.0, 0.25))  # (τ, noise rate)
_LEAST_PROGRESS = 1e-3  # in log-likelihood, of one iteration, for each 100 parameters
_CHI2_95 = 3.841


@dataclass(frozen=True)
class Parameters:
    sharpness: float  # τ
    bias: np.ndarray  # (classes, values)
    transition: np.ndarray  # (true value, observed value)
    mixing: np.ndarray | None = None  # M; two values have one score between them, and need none

    @property
    def slopes(self) -> np.ndarray:
        """τI + M."""
        slopes = self.sharpness * np.eye(len(self.transition))
        return slopes if self.mixing is None else slopes + self.mixing

    def prior(self, scores: np.ndarray, y: np.ndarray) -> np.ndarray:
        return softmax(scores @ self.slopes + self.bias[y], axis=1)


def shared_pattern(n_values: int) -> np.ndarray:
    """All mistakes have one rate."""
    return np.eye(n_values, dtype=int) * NEVER


def plain_pattern(n_values: int) -> np.ndarray:
    """The mistakes that are looked for first: both of two values, or one rate among more."""
    return np.array([[NEVER, 0], [1, NEVER]]) if n_values == 2 else shared_pattern(n_values)


class Likelihood:
    """The penalised negative log-likelihood of labelled rows, over the vector (τ, M, b, odds).

    Mistakes with the same number in `pattern` have the same odds against the right label. A
    `transition` or `sharpness` that is given is held fixed; the latter also leaves M out.
    """

    def __init__(
        self,
        scores: np.ndarray,
        y: np.ndarray,
        attribute: np.ndarray,
        n_classes: int,
        *,
        transition: np.ndarray | None = None,
        pattern: np.ndarray | None = None,
        sharpness: float | None = None,
        evidence: np.ndarray | None = None,  # (rows, values): a further, fixed likelihood
    ) -> None:
        # Rows go last, sorted by (class, label): sums over values and over runs are then fast.
        self.n_rows, self.n_values = n_rows, k = scores.shape
        cell = y * k + attribute
        order = np.argsort(cell, kind="stable")
        self.scores = np.ascontiguousarray(scores[order].T)
        self.evidence = None if evidence is None else np.ascontiguousarray(evidence[order].T)
        cells, self.run_starts, self.run_lengths = np.unique(
            cell[order], return_index=True, return_counts=True
        )
        self.run_class, self.run_label = np.divmod(cells, k)
        self.n_classes, self.transition, self.sharpness = n_classes, transition, sharpness
        self.pattern = plain_pattern(k) if pattern is None else pattern
        self.occurs = (self.pattern != NEVER) & (transition is None)
        self.pseudo_counts = self.occurs * _WRONG_PSEUDO_COUNT / max(k - 1, 1)
        self.pseudo_counts += np.eye(k) * _CLEAN_PSEUDO_COUNT * (transition is None)
        self.mixes = np.eye(k, dtype=bool) | (n_rows >= _ROWS_PER_MIXING_ENTRY * k**2)
        self.mixes &= k > 2 and sharpness is None
        self.n_odds = self.pattern[self.occurs].max(initial=-1) + 1

    def fit(self, near: Parameters | None = None) -> tuple[Parameters, float]:
        """The best model over the starts, or from `near` alone, and its loss."""
        if near is not None:
            starts = [self.pack(near)]
        else:
            starts = [self._start(*start) for start in _STARTS[: 2 if self.n_odds else 1]]
        vector, loss = min((self._minimize(self.loss, s) for s in starts), key=lambda fit: fit[1])
        return self.unpack(vector), loss

    def rate(self, model: Parameters) -> float:
        """The share of labels that `model` expects to be wrong."""
        return float(self._prior(model).mean(1) @ (1 - model.transition.diagonal()))

    def least_rate(self, model: Parameters) -> float:
        """The lower end of the rate's 95% profile-likelihood interval, around the fitted `model`.

        It walks down with doubling steps, until the likelihood has dropped enough.
        """
        vector, centre = self.pack(model), self.rate(model)
        best_loss, rate, root_drop = self.loss(vector)[0], centre, 0.0
        step = 2 * np.sqrt((rate * (1 - rate) + 1 / self.n_rows) / self.n_rows)
        while True:
            pull = (max(centre - step, 0), 40 / step**2)
            vector, _ = self._minimize(partial(self.loss, pull=pull), vector)
            next_rate = self.rate(self.unpack(vector))
            next_root = np.sqrt(max(2 * (self.loss(vector)[0] - best_loss), 0))
            if next_root >= np.sqrt(_CHI2_95):
                # The root of the drop is close to linear in the rate.
                share = (np.sqrt(_CHI2_95) - root_drop) / (next_root - root_drop)
                return float(rate + share * (next_rate - rate))
            if step >= centre:
                return 0.0
            rate, root_drop, step = next_rate, next_root, 2 * step

    def loss(
        self, vector: np.ndarray, pull: tuple[float, float] = (0, 0)
    ) -> tuple[float, np.ndarray]:
        """The loss and its gradient. `pull` = (rate, stiffness) adds a spring on the noise rate."""
        model = self.unpack(vector)
        prior, transition = self._prior(model), model.transition
        joint = prior * np.repeat(transition[:, self.run_label], self.run_lengths, axis=1)
        if self.evidence is not None:
            joint *= self.evidence
        marginal = np.maximum(joint.sum(0), 1e-300)
        posterior = np.divide(joint, marginal, out=joint)
        mixing = vector[1 : 1 + self.mixes.sum()]
        loss = -np.log(marginal).sum() + _MIXING_PENALTY * mixing @ mixing / 2
        loss += (_SHARPNESS_PENALTY * vector[0] ** 2 + _BIAS_PENALTY * (model.bias**2).sum()) / 2
        loss -= (self.pseudo_counts * np.log(np.maximum(transition, 1e-300))).sum()
        by_logit = prior - posterior
        counts = self._sum_runs(posterior, self.run_label, self.n_values).T + self.pseudo_counts
        by_transition = counts.sum(1, keepdims=True) * transition - counts
        if pull[1]:
            kept, shares = transition.diagonal(), prior.mean(1)
            stretch = shares @ (1 - kept) - pull[0]
            loss += pull[1] * stretch**2 / 2
            force = pull[1] * stretch
            by_logit += force / self.n_rows * prior * (kept @ prior - kept[:, None])
            by_transition += force * (shares * kept)[:, None] * transition
        if self.mixes.all():
            by_slope = self.scores @ by_logit.T
        else:
            by_slope = np.diag(np.einsum("vn,vn->v", by_logit, self.scores))
        by_bias = self._sum_runs(by_logit, self.run_class, self.n_classes)
        return loss, np.concatenate(
            [
                [by_slope.trace() * (self.sharpness is None) + _SHARPNESS_PENALTY * vector[0]],
                by_slope[self.mixes] + _MIXING_PENALTY * mixing,
                (by_bias + _BIAS_PENALTY * model.bias).ravel(),
                self._by_pattern(by_transition),
            ]
        )

    def unpack(self, vector: np.ndarray) -> Parameters:
        k, n_mixing = self.n_values, self.mixes.sum()
        mixing, bias, odds = np.split(vector[1:], [n_mixing, n_mixing + self.n_classes * k])
        matrix, transition = np.zeros((k, k)), np.eye(k)
        matrix[self.mixes] = mixing
        transition[self.occurs] = np.exp(odds.clip(-200, 200))[self.pattern[self.occurs]]
        transition /= transition.sum(1, keepdims=True)
        return Parameters(
            float(vector[0]) if self.sharpness is None else self.sharpness,
            bias.reshape(-1, k),
            transition if self.transition is None else self.transition,
            matrix if n_mixing else None,
        )

    def pack(self, model: Parameters) -> np.ndarray:
        mixing = np.zeros_like(model.transition) if model.mixing is None else model.mixing
        odds = model.transition / np.maximum(model.transition.diagonal()[:, None], 1e-12)
        means = self._by_pattern(odds) / np.maximum(self._by_pattern(np.ones_like(odds)), 1)
        logits = np.log(np.maximum(means, 1e-12))
        return np.concatenate([[model.sharpness], mixing[self.mixes], *model.bias, logits])

    def _prior(self, model: Parameters) -> np.ndarray:
        logits = np.repeat(model.bias[self.run_class].T, self.run_lengths, axis=1)
        slopes = model.slopes
        if self.mixes.all():
            logits += slopes.T @ self.scores
        else:
            logits += slopes.diagonal()[:, None] * self.scores
        logits -= logits.max(0)
        odds = np.exp(np.maximum(logits, -200, out=logits), out=logits)
        return np.divide(odds, odds.sum(0), out=odds)

    def _by_pattern(self, entries: np.ndarray) -> np.ndarray:
        return np.bincount(self.pattern[self.occurs], entries[self.occurs], self.n_odds)

    def _sum_runs(self, values: np.ndarray, keys: np.ndarray, n_keys: int) -> np.ndarray:
        """(n_keys, values): the sums of `values` over the rows with each class, or each label."""
        sums = np.zeros((n_keys, self.n_values))
        np.add.at(sums, keys, np.add.reduceat(values, self.run_starts, axis=1).T)
        return sums

    def _start(self, sharpness: float, rate: float) -> np.ndarray:
        counts = np.ones((self.n_classes, self.n_values))
        counts[self.run_class, self.run_label] += self.run_lengths
        bias = np.log(counts) - np.log(counts).mean(1, keepdims=True)
        return self.pack(Parameters(sharpness, bias, symmetric_transition(self.n_values, rate)))

    def _minimize(self, loss: Callable, start: np.ndarray) -> tuple[np.ndarray, float]:
        bounds = [(0, None)] + [(None, None)] * (len(start) - 1)
        least_progress = _LEAST_PROGRESS * max(len(start) / 100, 1)
        options = {"maxiter": 200, "ftol": least_progress / self.n_rows, "gtol": 1e-3}
        result = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return result.x, float(result.fun)
