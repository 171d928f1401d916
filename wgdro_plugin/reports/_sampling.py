"""Which rows to check: most from the cells that leave the groups' figures most open."""

from dataclasses import dataclass

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.reports._checked import Scored

_SUPPOSED_NOISE = 0.15  # labels may be wrong even where nothing shows it


@dataclass(frozen=True)
class Design:
    cell: np.ndarray  # of each row
    is_checked: np.ndarray
    worth: np.ndarray  # of each cell: Neyman's allocation gives it rows in proportion

    @classmethod
    def of(cls, scored: Scored, posterior: np.ndarray) -> "Design":
        """For the sum of the variances of the groups' accuracies, or relative errors."""
        if posterior.shape[1] < 2:  # the values are not known yet
            posterior = np.zeros((len(posterior), 2))
        observed, k = scored.observed, posterior.shape[1]
        first, cell = np.unique(scored.cell, return_index=True, return_inverse=True)[1:]
        members, sizes = indicator(cell, len(first)), np.bincount(cell)
        counts = members @ posterior
        usual = (counts.sum(0) + 1) / (counts.sum() + k)
        shares = (counts + (sizes - counts.sum(1))[:, None] * usual) / sizes[:, None]
        shares += _SUPPOSED_NOISE * (usual - shares)
        score = members @ observed.space.target.scores(scored.predictions, observed.targets) / sizes
        y = observed.y[first] * observed.space.by_class
        of_class, counts = indicator(y, y.max() + 1), shares * sizes[:, None]
        rows = (of_class @ counts)[y]
        mean = (of_class @ (counts * score[:, None]))[y] / rows
        deviation = (score[:, None] - mean) / (mean - 1e-300 if observed.space.regression else 1)
        variance = shares * (1 - shares) * (deviation**2 + 1e-3) / (rows + 1) ** 2
        worth = sizes * np.sqrt(variance.sum(1))
        return cls(cell.astype(np.int32), observed.sources.is_checked, worth)

    def draw(self, n: int, rng: np.random.Generator) -> np.ndarray:
        """In random order, so that whoever stops early still has a sample."""
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"the number of rows to check is {n!r}. Give a whole number from 1")
        rows = rng.permutation(len(self.cell))
        rows = rows[np.lexsort((~self.is_checked[rows], self.cell[rows]))]
        cell = self.cell[rows]
        gain = self.worth[cell] / (np.arange(len(rows)) - np.searchsorted(cell, cell) + 0.5)
        rows = rows[np.argsort(-gain, kind="stable")]
        return rng.permutation(rows[~self.is_checked[rows]][:n])

    def chances(self, drawn: np.ndarray) -> np.ndarray:
        """Each row's chance of being among the checked or the `drawn` ones."""
        is_in = self.is_checked.copy()
        is_in[drawn] = True
        return (np.bincount(self.cell, is_in) / np.bincount(self.cell))[self.cell]
