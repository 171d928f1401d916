"""One source's mistakes that fall anywhere: whether there are any, and how many.

Where a probe fails, wrong labels and hard examples look alike, and the likelihood alone would
claim noise in clean labels. Leaving noise in costs less than erasing a group.
"""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin.data._observed import symmetric_transition
from wgdro_plugin.groups._shares import Z_95
from wgdro_plugin.groups.label_model._diagnostics import Diagnostics
from wgdro_plugin.groups.label_model._labeled import Fit, Labeled, Scores

_STARTS = ((0.5, 0.02, True), (3.0, 0.25, True), (3.0, 0.25, False))  # τ, rate, whether M is full
# In log-likelihood: of the features over the class alone, a kernel over a line, noise over none.
_FEATURES_GAIN, _KERNEL_GAIN, _NOISE_GAIN = 8.0, 4.0, 2.0
_WIDEST_INTERVAL, _CLEARLY_NOISY = 0.15, 0.05  # above the latter, it may be twice as wide
_SAME_PREDICTIONS = 0.85


@dataclass(frozen=True)
class ConstantNoise:
    fit: Fit  # its T is the identity unless noise was found
    unseen: np.ndarray  # per value: it keeps its labels, as the features do not single it out
    telling: np.ndarray  # per value: it keeps them, as they tell about the class
    least_rate: float = 0.0

    @property
    def kept(self) -> np.ndarray:
        return self.unseen | self.telling

    @property
    def transition(self) -> np.ndarray:
        return np.where(self.kept, np.eye(len(self.kept)), self.fit.model.transition)


def fit_mistakes(labeled: Labeled, scored: Scores, pattern: np.ndarray) -> Fit:
    fits = (
        labeled.fit(scored, symmetric_transition(len(pattern), rate), pattern, sharpness, may_mix)
        for sharpness, rate, may_mix in _STARTS[: 2 if len(pattern) <= 2 else None]
    )
    return min(fits, key=lambda fit: fit.model.loss)


def fit_constant(
    labeled: Labeled, fits: list[Fit], pattern: np.ndarray, seeks_pairs: bool
) -> ConstantNoise:
    """`fits` have mistakes of this `pattern`: on a linear probe, and on any kernel probe."""
    k, best = len(pattern), _best(fits)
    identity, telling, counts = np.eye(k), np.zeros(k, bool), Diagnostics(labeled, best)
    blind = labeled.fit((best.scored[0], 0 * best.scored[1]), identity, may_mix=False)
    if blind.model.loss - best.model.loss < _FEATURES_GAIN or counts.singled_out.sum() < 2:
        return ConstantNoise(labeled.refit(best, identity), ~telling, telling)
    # Once one pair is surely confused, the noise is uneven, and others need less evidence.
    for level in (0.02 / k**2, 0.05) if seeks_pairs else ():
        if not (pairs := counts.confused_pairs(level) & (pattern == 1)).any():
            break
        pattern = np.where(pairs, pattern.max() + pairs.cumsum().reshape(k, k), pattern)
        fits = [labeled.refit(fit, fit.model.transition + 0.1 * pairs, pattern) for fit in fits]
        counts = Diagnostics(labeled, best := _best(fits))
    if (telling := counts.tells_of_class()).any():
        best = labeled.refit(best, np.where(telling, identity, 1) * best.model.transition, pattern)
    clean = labeled.refit(best, identity)
    if clean.model.loss - best.model.loss > _NOISE_GAIN:
        # Kernel scores level off, and so hide the tails. Linear ones show them, where they fit.
        linear = Diagnostics(labeled, fits[0])
        tails = linear if (linear.shown == counts.shown).mean() >= _SAME_PREDICTIONS else counts
        low = best.rate - _margin(labeled, best) - tails.tails()
        width = max(counts.most_noise(), 2 * best.rate - low) - low
        if low > 0 and width <= _WIDEST_INTERVAL * (1 if low < _CLEARLY_NOISY else 2):
            return ConstantNoise(best, ~counts.singled_out, telling, low)
    return ConstantNoise(clean, ~counts.singled_out, telling)


def _best(fits: list[Fit]) -> Fit:
    """A linear probe carries over to other mixes of groups more safely, so it wins a tie."""
    return fits[-1] if fits[-1].model.loss < fits[0].model.loss - _KERNEL_GAIN else fits[0]


def _margin(labeled: Labeled, fit: Fit) -> float:
    """Of the rate's 95% interval, from how far the likelihood drops with a fifth less noise."""
    transition = fit.model.transition
    less = labeled.refit(fit, 0.8 * transition + 0.2 * np.eye(len(transition)))
    return Z_95 * 0.2 * fit.rate / np.sqrt(2 * max(less.model.loss - fit.model.loss, 1e-9))


def most_wrong(prior: np.ndarray, is_disputed: np.ndarray, labeled: Labeled) -> float:
    """A 95% bound on any noise: the features dispute a wrong label, or are wrong about it too."""
    most = min(float(is_disputed.mean() + 1 - prior.max(1).mean()), 1)
    n = min(len(prior), len(labeled.sample))
    return min(most + 1.645 * np.sqrt((most * (1 - most) + 4 / n) / n), 1)
