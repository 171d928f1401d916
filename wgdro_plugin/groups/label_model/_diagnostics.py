"""What plain counts say of each attribute value, as a check on a fitted noise model.

A value's *core* is the half of its rows that the features, without the class, point to most.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import bdtrc

from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.groups.label_model._probes import Fit, Probes

_LEAST_PURITY = 0.6  # of a core, as a share of what the noise leaves
_LEAST_PAIR_RATE = 0.05
_FLATNESS = 0.7  # mistakes far from the boundary, as a share of those near it
_CLASS_FEATURES = 256


class Diagnostics:
    def __init__(self, probes: Probes, fit: Fit) -> None:
        self._probes, self._rows = probes, probes.sample()
        self.y, self.label = probes.context[self._rows], probes.label[self._rows]
        self.transition, self.n_values = fit.model.transition, probes.rows.n_values
        scores = fit.scores[self._rows]
        self.prior = fit.model.prior(scores, self.y)
        self.logits = scores @ fit.model.slopes + fit.model.bias[self.y].mean(0)
        self.shown = self.logits.argmax(1)  # the value that the features point to

    @cached_property
    def cores(self) -> np.ndarray:
        """(values, values): how many rows of each value's core have each label."""
        ranked = np.argsort(-self._leads, axis=0, kind="stable")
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
        leads = self._leads.max(1)
        middles = np.zeros(self.n_values)
        for value in np.unique(self.shown):
            middles[value] = np.median(leads[self.shown == value])
        neighbour = self.logits.argsort(1)[:, -2]
        return 2 * float((leads > 2 * middles[self.shown] + middles[neighbour]).mean())

    def confused_pairs(self, strict: bool) -> np.ndarray:
        """(true, label): mistakes above the fitted rate that do not fade far from the boundary."""
        flatness, level = (_FLATNESS, 0.02 / self.n_values**2) if strict else (0.4, 0.05)
        found = np.zeros((self.n_values,) * 2, bool)
        for value in np.flatnonzero(self.singled_out):
            rows = np.flatnonzero(self.shown == value)
            if len(rows) < 20:
                continue
            margins = self.logits[rows, value, None] - self.logits[rows]
            far = margins.argsort(0, kind="stable").argsort(0) >= len(rows) // 2
            labels, n_far = one_hot(self.label[rows], self.n_values), len(rows) - len(rows) // 2
            count, near = (labels * far).sum(0), (labels * ~far).sum(0) / (len(rows) // 2)
            expected = np.minimum(self.transition[value] + _LEAST_PAIR_RATE / 2, 1)
            found[value] = (
                (count / n_far >= np.maximum(flatness * near, expected + _LEAST_PAIR_RATE / 2))
                & (bdtrc(count - 1, n_far, expected) < level)
                & self.singled_out
            )
        return found & ~np.eye(self.n_values, dtype=bool)

    def tells_of_class(self) -> np.ndarray:
        """Per value: whether the rows that would be mislabelled as it differ in their class.

        Noise ignores the input and the class. These rows fail that test if their classes are the
        value's own, or if the class follows the features by another rule there.
        """
        chances = self.prior @ self.transition
        by_mistake = self.prior * self.transition.diagonal() < 0.2 * chances
        mass = np.full((self.y.max() + 1, self.n_values), 0.5)
        np.add.at(mass, self.y, self.prior)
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
    def _leads(self) -> np.ndarray:
        """How far each value's logit lies above the best of the others."""
        second, first = np.sort(np.pad(self.logits, ((0, 0), (1, 0)), "minimum"))[:, -2:].T
        is_first = one_hot(self.shown, self.n_values) > 0
        return self.logits - np.where(is_first, second[:, None], first[:, None])

    @cached_property
    def _class_loss_ranks(self) -> np.ndarray:
        """In [0, 1): how badly a ridge regression, which sees no label, predicts the class."""
        z = self._probes.z[self._rows, :_CLASS_FEATURES]
        z = z - z.mean(0)
        sums = csr_array((np.ones(len(z), z.dtype), (self.y, np.arange(len(z))))) @ z
        weights = np.linalg.solve(z.T @ z + 0.1 * len(z) * np.eye(z.shape[1]), sums.T).T
        fitted = np.einsum("nd,nd->n", z, weights.astype(z.dtype)[self.y]) + np.bincount(self.y)[
            self.y
        ] / len(z)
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
