"""Means over the rows of each group, where a row's group is known only as a belief."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._by_group import group_means
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups._shares import Z_95, ratio
from wgdro_plugin.reports._intervals import Figure

_ERROR_QUANTILES = (0.5, 0.75, 0.9, 0.97)  # the largest errors make up most of a mean square
_MOST_CELLS_DRAWN, _FEWEST_DRAWS, _MOST_DRAWS = 10_000_000, 100, 4000


@dataclass(frozen=True)
class Outcomes:
    """How a model did on each row: its class, and hit or miss; or the band of its error."""

    code: np.ndarray  # result × classes + class
    n_results: int
    n_classes: int  # 1 for a numeric target

    @classmethod
    def of(cls, observed: Observed, predictions: np.ndarray) -> "Outcomes":
        if observed.space.regression is None:
            n_classes = observed.space.n_classes
            return cls(n_classes * (predictions == observed.y) + observed.y, 2, n_classes)
        errors = np.abs(predictions - observed.targets)
        bands = np.digitize(errors, np.quantile(errors, _ERROR_QUANTILES))
        return cls(bands, len(_ERROR_QUANTILES) + 1, 1)

    def __len__(self) -> int:
        return self.n_results * self.n_classes

    def crossed(self, other: "Outcomes") -> "Outcomes":
        code = other.code // other.n_classes * len(self) + self.code
        return Outcomes(code, self.n_results * other.n_results, self.n_classes)


def n_draws(cells: int) -> int:
    return int(np.clip(_MOST_CELLS_DRAWN // cells, _FEWEST_DRAWS, _MOST_DRAWS))


@dataclass(frozen=True)
class Mean:
    value: np.ndarray
    rows: np.ndarray
    squares: np.ndarray  # the sum of the squared deviations
    design_effect: np.ndarray  # how many rows are worth one independent row
    draws: np.ndarray | None

    def share(self, rows: np.ndarray | None = None) -> Figure:
        """It is as precise as the share of `rows` independent rows; by default, of its own."""
        effective = (self.rows if rows is None else rows) / self.design_effect
        return Figure.share(self.value, self.rows, effective, self.draws)

    def error(self, imagined: np.ndarray | float) -> np.ndarray:
        """Two rows with the squared deviation `imagined` keep a few rows from looking precise."""
        n = self.rows / self.design_effect
        return np.sqrt((self.squares / self.design_effect + 2 * imagined) / (n + 2) / (n + 1))

    def normal(self, imagined: np.ndarray | float, limits: tuple[float, float]) -> Figure:
        value, error = self.value, self.error(imagined)
        return Figure(
            value, self.rows, lambda z: (value - z * error, value + z * error), self.draws, limits
        )


@dataclass(frozen=True)
class Tally:
    posterior: np.ndarray  # (rows, values)
    outcomes: Outcomes
    subjects: np.ndarray | None = None
    # (draws, outcomes, values): what the true counts may be. None where the values are known.
    draw: Callable[[], np.ndarray] | None = None
    # (rows, values): what checked rows add to each row's weight. It sums to 0 in each outcome.
    correction: np.ndarray | None = None
    # From a quantity (rows, 1 or values): the variance that they leave in its totals, by outcome.
    variance: Callable[[np.ndarray], np.ndarray] | None = None

    @cached_property
    def weights(self) -> np.ndarray:
        """(rows, values). Every figure is a mean under these."""
        return self.posterior if self.correction is None else self.posterior + self.correction

    @cached_property
    def counts(self) -> np.ndarray:
        """(outcomes, values)."""
        return indicator(self.outcomes.code, len(self.outcomes)) @ self.posterior

    @cached_property
    def _entries(self) -> tuple[np.ndarray, np.ndarray, csr_array]:
        """The row and value of each weight, and as (entries, outcomes × values) that weight."""
        row, value = np.nonzero(np.logical_or(self.posterior, self.weights))
        cell = self.outcomes.code[row] * self.posterior.shape[1] + value
        arrays = self.weights[row, value].astype(float), cell, np.arange(len(row) + 1)
        return row, value, csr_array(arrays, shape=(len(row), self.counts.size))

    @cached_property
    def _drawn(self) -> np.ndarray | None:
        return self.draw() if self.draw else None

    def mean(
        self, quantity: np.ndarray, among: np.ndarray | None = None, *, by_class: bool = False
    ) -> Mean:
        """For each value, or each class and value. `among` is a mask of the outcomes.

        `quantity` has a number for each row, or for each row and value.
        """
        (row, value, members), k, outcomes = self._entries, self.posterior.shape[1], self.outcomes
        quantity = quantity.reshape(len(quantity), -1).astype(float)
        own = np.broadcast_to(quantity, self.posterior.shape)[row, value]
        among = np.ones(len(outcomes), bool) if among is None else among
        n_groups = k * (outcomes.n_classes if by_class else 1)

        def by_group(table: np.ndarray) -> np.ndarray:
            return (table * among[:, None]).reshape(*table.shape[:-2], -1, n_groups).sum(-2)

        each, rows = group_means(own, members).reshape(-1, k), by_group(self.counts)
        mean, draws = ratio(by_group(self.counts * each), rows), None
        if self._drawn is not None:
            draws = ratio(by_group(self._drawn * each), by_group(self._drawn))
            if self.variance:
                noise = np.random.default_rng(1).standard_normal((len(draws), 1))
                draws += noise * ratio(np.sqrt(by_group(self.variance(quantity))), rows)
        group = members.indices % n_groups
        weight = self.posterior[row, value] * among[outcomes.code[row]]
        deviation = own - np.nan_to_num(mean)[group]
        squares = np.bincount(group, weight * deviation**2, n_groups)
        effect = np.ones(n_groups)
        if self.subjects is not None:
            effect = _design_effect(self.subjects[row], group, weight, deviation, n_groups)
        return Mean(mean, rows, squares, effect, draws)


def _design_effect(
    subject: np.ndarray, group: np.ndarray, weight: np.ndarray, deviation: np.ndarray, n_groups: int
) -> np.ndarray:
    """The variance from subjects' totals over that from rows. At most, a subject is one row."""
    pairs, pair = np.unique(subject.astype(np.int64) * n_groups + group, return_inverse=True)

    def effect(terms: np.ndarray) -> np.ndarray:
        between = np.bincount(pairs % n_groups, np.bincount(pair, terms) ** 2, n_groups)
        return ratio(between, np.bincount(group, terms**2, n_groups), 1e-20)

    most = np.nan_to_num(effect(weight), nan=1)
    n_subjects = np.bincount(group, weight, n_groups) / most
    few = (stdtrit(np.maximum(n_subjects - 1, 0.5), 0.975) / Z_95) ** 2
    found = np.fmin(np.maximum(effect(weight * deviation), 1) * few, most)
    return np.where(n_subjects < 2, most, found)
