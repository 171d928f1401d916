"""The labelled rows from which the two-stage EM learns, and the search for its probe."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from wgdro_plugin.data._observed import MISSING, Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._identifiability import NoiseFit
from wgdro_plugin.groups._likelihood import Likelihood, NoiseModel
from wgdro_plugin.groups._probe import Probe, fit_probes

_FEWEST_LABELS = 3  # of one value; rarer values keep their labels
_CELLS_SEARCHED = 100_000  # rows × values that choose the ridge strength
_CELLS_FITTED = 4_000_000


def positions(observed: Observed, values: np.ndarray) -> np.ndarray:
    """Each row's label as a position in `values`, or MISSING."""
    lookup = np.full(observed.space.n_attributes + 1, MISSING)
    lookup[values] = np.arange(len(values))
    return lookup[observed.attribute]


@dataclass(frozen=True)
class Labeled:
    values: np.ndarray  # the attribute values that are modelled
    probes: list[Probe]
    y: np.ndarray
    label: np.ndarray  # positions in `values`
    n_classes: int

    @classmethod
    def of(cls, train: Split, seed: int) -> "Labeled":
        observed, attribute = train.observed, train.observed.attribute
        counts = np.bincount(attribute[attribute != MISSING])
        frequent = counts >= _FEWEST_LABELS
        values = np.flatnonzero(frequent if frequent.sum() > 1 else counts > 0)
        label = positions(observed, values)
        rows = label != MISSING
        probes = fit_probes(train.z, label, len(values), seed)
        return cls(values, probes, observed.y[rows], label[rows], observed.space.n_classes)

    def with_held_out(self, val: Split) -> "Labeled":
        """These rows and the labelled ones of `val`, whose classes get biases of their own."""
        label = positions(val.observed, self.values)
        rows = label != MISSING
        probes = [
            replace(probe, out_of_fold=np.vstack([probe.out_of_fold, probe.scores(val.z[rows])]))
            for probe in self.probes
        ]
        y = np.concatenate([self.y, val.observed.y[rows] + self.n_classes])
        label = np.concatenate([self.label, label[rows]])
        return Labeled(self.values, probes, y, label, 2 * self.n_classes)

    def fit_with(self, transition: np.ndarray) -> tuple[Probe, NoiseModel]:
        probe = self._best_probe(transition)
        return probe, self._likelihood(probe, transition).fit()[0]

    def fit_noise(self) -> tuple[Probe, NoiseFit]:
        probe = self._best_probe(None)
        likelihood = self._likelihood(probe, None)
        model, loss = likelihood.fit()
        blind_loss = self._likelihood(probe, None, sharpness=0.0).fit()[1]
        interval = likelihood.rate_interval(model)
        return probe, NoiseFit(model, likelihood.rate(model), interval, blind_loss - loss)

    def _best_probe(self, transition: np.ndarray | None) -> Probe:
        """Walk from the middle ridge strength in each direction, while the likelihood rises."""

        @cache
        def loss(i: int) -> float:
            return self._likelihood(self.probes[i], transition, cells=_CELLS_SEARCHED).fit()[1]

        best = len(self.probes) // 2
        for step in (1, -1):
            while 0 <= best + step < len(self.probes) and loss(best + step) < loss(best):
                best += step
        return self.probes[best]

    def _likelihood(
        self,
        probe: Probe,
        transition: np.ndarray | None,
        sharpness: float | None = None,
        cells: int = _CELLS_FITTED,
    ) -> Likelihood:
        size = max(cells // len(self.values), 20 * len(self.values))
        rows = np.random.default_rng(0).permutation(len(self.y))[:size]
        return Likelihood(
            probe.out_of_fold[rows],
            self.y[rows],
            self.label[rows],
            self.n_classes,
            transition=transition,
            sharpness=sharpness,
        )
