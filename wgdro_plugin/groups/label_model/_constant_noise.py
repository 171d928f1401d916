"""One source's mistakes that fall anywhere: whether there are any, and how many.

Where a probe fails, wrong labels and hard examples look alike, and the likelihood alone would
claim noise in clean labels. Leaving noise in costs less than erasing a group.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wgdro_plugin.groups.label_model._diagnostics import Diagnostics
from wgdro_plugin.groups.label_model._likelihood import NEVER
from wgdro_plugin.groups.label_model._probes import Fit, Probes, better

_LEAST_GAIN = 8.0  # in log-likelihood; random labels gain up to about 3 by chance
_WIDEST_INTERVAL = 0.15  # or twice that, above `_CLEARLY_NOISY`
_CLEARLY_NOISY = 0.05
_SAME_PREDICTIONS = 0.85


@dataclass(frozen=True)
class ConstantNoise:
    fit: Fit  # its T is the identity unless noise was found
    unseen: np.ndarray  # per value: the features do not single it out
    telling: np.ndarray  # per value: its label tells something about the class
    rate: float = 0.0
    least_rate: float = 0.0


def fit_constant_noise(probes: Probes, pattern: np.ndarray, seeks_pairs: bool) -> ConstantNoise:
    """`pattern` holds the mistakes that are looked for first."""
    clean, nothing = np.eye(probes.rows.n_values), np.zeros(probes.rows.n_values, bool)
    linear = probes.fit_linear(pattern=pattern)
    fits = _Fits(probes, linear, probes.fit_kernel(linear, pattern=pattern))
    blind = probes.fit(fits.best.probe, fits.best.scores, transition=clean, sharpness=0.0)
    if blind.loss - fits.best.loss < _LEAST_GAIN or fits.diagnostics.singled_out.sum() < 2:
        return ConstantNoise(probes.fit_with(clean), ~nothing, nothing)
    pattern = pattern.copy()
    # Once one pair is surely confused, the noise is uneven, and others need less evidence.
    for strict in (True, False) if seeks_pairs else ():
        if not (pairs := fits.diagnostics.confused_pairs(strict) & (pattern == 0)).any():
            break
        pattern[pairs] = pattern.max() + 1 + np.arange(pairs.sum())
        fits = fits.with_pattern(pattern.copy())
    diagnostics = fits.diagnostics
    if (telling := diagnostics.tells_of_class()).any():
        fits = fits.with_pattern(np.where(telling, NEVER, pattern), is_near=True)
    found = ConstantNoise(fits.clean, ~diagnostics.singled_out, telling)
    low, rate = fits.least_rate(), fits.best.rate
    width = max(diagnostics.most_noise(), 2 * rate - low) - low
    if low > 0 and width <= _WIDEST_INTERVAL * (1 if low < _CLEARLY_NOISY else 2):
        return replace(found, fit=fits.best, rate=rate, least_rate=low)
    return found


def rate_interval(noise: ConstantNoise, probes: Probes) -> tuple[float, float]:
    """Its upper end allows for mistakes that the fit takes for hard examples.

    A wrong label is disputed by the features, or else they are wrong about that row too.
    """
    prior = noise.fit.model.prior(noise.fit.scores, probes.context)
    most = float((prior.argmax(1) != probes.label).mean() + 1 - prior.max(1).mean())
    most += 1.645 * np.sqrt((most * max(1 - most, 0) + 4 / len(prior)) / len(probes.sample()))
    most = max(most, 2 * noise.rate - noise.least_rate)
    return noise.least_rate, 1.0 if noise.unseen.all() else min(most, 1.0)


@dataclass(frozen=True)
class _Fits:
    """One pattern of mistakes, on both kinds of probe."""

    probes: Probes
    linear: Fit
    kernel: Fit

    @property
    def best(self) -> Fit:
        return better(self.linear, self.kernel)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(self.probes, self.best)

    @cached_property
    def clean(self) -> Fit:
        best, identity = self.best, np.eye(self.probes.rows.n_values)
        return self.probes.fit(best.probe, best.scores, best.model, transition=identity)

    def with_pattern(self, pattern: np.ndarray, is_near: bool = False) -> "_Fits":
        def refitted(fit: Fit) -> Fit:
            start = fit.as_start if is_near else None
            return self.probes.fit(fit.probe, fit.scores, start, pattern=pattern)

        linear = refitted(self.linear)
        return _Fits(
            self.probes, linear, linear if self.kernel is self.linear else refitted(self.kernel)
        )

    def least_rate(self) -> float:
        """At most 0 unless noise beats clean labels, by more than heavy tails explain."""
        best = self.best
        if self.clean.loss - best.loss < 1 + min(best.likelihood.n_odds, 2):
            return 0.0
        # Kernel scores level off, and so hide the tails. Linear ones show them, where they fit.
        linear = Diagnostics(self.probes, self.linear)
        fits = (linear.shown == self.diagnostics.shown).mean() >= _SAME_PREDICTIONS
        tails = (linear if fits else self.diagnostics).tails()
        return best.likelihood.least_rate(best.model) - tails
