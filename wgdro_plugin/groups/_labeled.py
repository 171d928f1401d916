"""The labelled rows from which the two-stage EM learns, and the search for its probe."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from wgdro_plugin.data._observed import MISSING, Observed
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._curved_probe import CurvedProbe
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups._likelihood import Likelihood, NoiseModel
from wgdro_plugin.groups._probe import Probe, fit_probes

AnyProbe = Probe | CurvedProbe
_FEWEST_LABELS = 3  # of one value; rarer values keep their labels
_FEWEST_FOR_CURVES = 100
_CURVES_MUST_GAIN = 4.0  # in log-likelihood
_LEAST_STARTING_RATE = 0.05
_CELLS_SEARCHED = 100_000  # rows × values that choose the ridge strength
_CELLS_FITTED = 4_000_000


def modelled_values(attribute: np.ndarray) -> np.ndarray:
    counts = np.bincount(attribute[attribute != MISSING])
    frequent = counts >= _FEWEST_LABELS
    return np.flatnonzero(frequent if frequent.sum() > 1 else counts > 0)


def positions(observed: Observed, values: np.ndarray) -> np.ndarray:
    """Each row's label as a position in `values`, or MISSING."""
    lookup = np.full(observed.space.n_attributes + 1, MISSING)
    lookup[values] = np.arange(len(values))
    return lookup[observed.attribute]


@dataclass(frozen=True)
class Fit:
    probe: AnyProbe
    model: NoiseModel
    loss: float
    likelihood: Likelihood

    @property
    def rate(self) -> float:
        return self.likelihood.rate(self.model)

    @property
    def as_start(self) -> NoiseModel | None:
        """For another probe. A fit that starts from no noise would never find any."""
        return replace(self.model, mixing=None) if self.rate > _LEAST_STARTING_RATE else None


@dataclass(frozen=True)
class Labeled:
    """Labelled training rows, which the probes learn from, and then any held-out ones."""

    values: np.ndarray  # the attribute values that are modelled
    z: np.ndarray
    y: np.ndarray
    label: np.ndarray  # positions in `values`
    n_classes: int
    folds: Folds
    probes: list[Probe]
    tick: Callable[[], object]  # called after each step of the work
    _curved: dict[int, CurvedProbe] = field(default_factory=dict)  # by their straight probe

    @classmethod
    def of(cls, train: Split, seed: int, tick: Callable[[], object]) -> "Labeled":
        observed, values = train.observed, modelled_values(train.observed.attribute)
        label = positions(observed, values)
        rows = label != MISSING
        z, y, label = train.z[rows], observed.y[rows], label[rows]
        folds = Folds.of(train.units[rows], label, seed)
        probes = fit_probes(z, label, len(values), folds)
        return cls(values, z, y, label, observed.space.n_classes, folds, probes, tick)

    def with_held_out(self, val: Split) -> "Labeled":
        """These rows and the labelled ones of `val`, whose classes get biases of their own."""
        label = positions(val.observed, self.values)
        rows = label != MISSING
        return replace(
            self,
            z=np.vstack([self.z, val.z[rows]]),
            y=np.concatenate([self.y, val.observed.y[rows] + self.n_classes]),
            label=np.concatenate([self.label, label[rows]]),
            n_classes=2 * self.n_classes,
        )

    def evidence(self, cells: int = _CELLS_FITTED) -> np.ndarray:
        """The rows that stage two reads: one of each set of copies, and at most so many."""
        counts = np.ones(len(self.y), bool)
        counts[: self._n_training] = self.folds.counts
        size = max(cells // len(self.values), 20 * len(self.values))
        return np.random.default_rng(0).permutation(np.flatnonzero(counts))[:size]

    def scores(self, probe: AnyProbe) -> np.ndarray:
        """Each row's scores from a probe that did not see it."""
        return np.vstack([probe.out_of_fold, probe.scores(self.z[self._n_training :])])

    def fit(
        self,
        probe: AnyProbe,
        near: NoiseModel | None = None,
        cells: int = _CELLS_FITTED,
        **fixed: Any,
    ) -> Fit:
        """Stage two on one probe. `fixed` goes to `Likelihood`."""
        rows = self.evidence(cells)
        arrays = self.scores(probe)[rows], self.y[rows], self.label[rows]
        likelihood = Likelihood(*arrays, self.n_classes, **fixed)
        self.tick()
        return Fit(probe, *likelihood.fit(near), likelihood)

    def fit_straight(self, **fixed: Any) -> Fit:
        """Walk from the middle ridge strength in each direction, while the likelihood rises."""

        @cache
        def fit(i: int) -> Fit:
            near = None if i == middle else fit(middle).as_start
            return self.fit(self.probes[i], near, _CELLS_SEARCHED, **fixed)

        best = middle = len(self.probes) // 2
        for step in (1, -1):
            while 0 <= best + step < len(self.probes) and fit(best + step).loss < fit(best).loss:
                best += step
        if fit(best).likelihood.n_rows == len(self.evidence()):
            return fit(best)
        return self.fit(self.probes[best], fit(best).model, **fixed)

    def fit_curved(self, straight: Fit, **fixed: Any) -> Fit:
        """The curved probe that builds on `straight`, or that itself where labels are few."""
        n, probe = self._n_training, straight.probe
        if self.folds.counts.sum() < _FEWEST_FOR_CURVES or len(self.values) < 2:
            return straight
        assert isinstance(probe, Probe)
        if id(probe) not in self._curved:
            self._curved[id(probe)] = CurvedProbe.fit(self.z[:n], self.label[:n], probe, self.folds)
        return self.fit(self._curved[id(probe)], straight.as_start, **fixed)

    def fit_with(self, transition: np.ndarray) -> Fit:
        straight = self.fit_straight(transition=transition)
        return better(straight, self.fit_curved(straight, transition=transition))

    @property
    def _n_training(self) -> int:
        return len(self.folds.counts)


def better(straight: Fit, curved: Fit) -> Fit:
    """A straight probe carries over to other mixes of groups more safely, so it wins a tie."""
    return curved if curved.loss < straight.loss - _CURVES_MUST_GAIN else straight
