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
_NEAR_ZERO = 0.03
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
        if high - low > _WIDEST_INTERVAL and low < _CLEARLY_NOISY:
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
    if len(clean) > 2 and (pairs := fits.verdicts.confused_pairs()).any():
        pattern[pairs] = 1 + np.arange(pairs.sum())
        fits = fits.with_pattern(pattern)
    verdicts = fits.verdicts
    if (telling := verdicts.tells_of_class()).any():
        fits = fits.with_pattern(np.where(telling, NEVER, pattern))
    low, high = fits.interval()
    high = max(high, verdicts.most_noise())
    found = NoiseFit(fits.best, fits.best.rate, (low, high), ~verdicts.singled_out, telling)
    if low <= 0 or found.doubt or not fits.beats_clean_labels():
        found = replace(found, fit=fits.clean, rate=0.0, interval=(0.0, high))
    return _with_disputes(found, verdicts) if found.rate < _NEAR_ZERO else found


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

    def with_pattern(self, pattern: np.ndarray) -> "_Fits":
        fits = (self.labeled.fit(f.probe, pattern=pattern) for f in (self.straight, self.curved))
        return _Fits(self.labeled, *fits)

    def beats_clean_labels(self) -> bool:
        return self.clean.loss - self.best.loss >= 1 + self.best.likelihood.n_odds

    def interval(self) -> tuple[float, float]:
        """What only the straight probe takes for noise may be heavy tails, or a curved boundary."""
        best = self.best
        if not best.likelihood.n_odds:
            return 0.0, 0.0
        low, high = best.likelihood.rate_interval(best.model)
        return low - max(best.rate - self.curved.rate, 0), high


def _with_disputes(found: NoiseFit, verdicts: Verdicts) -> NoiseFit:
    """Signs of mistakes that depend on the input or the class, which T cannot hold."""
    if (disputed := verdicts.disputed()) >= found.rate + _MANY_DISPUTED:
        return replace(found, disputed=disputed)
    if share := verdicts.disputed_in_some_classes():
        low, high = found.interval
        return replace(found, disputed=share, by_class=True, interval=(low, high + disputed))
    return found
