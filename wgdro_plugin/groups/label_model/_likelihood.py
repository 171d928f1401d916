"""From a probe's scores to one source's labels, by a model too small to memorise their noise.

P(a | x, y) = softmax(s(x)·(τI + M) + b_y) and P(observed | a) = T, fitted by maximum likelihood.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from wgdro_plugin.groups._ridge import indicator

_SHARPNESS_PENALTY, _MIXING_PENALTY, _BIAS_PENALTY = 0.02, 0.3, 0.05
_CLEAN_PSEUDO_COUNT = 2.0  # imagined correct labels per value: names the latent values
_WRONG_PSEUDO_COUNT = 0.02  # keeps T off the boundary, where its logits would run away
_ROWS_PER_MIXING_ENTRY = 5  # with fewer, M is diagonal
_MIXING_COST = 0.7  # of an entry, in log-likelihood: a full M also bends to some wrong labels
_LEAST_PROGRESS = 1e-3  # in log-likelihood, of one iteration, for each 100 parameters


@dataclass(frozen=True)
class Parameters:
    slopes: np.ndarray  # τI + M
    bias: np.ndarray  # (contexts, values)
    transition: np.ndarray  # (true value, observed value)
    loss: float = 0.0
    is_full: bool = False  # M
    start: np.ndarray | None = None  # (τ, M, b), from which a like fit soon converges


class Likelihood:
    """The penalised negative log-likelihood of labelled rows, over the vector (τ, M, b, odds).

    The entries of `transition` that have the same number in `pattern` move together, by one of the
    odds. Those numbered 0 stay, and without a pattern all do.
    """

    def __init__(
        self,
        scores: np.ndarray,
        context: np.ndarray,
        label: np.ndarray,
        n_contexts: int,
        transition: np.ndarray,
        pattern: np.ndarray | None = None,
        may_mix: bool = True,
    ) -> None:
        self.n_rows, k = scores.shape
        self.scale, self.transition = scores.std() or 1.0, transition
        self.pattern = np.zeros((k, k), int) if pattern is None else pattern
        # Rows go last, in runs of one context and label: sums over values and runs are then fast.
        cell = context * k + label
        self.scores = np.ascontiguousarray(scores[np.argsort(cell, kind="stable")].T / self.scale)
        cells, self.lengths = np.unique(cell, return_counts=True)
        self.context, self.label = np.divmod(cells, k)
        self.contexts, self.labels = indicator(self.context, n_contexts), indicator(self.label, k)
        wrong = _WRONG_PSEUDO_COUNT / max(k - 1, 1)
        self.pseudo_counts = np.where(np.eye(k), _CLEAN_PSEUDO_COUNT, wrong) * (transition > 0)
        # Two values have one score between them, and need no M.
        self.is_full = may_mix and self.n_rows >= _ROWS_PER_MIXING_ENTRY * k**2
        self.mixes = (np.eye(k, dtype=bool) | self.is_full) & (k > 2)
        sizes = 1, self.mixes.sum(), n_contexts * k, self.pattern.max()
        self.penalties = np.repeat([_SHARPNESS_PENALTY, _MIXING_PENALTY, _BIAS_PENALTY, 0], sizes)
        self.cuts = np.cumsum(sizes[:-1])
        # With many values, what they share curves the loss far more, which slows the search.
        shared = np.sqrt(np.bincount(self.pattern.ravel())[1:].clip(min=1))
        self.scales = np.append(np.repeat([k / 2, np.sqrt(k / 2), 1], sizes[:-1]), shared)

    def fit(self, start: np.ndarray | float) -> Parameters:
        """From another fit's `start`, or from this τ and the labels' shares."""
        if not isinstance(start, np.ndarray):
            logs = np.log((self.contexts * self.lengths @ self.labels.T).toarray() + 1)
            bias = logs - logs.mean(1, keepdims=True)
            start = np.concatenate([[start], np.zeros(self.mixes.sum()), *bias])
        size, options = len(self.scales), {"maxiter": 200, "gtol": 1e-3}
        options["ftol"] = _LEAST_PROGRESS * max(size / 100, 1) / self.n_rows

        def scaled(point: np.ndarray) -> tuple[float, np.ndarray]:
            loss, gradient = self.loss(point / self.scales)
            return loss, gradient / self.scales

        point = np.append(start, np.zeros(self.pattern.max())) * self.scales
        bounds = [(0, None)] + [(None, None)] * (size - 1)
        best = minimize(scaled, point, jac=True, bounds=bounds, options=options)
        slopes, bias, transition = self.unpack(vector := best.x / self.scales)
        loss, fitted = best.fun + _MIXING_COST * self.mixes.sum(), vector[: self.cuts[-1]]
        return Parameters(slopes / self.scale, bias, transition, loss, self.is_full, fitted)

    def unpack(self, vector: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sharpness, mixing, bias, odds = np.split(vector, self.cuts)
        slopes = sharpness * np.eye(len(self.transition))
        slopes[self.mixes] += mixing
        moved = self.transition * np.exp(np.append(0, odds.clip(-100, 100)))[self.pattern]
        return slopes, bias.reshape(-1, len(slopes)), moved / moved.sum(1, keepdims=True)

    def loss(self, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """And its gradient."""
        slopes, bias, transition = self.unpack(vector)
        logits = slopes.T @ self.scores + np.repeat(bias[self.context].T, self.lengths, axis=1)
        prior = np.exp(np.maximum(logits - logits.max(0), -200))
        prior /= prior.sum(0)
        posterior = prior * np.repeat(transition[:, self.label], self.lengths, axis=1)
        posterior /= (marginal := np.maximum(posterior.sum(0), 1e-300))
        excess, starts = prior - posterior, self.lengths.cumsum() - self.lengths
        counts = (self.labels @ np.add.reduceat(posterior, starts, 1).T).T + self.pseudo_counts
        by_slope, by_odds = self.scores @ excess.T, counts.sum(1)[:, None] * transition - counts
        gradient = (
            [by_slope.trace()],
            by_slope[self.mixes],
            (self.contexts @ np.add.reduceat(excess, starts, 1).T).ravel(),
            np.bincount(self.pattern.ravel(), by_odds.ravel())[1:],
        )
        fit = np.log(marginal).sum() + (self.pseudo_counts * np.log(transition + 1e-300)).sum()
        pull = self.penalties * vector
        return pull @ vector / 2 - fit, np.concatenate(gradient) + pull
