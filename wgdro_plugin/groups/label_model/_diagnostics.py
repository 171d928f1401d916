"""What plain counts say of each attribute value, as a check on a fitted noise model.

A value's *core* is the half of its rows that the features, without the class, point to most.
"""

from functools import cached_property

import numpy as np
from scipy.special import bdtrc

from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups.label_model._labeled import Fit, Labeled
from wgdro_plugin.groups.label_model._prior import leads

_LEAST_PURITY = 0.6  # of a core, as a share of what the noise leaves
_LEAST_PAIR_RATE = 0.025
_CLASS_FEATURES = 256


class Diagnostics:
    def __init__(self, labeled: Labeled, fit: Fit) -> None:
        own, model, self._labeled = labeled.sample, fit.model, labeled
        self.y = labeled.context[own] % labeled.rows.n_classes
        self.label, self.prior = labeled.label[own], fit.prior[own]
        self.transition, self.n_values = model.transition, labeled.rows.n_values
        self.logits = fit.scored[1][own] @ model.slopes + model.bias[fit.context[own]].mean(0)
        self.shown = self.logits.argmax(1)  # the value that the features point to

    @cached_property
    def cores(self) -> np.ndarray:
        """(values, values): how many rows of each value's core have each label."""
        ranked = np.argsort(-leads(self.logits), axis=0, kind="stable")
        sizes = np.ceil(self.prior.sum(0) / 2).astype(int).clip(min=1)
        cores = (self.label[ranked[:size, value]] for value, size in enumerate(sizes))
        return np.array([np.bincount(core, minlength=self.n_values) for core in cores])

    @cached_property
    def singled_out(self) -> np.ndarray:
        """Per value: whether its label clearly leads in its core."""
        own = self.cores.diagonal()
        rival = (self.cores - np.diag(own)).max(1)
        pure = own >= _LEAST_PURITY * self.transition.diagonal() * self.cores.sum(1)
        return pure & (own - rival >= 2 * np.sqrt(own + rival))

    def most_noise(self) -> float:
        """An upper 95% bound on a constant rate: every disputed label in a core is wrong."""
        shares, sizes = self.prior.mean(0), self.cores.sum(1)
        disputed = 1 - self.cores.diagonal() / sizes
        variance = shares**2 @ (disputed * (1 - disputed) / sizes) + 4 / sizes.sum() ** 2
        return float(min(shares @ disputed + 1.645 * np.sqrt(variance), 1))

    def tails(self) -> float:
        """The noise rate that overlapping clusters would produce, if their tails are alike.

        As many rows stray past the next value's middle as lie that far out on the other side.
        They stand out only in that value's far half, so they count for twice their share.
        """
        lead = leads(self.logits).max(1)
        middles = np.zeros(self.n_values)
        for value in np.unique(self.shown):
            middles[value] = np.median(lead[self.shown == value])
        neighbour = self.logits.argsort(1)[:, -2]
        return 2 * float((lead > 2 * middles[self.shown] + middles[neighbour]).mean())

    def confused_pairs(self, level: float) -> np.ndarray:
        """(true, label): mistakes that a core holds more of than the fitted rate explains."""
        expected = np.minimum(self.transition + _LEAST_PAIR_RATE, 1)
        chance = bdtrc(self.cores - 1, self.cores.sum(1, keepdims=True), expected)
        return (chance < level) & np.outer(self.singled_out, self.singled_out)

    def tells_of_class(self) -> np.ndarray:
        """Per value: whether the rows that would be mislabelled as it differ in their class.

        Noise ignores the input and the class. These rows fail that test if their classes are the
        value's own, or if the class follows the features by another rule there.
        """
        chances = self.prior @ self.transition
        by_mistake = self.prior * self.transition.diagonal() < 0.2 * chances
        mass = indicator(self.y, self.y.max() + 1) @ self.prior + 0.5
        class_shares, likeliest = mass / mass.sum(0), self.prior.argmax(1)
        log_shares = np.log(class_shares)
        tells = np.zeros(self.n_values, bool)
        for value in np.flatnonzero(by_mistake.any(0)):
            rows = np.flatnonzero(by_mistake[:, value])
            hit, chance, host = self.label[rows] == value, chances[rows, value], likeliest[rows]
            log_ratio = log_shares[:, [value]] - log_shares
            # The mean log ratio of a host's rows lies this far below that of the value's own.
            distance = ((class_shares[:, [value]] - class_shares) * log_ratio).sum(0)[host]
            shift, sure = _shift(log_ratio[self.y[rows], host], hit, chance, host)
            tells[value] = sure > 3 and shift > 0.5 * distance.mean()
            shift, sure = _shift(self._class_loss_ranks[rows], hit, chance, host)
            tells[value] |= sure > 3.5 and shift > 0.12
        return tells

    @cached_property
    def _class_loss_ranks(self) -> np.ndarray:
        """In [0, 1): how badly a ridge regression, which sees no label, predicts the class."""
        z = self._labeled.z[self._labeled.sample, :_CLASS_FEATURES]
        z, classes = z - z.mean(0), indicator(self.y, self.y.max() + 1)
        slopes = np.linalg.solve(z.T @ z + 0.1 * len(z) * np.eye(z.shape[1]), (classes @ z).T)
        fitted = (z * slopes.T.astype(z.dtype)[self.y]).sum(1) + classes.mean(1)[self.y]
        return (-fitted).argsort().argsort() / len(z)


def _shift(
    covariate: np.ndarray, hit: np.ndarray, chance: np.ndarray, stratum: np.ndarray
) -> tuple[float, float]:
    """How far the `hit` rows' mean lies above what `chance` predicts; also in standard errors."""
    means = np.bincount(stratum, chance * covariate) / np.bincount(stratum, chance).clip(1e-300)
    centred = covariate - means[stratum]
    total, count = centred[hit].sum(), max(hit.sum(), 1)
    # The hit rows' own spread guards against a few extreme ones.
    variance = max(count * np.average(centred**2, weights=chance), np.square(centred[hit]).sum())
    return total / count, total / np.sqrt(variance + 1e-300)
