"""Beliefs about the attribute, given also how a model did on each row.

Memberships ignore whether the model was right, which pulls the groups' scores together where the
features show the attribute poorly. So each outcome gets its own shares of the attribute values.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from wgdro_plugin.data._observed import Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups.label_model._denoised import Denoised, belief_about

_PENALTY = 0.25  # on the log-odds by which an outcome's shares differ from its class's


@dataclass(frozen=True)
class Belief:
    """About each row's attribute value. Both arrays are (rows, values)."""

    posterior: np.ndarray
    prior: np.ndarray | None = None  # without the row's label; None takes `posterior` as it is
    rate_error: float = 0.0  # the standard error of the correction for noise, as a share of it

    @classmethod
    def as_labeled(cls, observed: Observed) -> "Belief":
        return cls((observed.attribute[:, None] == np.arange(observed.space.n_attributes)) * 1.0)

    @classmethod
    def of(cls, denoised: Denoised, unseen: Split | None = None) -> "Belief":
        """About the fit's training rows, or about `unseen` ones."""
        found = denoised.beliefs[0] if unseen is None else belief_about(unseen, denoised.models)
        return cls(*found, _relative_error(denoised.estimate))

    def take(self, rows: np.ndarray) -> "Belief":
        prior = None if self.prior is None else self.prior[rows]
        return Belief(self.posterior[rows], prior, self.rate_error)

    def given(self, y: np.ndarray, outcome: np.ndarray, n_outcomes: int) -> "ByOutcome":
        """`outcome` codes how the model did on each row, and `y` is its class."""
        posterior, variance = self.posterior, np.zeros((n_outcomes, self.posterior.shape[1]))
        if self.prior is not None and (posterior.max(1) < 1).any():
            prior = self.prior
            prior = _tilted(prior, _shifts(prior, posterior, y, posterior_moves=False)[y])
            shifts = _shifts(prior, posterior, outcome, posterior_moves=True)[outcome]
            prior, posterior = _tilted(prior, shifts), _tilted(posterior, shifts)
            for each in np.unique(outcome):
                rows = outcome == each
                variance[each] = _count_variance(prior[rows], posterior[rows])
        return ByOutcome(posterior, _indicator(outcome, n_outcomes) @ posterior, variance)


@dataclass(frozen=True)
class ByOutcome:
    posterior: np.ndarray  # (rows, values)
    counts: np.ndarray  # (outcomes, values)
    variance: np.ndarray  # of each count, from not knowing the rows' true values


def _relative_error(estimate: GroupEstimate) -> float:
    """Among K values, undoing a rate r adds u/(1 − u) of what the labels show: u = rK/(K − 1)."""
    if estimate.by_attribute:
        return max(map(_relative_error, estimate.by_attribute.values()))
    if not (rate := estimate.noise_rate or 0) > 0 or estimate.transition is None:
        return 0.0
    k = len(estimate.transition)
    return estimate._rate_error / rate / max(1 - rate * k / max(k - 1, 1), 0.05)


def _indicator(strata: np.ndarray, n_strata: int) -> sparse.csr_array:
    entries = np.ones(len(strata)), (strata, np.arange(len(strata)))
    return sparse.csr_array(entries, shape=(n_strata, len(strata)))


def _tilted(belief: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    tilted = belief * np.exp(shifts)
    return tilted / tilted.sum(1, keepdims=True)


def _shifts(
    prior: np.ndarray, posterior: np.ndarray, strata: np.ndarray, *, posterior_moves: bool
) -> np.ndarray:
    """(strata, values): log-odds under which the prior and the posterior count alike.

    If the posterior moves with them, they maximise the likelihood of the labels.
    """
    members = _indicator(strata, strata.max() + 1)
    counts, penalty = members @ posterior, _PENALTY if posterior_moves else 1e-3
    scale = np.sqrt(counts / 4 + 1)  # evens out the curvature

    def log_sum(belief: np.ndarray, odds: np.ndarray) -> tuple[float, np.ndarray]:
        tilted = belief * odds
        totals = tilted.sum(1, keepdims=True)
        return np.log(totals).sum(), members @ (tilted / totals)

    def loss(vector: np.ndarray) -> tuple[float, np.ndarray]:
        shifts = (vector.reshape(counts.shape) / scale).clip(-50, 50)
        odds = np.exp(shifts)[strata]
        before, expected = log_sum(prior, odds)
        after, found = (
            log_sum(posterior, odds) if posterior_moves else ((counts * shifts).sum(), counts)
        )
        gradient = (expected - found + penalty * shifts) / scale
        return before - after + penalty * (shifts**2).sum() / 2, gradient.ravel()

    options = {"maxiter": 200, "gtol": 1e-3}
    best = minimize(loss, np.zeros(counts.size), jac=True, method="L-BFGS-B", options=options)
    return (best.x.reshape(counts.shape) / scale).clip(-50, 50)


def _count_variance(prior: np.ndarray, posterior: np.ndarray) -> np.ndarray:
    """Each row's own uncertainty, and that of the shares, whose information is Louis's (1982)."""
    complete, missing = (np.diag(p.sum(0)) - p.T @ p for p in (prior, posterior))
    information, axes = np.linalg.eigh(complete - missing)
    through_shares = (missing @ axes) ** 2 @ (1 / (information.clip(min=0) + _PENALTY))
    return np.minimum(missing.diagonal() + through_shares, len(prior) ** 2 / 4).clip(min=0)
