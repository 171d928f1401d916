"""Whether there is noise, and whether a fitted rate can be believed.

Where a probe fails, wrong labels and hard examples look alike, and the likelihood alone would
claim noise in clean labels. Leaving noise in costs less than erasing a group.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from wgdro_plugin.groups._labeled import Fit, Labeled, better
from wgdro_plugin.groups._likelihood import NEVER, plain_pattern
from wgdro_plugin.groups._verdicts import Verdicts

_LEAST_GAIN = 8.0  # in log-likelihood; random labels gain up to about 3 by chance
_WIDEST_INTERVAL = 0.15
_CLEARLY_NOISY = 0.05
_SAME_VERDICTS = 0.85
_MANY_DISPUTED = 0.08


@dataclass(frozen=True)
class NoiseFit:
    fit: Fit  # its T is the identity unless noise was found
    rate: float
    interval: tuple[float, float]
    unseen: np.ndarray  # per value: the features do not single it out
    telling: np.ndarray  # per value: its label tells something about the class
    disputed: float = 0.0  # the share of labels, where the rate is near 0 and cannot explain it
    by_class: bool = False  # whether those are clear rows of some classes

    @property
    def doubt(self) -> str:
        """Why the rate cannot be believed, or ""."""
        low, high = self.interval
        if self.unseen.all():
            return "the features say too little about the attribute labels"
        if high - low > _WIDEST_INTERVAL * (1 if low < _CLEARLY_NOISY else 2):
            return f"the labels fit any rate from {low:.0%} to {high:.0%}"
        return ""


def fit_noise(labeled: Labeled) -> NoiseFit:
    clean, nothing = np.eye(len(labeled.values)), np.zeros(len(labeled.values), bool)
    straight = labeled.fit_straight()
    fits = _Fits(labeled, straight, labeled.fit_curved(straight))
    blind = labeled.fit(fits.best.probe, transition=clean, sharpness=0.0)
    if blind.loss - fits.best.loss < _LEAST_GAIN or fits.verdicts.singled_out.sum() < 2:
        return NoiseFit(labeled.fit_with(clean), 0.0, (0.0, 1.0), ~nothing, nothing)
    pattern = plain_pattern(len(clean))
    # Once one pair is surely confused, the noise is uneven, and others need less evidence.
    for strict in (True, False) if len(clean) > 2 else ():
        if not (pairs := fits.verdicts.confused_pairs(strict) & (pattern == 0)).any():
            break
        pattern[pairs] = pattern.max() + 1 + np.arange(pairs.sum())
        fits = fits.with_pattern(pattern.copy())
    verdicts = fits.verdicts
    if (telling := verdicts.tells_of_class()).any():
        fits = fits.with_pattern(np.where(telling, NEVER, pattern), is_near=True)
    high = verdicts.most_noise()
    found = NoiseFit(fits.clean, 0.0, (0.0, high), ~verdicts.singled_out, telling)
    if (low := fits.least_rate()) > 0:
        rate = fits.best.rate
        interval = (low, min(max(high, 2 * rate - low), 1))
        noisy = replace(found, fit=fits.best, rate=rate, interval=interval)
        found = replace(found, interval=(0.0, interval[1])) if noisy.doubt else noisy
    if found.rate < _CLEARLY_NOISY and not found.unseen.any():
        return _with_disputes(found, verdicts)
    return found


@dataclass(frozen=True)
class _Fits:
    """One pattern of mistakes, on both kinds of probe."""

    labeled: Labeled
    straight: Fit
    curved: Fit

    @property
    def best(self) -> Fit:
        return better(self.straight, self.curved)

    @cached_property
    def verdicts(self) -> Verdicts:
        return Verdicts(self.labeled, self.best)

    @cached_property
    def clean(self) -> Fit:
        identity = np.eye(len(self.labeled.values))
        return self.labeled.fit(self.best.probe, self.best.model, transition=identity)

    def with_pattern(self, pattern: np.ndarray, is_near: bool = False) -> "_Fits":
        fits = (
            self.labeled.fit(fit.probe, fit.as_start if is_near else None, pattern=pattern)
            for fit in (self.straight, self.curved)
        )
        return _Fits(self.labeled, *fits)

    def least_rate(self) -> float:
        """At most 0 unless noise beats clean labels, by more than heavy tails explain."""
        best = self.best
        if self.clean.loss - best.loss < 1 + min(best.likelihood.n_odds, 2):
            return 0.0
        # Curved scores level off, and so hide the tails. Straight ones show them, where they fit.
        straight = Verdicts(self.labeled, self.straight)
        fits = (straight.shown == self.verdicts.shown).mean() >= _SAME_VERDICTS
        return (
            best.likelihood.least_rate(best.model) - (straight if fits else self.verdicts).tails()
        )


def _with_disputes(found: NoiseFit, verdicts: Verdicts) -> NoiseFit:
    """Signs of mistakes that depend on the class or the input, which T cannot hold."""
    disputed, by_class = verdicts.disputed(), verdicts.disputed_in_some_classes()
    if disputed >= max(found.rate + _MANY_DISPUTED, 2 * by_class):
        return replace(found, disputed=disputed)
    if not by_class:
        return found
    low, high = found.interval
    interval = (low, min(high + disputed + by_class, 1))
    return replace(found, disputed=by_class, by_class=True, interval=interval)
