"""The labelled rows, and the search for the probe that explains their labels best."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups.label_model._kernel_probe import KernelProbe
from wgdro_plugin.groups.label_model._likelihood import Likelihood, Parameters
from wgdro_plugin.groups.label_model._linear_probe import LinearProbe, fit_linear_probes
from wgdro_plugin.groups.label_model._prior import Probe, Scored
from wgdro_plugin.groups.label_model._sources import Sources

_FEWEST_FOR_KERNEL = 100
_KERNEL_MUST_GAIN = 4.0  # in log-likelihood
_LEAST_STARTING_RATE = 0.05
_CELLS_SEARCHED = 100_000  # rows × values that choose the ridge strength
_CELLS_FITTED = 4_000_000


@dataclass(frozen=True)
class Fit:
    probe: Probe
    scores: np.ndarray  # of the labelled rows, each from the fold that did not see it
    model: Parameters
    loss: float
    likelihood: Likelihood

    @property
    def rate(self) -> float:
        return self.likelihood.rate(self.model)

    @property
    def as_start(self) -> Parameters | None:
        """For another probe. A fit that starts from no noise would never find any."""
        return replace(self.model, mixing=None) if self.rate > _LEAST_STARTING_RATE else None


class Probes:
    """`linear` holds each probe with its out-of-fold scores. `tick` is called after each fit."""

    def __init__(
        self,
        rows: Sources,
        folds: Folds,
        linear: list[tuple[LinearProbe, np.ndarray]],
        has_kernel: bool = True,
        tick: Callable[[], object] = lambda: None,
    ) -> None:
        self.rows, self.folds, self.linear, self.tick = rows, folds, linear, tick
        self.labeled = rows.label != MISSING
        self.z = rows.z if self.labeled.all() else rows.z[self.labeled]
        self.context, self.label = rows.context[self.labeled], rows.label[self.labeled]
        self.has_kernel = has_kernel and folds.counts.sum() >= _FEWEST_FOR_KERNEL
        self._kernels: dict[int, tuple[KernelProbe, np.ndarray]] = {}  # by their linear probe

    @classmethod
    def of(
        cls, rows: Sources, units: np.ndarray, seed: int, tick: Callable[[], object]
    ) -> "Probes":
        own = rows.label != MISSING
        folds = Folds.of(units[own], rows.label[own], seed)
        linear = fit_linear_probes(rows.z[own], rows.label[own], rows.n_values, folds)
        return cls(rows, folds, linear, tick=tick)

    def sample(self, cells: int = _CELLS_FITTED) -> np.ndarray:
        """The rows that the likelihood reads: one of each set of copies, and at most so many."""
        size = max(cells // self.rows.n_values, 20 * self.rows.n_values)
        return np.random.default_rng(0).permutation(np.flatnonzero(self.folds.counts))[:size]

    def fit(
        self,
        probe: Probe,
        scores: np.ndarray,
        near: Parameters | None = None,
        cells: int = _CELLS_FITTED,
        evidence: np.ndarray | None = None,
        **fixed: Any,
    ) -> Fit:
        """`evidence`, of all rows, and `fixed` go to `Likelihood`."""
        own = self.sample(cells)
        fixed["evidence"] = None if evidence is None else evidence[self.labeled][own]
        arrays = scores[own], self.context[own], self.label[own]
        likelihood = Likelihood(*arrays, 2 * self.rows.n_classes, **fixed)
        self.tick()
        return Fit(probe, scores, *likelihood.fit(near), likelihood)

    def fit_linear(self, **fixed: Any) -> Fit:
        """Walk from the middle ridge strength in each direction, while the likelihood rises."""

        @cache
        def fit(i: int) -> Fit:
            near = None if i == middle else fit(middle).as_start
            return self.fit(*self.linear[i], near, _CELLS_SEARCHED, **fixed)

        best = middle = len(self.linear) // 2
        for step in (1, -1):
            while 0 <= best + step < len(self.linear) and fit(best + step).loss < fit(best).loss:
                best += step
        if fit(best).likelihood.n_rows == len(self.sample()):
            return fit(best)
        return self.fit(*self.linear[best], fit(best).model, **fixed)

    def fit_kernel(self, linear: Fit, **fixed: Any) -> Fit:
        """The kernel probe that builds on `linear`, or that itself where labels are few."""
        if not self.has_kernel or self.rows.n_values < 2:
            return linear
        assert isinstance(linear.probe, LinearProbe)
        if (key := id(linear.probe)) not in self._kernels:
            arguments = linear.probe, linear.scores, self.folds
            self._kernels[key] = KernelProbe.fit(self.z, self.label, *arguments)
        return self.fit(*self._kernels[key], linear.as_start, **fixed)

    def fit_with(self, transition: np.ndarray) -> Fit:
        linear = self.fit_linear(transition=transition)
        return better(linear, self.fit_kernel(linear, transition=transition))

    def scored(self, fit: Fit) -> Scored:
        """For all rows, labelled or not."""
        scores = np.empty((len(self.labeled), self.rows.n_values))
        scores[self.labeled] = fit.scores
        scores[~self.labeled] = fit.probe.scores(self.rows.z[~self.labeled])
        return Scored.of(
            fit.probe, fit.model.slopes, scores, fit.model.bias, self.rows, self.labeled
        )


def better(linear: Fit, kernel: Fit) -> Fit:
    """A linear probe carries over to other mixes of groups more safely, so it wins a tie."""
    return kernel if kernel.loss < linear.loss - _KERNEL_MUST_GAIN else linear
