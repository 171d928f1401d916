"""The labelled rows in their folds: probes that cannot memorise a label, and fits of the labels."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from wgdro_plugin._runtime import progress_bar
from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.groups._folds import Folds
from wgdro_plugin.groups._ridge import indicator, out_of_fold, ridges
from wgdro_plugin.groups.label_model._likelihood import Likelihood, Parameters
from wgdro_plugin.groups.label_model._probe import Kernel, Probe
from wgdro_plugin.groups.label_model._sources import Sources

_STRENGTHS = (1e1, 1e2, 1e3, 1e4, 1e5)
_LEADING_COMPONENTS, _MOST_SCORE_AXES, _MOST_KERNEL_ROWS = 24, 16, 8000
_MOST_CELLS = 4_000_000  # rows × values, in the likelihood

Scores = tuple[Probe, np.ndarray]  # of the labelled rows, each from the fold that did not see it


@dataclass(frozen=True)
class Fit:
    scored: Scores
    model: Parameters
    context: np.ndarray

    @cached_property
    def prior(self) -> np.ndarray:
        return softmax(self.scored[1] @ self.model.slopes + self.model.bias[self.context], axis=1)

    @property
    def rate(self) -> float:
        """The share of labels that it expects to be wrong."""
        return float(self.prior.mean(0) @ (1 - self.model.transition.diagonal()))


class Labeled:
    def __init__(self, rows: Sources, label: np.ndarray, seed: int) -> None:
        self.rows, self.mask, k = rows, label != MISSING, rows.n_values
        self.z = rows.z if self.mask.all() else rows.z[self.mask]
        self.context, self.label = rows.context[self.mask], label[self.mask]
        folds = Folds.of(rows.units[self.mask], self.context * k + self.label, seed)
        self.folds, self.targets = folds.held_out, one_hot(self.label, k)
        # What the likelihood reads: one of each set of copies, and at most so many.
        shuffled = np.random.default_rng(0).permutation(np.flatnonzero(folds.counts))
        self.sample = shuffled[: max(_MOST_CELLS // k, 20 * k)]
        self._steps = (step for step in progress_bar(itertools.count(), "estimating the noise"))

    def linear(self, slopes: np.ndarray) -> Scores:
        """From each fold's `slopes`."""
        return Probe(slopes.mean(0)), out_of_fold(self.z, slopes, self.folds)

    def ridge_probe(self) -> Scores:
        """It learns from contrasts inside each class, at the strength that agrees best there."""
        contexts = indicator(self.context, self.context.max() + 1)

        def within(a: np.ndarray) -> np.ndarray:
            means = contexts @ a / contexts.sum(1).clip(min=1)[:, None]
            return a - means.astype(a.dtype)[self.context]

        x, t = within(self.z), within(self.targets)
        probes = [self.linear(slopes) for slopes in ridges(x, t, self.folds, _STRENGTHS)]
        scores = (within(scores) for _, scores in probes)
        return probes[np.argmax([(s * t).sum() / (np.linalg.norm(s) or 1) for s in scores])]

    def kernel_probe(self, linear: Scores) -> Scores:
        """For values that no hyperplane separates. It reads leading components, and `linear`."""
        (probe, scores), leading = linear, np.eye(self.z.shape[1])[:, :_LEADING_COMPONENTS]
        axes = np.linalg.eigh(np.cov(scores.T))[1][:, 1:][:, -_MOST_SCORE_AXES:]
        axes /= 2 * np.sqrt(scores.var(0).sum()) or 1
        leading /= np.sqrt(self.z[:, :_LEADING_COMPONENTS].var(0).sum()) or 1
        u = np.hstack([self.z @ leading.astype(np.float32), scores @ axes], dtype=np.float32)
        kernels, scores = [], np.zeros_like(scores)
        for fold in self.folds:
            own = self.sample[~fold[self.sample]][:_MOST_KERNEL_ROWS]
            kernels.append(Kernel.fit(u[own], self.targets[own].astype(np.float32)))
            scores[fold] = kernels[-1].scores(u[fold])
        return Probe(np.hstack([leading, probe.weights @ axes]), tuple(kernels)), scores

    def fit(
        self,
        scored: Scores,
        transition: np.ndarray,
        pattern: np.ndarray | None = None,
        start: np.ndarray | float | None = None,
        may_mix: bool = True,
    ) -> Fit:
        next(self._steps)
        arrays = scored[1][self.sample], self.context[self.sample], self.label[self.sample]
        likelihood = Likelihood(*arrays, 2 * self.rows.n_classes, transition, pattern, may_mix)
        return Fit(scored, likelihood.fit(0.5 if start is None else start), self.context)

    def refit(self, fit: Fit, transition: np.ndarray, pattern: np.ndarray | None = None) -> Fit:
        return self.fit(fit.scored, transition, pattern, fit.model.start, fit.model.is_full)
