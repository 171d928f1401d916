"""P(label | value) for each source, which may depend on a row's class, split and clarity."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.groups.label_model._prior import Scored, leads, normalized, posterior
from wgdro_plugin.groups.label_model._sources import Sources

_CLARITY_CUTS = (0.1, 0.2, 0.35, 0.5, 0.75)  # quantiles
_MOST_CELLS = 2_000_000  # of all tables; beyond it a source has one table
_SHRINKAGE = 20.0  # imagined rows that pull a table toward its source's, and that toward all
_STEPS, _STEPS_PER_SHARES = 30, 10


@dataclass(frozen=True)
class Confusion:
    tables: np.ndarray  # (sources, strata, true value, label)
    cuts: np.ndarray  # of clarity; a stratum is a class, a split and a clarity

    @classmethod
    def constant(cls, transition: np.ndarray) -> "Confusion":
        return cls(transition[None, None], np.empty(0))

    @classmethod
    def fit(
        cls, rows: Sources, scored: Scored, likelihood: np.ndarray, by_clarity: bool = True
    ) -> "Confusion":
        """By EM from `likelihood` (Dawid and Skene 1979)."""
        logits, k, n_sources = scored.logits, rows.n_values, rows.labels.shape[1]
        cuts = np.quantile(leads(logits).max(1), _CLARITY_CUTS if by_clarity else [])
        n_strata = 2 * rows.n_classes * (len(cuts) + 1)
        is_small = n_sources * n_strata * k**2 <= _MOST_CELLS
        fitted = cls(np.empty((n_sources, n_strata if is_small else 1, k, k)), cuts)
        given = fitted._given(rows, logits)
        for step in range(_STEPS):
            if step % _STEPS_PER_SHARES == 0:
                adapted = scored.adapted(rows, likelihood)
            belief = posterior(adapted, rows.trusting(likelihood) if n_sources > 1 else likelihood)
            counts = (given.T @ belief).reshape(fitted.tables.shape).swapaxes(2, 3)
            tables = normalized(counts.sum((0, 1)) + np.eye(k) + 0.1 / k)
            tables = normalized(counts.sum(1, keepdims=True) + _SHRINKAGE * tables)
            fitted = replace(fitted, tables=normalized(counts + _SHRINKAGE * tables))
            likelihood = fitted._likelihood(given)
        return fitted

    def likelihood(self, rows: Sources, logits: np.ndarray) -> np.ndarray:
        """(rows, values): the chance of a row's labels under each true value."""
        return self._likelihood(self._given(rows, logits))

    def _given(self, rows: Sources, logits: np.ndarray) -> csr_array:
        """(rows, sources × strata × labels): 1 for each label that was given."""
        n_sources, n_strata, k, _ = self.tables.shape
        labels = rows.labels if n_sources > 1 else rows.label[:, None]
        clarity = np.searchsorted(self.cuts, leads(logits).max(1), side="right")
        stratum = (rows.context * (len(self.cuts) + 1) + clarity) % n_strata
        row, source = np.nonzero(labels != MISSING)
        cell = (source * n_strata + stratum[row]) * k + labels[row, source]
        return csr_array((np.ones(len(row)), (row, cell)), (len(logits), n_sources * n_strata * k))

    def _likelihood(self, given: csr_array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            logs = given @ np.log(self.tables).swapaxes(2, 3).reshape(given.shape[1], -1)
        # Hundreds of votes would underflow.
        return np.exp(logs - np.minimum(logs.max(1, keepdims=True) + 100, 0))
