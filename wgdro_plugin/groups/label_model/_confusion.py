"""P(label | value) for each source, which may depend on the class and on how clear a row is."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from wgdro_plugin.data._evidence import MISSING
from wgdro_plugin.groups.label_model._prior import leads, posterior
from wgdro_plugin.groups.label_model._sources import Sources

_CLARITY_CUTS = (0.1, 0.2, 0.35, 0.5, 0.75)  # quantiles
_MOST_CELLS = 2_000_000  # of all tables; beyond it a source has one table
_SHRINKAGE = 20.0  # imagined rows that pull a table toward its source's, and that toward all
_STEPS = 10


@dataclass(frozen=True)
class Confusion:
    tables: np.ndarray  # (sources, strata, true value, label)
    cuts: np.ndarray | None = None  # of clarity; a stratum is then a class and a clarity

    @classmethod
    def constant(cls, transition: np.ndarray) -> "Confusion":
        return cls(transition[None, None])

    @classmethod
    def fit(
        cls, rows: Sources, logits: np.ndarray, likelihood: np.ndarray, adapted: np.ndarray
    ) -> "Confusion":
        """By EM from `likelihood` (Dawid and Skene 1979). `adapted` has each split's shares."""
        k, n_sources = rows.n_values, rows.labels.shape[1]
        n_strata, cuts = rows.n_classes * (len(_CLARITY_CUTS) + 1), None
        if n_sources * n_strata * k**2 <= _MOST_CELLS:
            cuts = np.quantile(leads(logits), _CLARITY_CUTS)
        fitted = cls(np.empty((n_sources, 1 if cuts is None else n_strata, k, k)), cuts)
        given = fitted._given(rows, logits)
        for _ in range(_STEPS):
            counts = given.T @ posterior(
                adapted, rows.trusting(likelihood) if n_sources > 1 else likelihood
            )
            counts = counts.reshape(fitted.tables.shape).swapaxes(2, 3)
            tables = _normalized(counts.sum((0, 1)) + np.eye(k) + 0.1 / k)
            tables = _normalized(counts.sum(1, keepdims=True) + _SHRINKAGE * tables)
            fitted = replace(fitted, tables=_normalized(counts + _SHRINKAGE * tables))
            likelihood = fitted._likelihood(given)
        return fitted

    def likelihood(self, rows: Sources, logits: np.ndarray) -> np.ndarray:
        """(rows, values): the chance of a row's labels under each true value."""
        return self._likelihood(
            self._given(rows if len(self.tables) > 1 else rows.merged(), logits)
        )

    def keeping(self, values: np.ndarray) -> "Confusion":
        """A label of these `values` (a mask) can only be right."""
        return replace(self, tables=np.where(values, np.eye(len(values)), self.tables))

    def _given(self, rows: Sources, logits: np.ndarray) -> csr_array:
        """(rows, sources × strata × labels): 1 for each label that was given."""
        n_sources, n_strata, k, _ = self.tables.shape
        stratum = np.zeros(len(logits), int)
        if self.cuts is not None:
            stratum = rows.y * (len(self.cuts) + 1) + np.digitize(leads(logits), self.cuts)
        row, source = np.nonzero(rows.labels != MISSING)
        cell = (source * n_strata + stratum[row]) * k + rows.labels[row, source]
        return csr_array((np.ones(len(row)), (row, cell)), (len(logits), n_sources * n_strata * k))

    def _likelihood(self, given: csr_array) -> np.ndarray:
        with np.errstate(divide="ignore"):
            logs = given @ np.log(self.tables).swapaxes(2, 3).reshape(given.shape[1], -1)
        # Hundreds of votes would underflow.
        return np.exp(logs - np.minimum(logs.max(1, keepdims=True) + 100, 0))


def _normalized(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(-1, keepdims=True)
