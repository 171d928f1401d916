"""Beliefs about the attribute, given also how a model did on each row.

Memberships ignore whether the model was right, which pulls the groups' scores together where the
features show the attribute poorly. So each outcome gets its own shares of the attribute values.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import Observed, one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups.label_model._denoised import Denoised, belief_about
from wgdro_plugin.reports._tally import Outcomes, Tally, n_draws

_PENALTY = 0.25  # on the log-odds by which an outcome's shares differ from its class's
_SURELY_NOISY = 0.02


@dataclass(frozen=True)
class Belief:
    """About each row's attribute value. Both arrays are (rows, values)."""

    posterior: np.ndarray
    prior: np.ndarray | None = None  # without the row's label; None takes `posterior` as it is
    # The standard error of the correction for noise, as a share of it. NaN where the labels may
    # have mistakes that the correction does not see.
    rate_error: float = 0.0

    @classmethod
    def as_labeled(cls, observed: Observed) -> "Belief":
        return cls(one_hot(observed.attribute, observed.space.n_attributes))

    @classmethod
    def of(cls, denoised: Denoised, unseen: Split | None = None, split: int = 0) -> "Belief":
        """About `unseen` rows, or else about a `split` of the fit."""
        found = denoised.beliefs[split] if unseen is None else belief_about(unseen, denoised.models)
        is_whole = denoised.reviewed.all() or denoised.estimate.noise_rate_interval is None
        return cls(*found, _relative_error(denoised.estimate) if is_whole else np.nan)

    @property
    def guess(self) -> np.ndarray | None:
        return None if self.prior is None else self.prior.argmax(1)

    def take(self, rows: np.ndarray) -> "Belief":
        prior = None if self.prior is None else self.prior[rows]
        return Belief(self.posterior[rows], prior, self.rate_error)

    def given(self, observed: Observed, outcomes: Outcomes) -> Tally:
        prior, posterior, y, code = self.prior, self.posterior, observed.y, outcomes.code
        if prior is None or (posterior.max(1) == 1).all():
            return Tally(posterior, outcomes, observed.subjects)
        prior = _tilted(prior, _shifts(prior, posterior, y, posterior_moves=False)[y])
        shifts = _shifts(prior, posterior, code, posterior_moves=True)[code]
        prior, posterior = _tilted(prior, shifts), _tilted(posterior, shifts)

        def draw() -> np.ndarray:
            members, rng = indicator(code, len(outcomes)), np.random.default_rng(0)
            counts, label = members @ posterior, observed.attribute
            variance, n = np.zeros_like(counts), n_draws(counts.size)
            for each in np.unique(code):
                variance[each] = _count_variance(prior[code == each], posterior[code == each])
            moved = (posterior - one_hot(label, counts.shape[1])) * (label != MISSING)[:, None]
            by_rate = self.rate_error * (members @ moved) * rng.standard_normal((n, 1, 1))
            by_rows = np.sqrt(variance) * rng.standard_normal((n, *counts.shape))
            return (counts + by_rate + by_rows).clip(min=0)

        is_told = not np.isnan(self.rate_error)
        return Tally(posterior, outcomes, observed.subjects, draw if is_told else None)


def _relative_error(estimate: GroupEstimate) -> float:
    """Among K values, undoing a rate r adds u/(1 − u) of what the labels show: u = rK/(K − 1).

    Features show only mistakes that fall anywhere. It is NaN unless those are most of what the
    upper bound on the rate allows, which counts every label that the features do not confirm.
    """
    rate, interval = estimate.noise_rate, estimate.noise_rate_interval
    if rate is not None and interval is None:  # the user stated it
        return 0.0
    if estimate.by_attribute:
        return float(np.max([_relative_error(part) for part in estimate.by_attribute.values()]))
    if estimate.identified_by != "features" or not (rate and interval):
        return np.nan
    if interval[0] < max(_SURELY_NOISY, interval[1] / 2):
        return np.nan
    k = len(np.asarray(estimate.transition))
    return estimate._rate_error / rate / max(1 - rate * k / max(k - 1, 1), 0.05)


def _tilted(belief: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    tilted = belief * np.exp(shifts)
    return tilted / tilted.sum(1, keepdims=True)


def _shifts(
    prior: np.ndarray, posterior: np.ndarray, strata: np.ndarray, *, posterior_moves: bool
) -> np.ndarray:
    """(strata, values): log-odds under which the prior and the posterior count alike.

    If the posterior moves with them, they maximise the likelihood of the labels.
    """
    members = indicator(strata, strata.max() + 1)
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
