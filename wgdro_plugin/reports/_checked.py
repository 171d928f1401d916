"""True groups from a checked sample, by double sampling (Tenenbein 1970).

Rows with one outcome and one cheap label form a cell, whose checked rows show its shares of the
true values. That needs no model of the noise, and holds however rows are drawn if only the cell
decides.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln, softmax

from wgdro_plugin.data._evidence import COLUMN, MISSING, PROXY
from wgdro_plugin.data._observed import Observed, one_hot
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._ridge import indicator
from wgdro_plugin.groups._shares import ratio, wilson
from wgdro_plugin.reports._tally import Outcomes, Tally, n_draws

FEWEST_CHECKED = 20
# Rows that a cell may take from the others with its label: fewer, the more the cells differ.
_BORROWED = np.array([0.5, 1, 2, 4])
_UNSEEN = 0.25  # rows of each value that each outcome is supposed to have beyond those checked
_MOST_SHIFT = 0.2  # in the log of a cell's share, between splits that are alike


@dataclass(frozen=True)
class Scored:
    """One split's labels and predictions."""

    observed: Observed
    predictions: np.ndarray
    guess: np.ndarray | None = None  # each row's value by its features, never by its own labels

    @cached_property
    def outcomes(self) -> Outcomes:
        return Outcomes.of(self.observed, self.predictions)

    @cached_property
    def label(self) -> np.ndarray:
        """Labels that only checked rows have say nothing about the others."""
        sources = self.observed.sources
        label, is_checked = sources.unverified(), sources.is_checked
        is_useless = not is_checked.all() and (label[~is_checked] == MISSING).all()
        return np.full(len(label), MISSING) if is_useless else label

    @cached_property
    def cell(self) -> np.ndarray:
        """The cells by which rows are drawn. A guess divides them further."""
        return (self.label + 1) * len(self.outcomes) + self.outcomes.code

    def is_like(self, other: "Scored") -> bool:
        """Not so rows that the model has memorised, or whose groups have other shares."""
        if self.observed.space.regression:  # each split's bands hold the same shares
            sizes = (np.std(s.predictions - s.observed.targets) + 1e-300 for s in (self, other))
            if abs(np.diff(np.log(list(sizes)))[0]) > _MOST_SHIFT:
                return False
        size = max(self.cell.max(), other.cell.max()) + 1
        counts = np.array([np.bincount(s.cell, minlength=size) + 0.5 for s in (self, other)])
        shift = np.diff(np.log(counts / [[len(self.cell)], [len(other.cell)]]), axis=0)
        return bool((np.abs(shift) < _MOST_SHIFT + 2.5 * np.sqrt((1 / counts).sum(0))).all())


class Sample:
    """The checked rows of the first split, and of the other splits that are like it."""

    def __init__(self, own: Scored, others: Sequence[Scored] = ()) -> None:
        self.own, self.k = own, own.observed.space.n_attributes
        lending = (s for s in others if s.observed.sources.is_checked.any() and s.is_like(own))
        self.splits = [own, *lending]
        self.n_checked = sum(int(s.observed.sources.is_checked.sum()) for s in self.splits)

    def tally(self) -> Tally:
        own, cells = self.own, self._cells
        n_outcomes, sources = len(own.outcomes), own.observed.sources
        rows, shares = np.flatnonzero(sources.is_checked), _shares(cells.alpha)
        cell, truth = cells.of_row[rows], one_hot(sources.verified[rows], self.k)
        posterior = shares[cells.of_row]
        posterior[rows] = truth
        members, to_cells = indicator(cells.of_row, len(shares)), indicator(cell, len(shares))
        sizes = np.bincount(cells.of_row, minlength=len(shares))
        unchecked = sizes - np.bincount(cell, minlength=len(shares))
        each = sizes.clip(min=1)[:, None]
        # Residuals correct what varies within a cell, as in prediction-powered inference.
        weight = cells.weight[: len(rows)]
        n = np.bincount(cell, weight, len(shares)) + 1
        residuals = ((unchecked / n)[cell] * weight)[:, None] * (truth - shares[cell])
        correction = -(to_cells @ residuals / each)[cells.of_row]
        correction[rows] += residuals

        def draw() -> np.ndarray:
            rng, n = np.random.default_rng(0), n_draws(shares.size)
            counts = np.tile(indicator(cells.outcome[cell], n_outcomes) @ truth, (n, 1, 1))
            for c in np.flatnonzero(unchecked):
                chances = rng.dirichlet(cells.alpha[c], n)
                counts[:, cells.outcome[c]] += rng.multinomial(unchecked[c], chances)
            return counts

        def variance(quantity: np.ndarray) -> np.ndarray:
            centred = quantity - (members @ quantity / each)[cells.of_row]
            usual = shares * (1 - shares) * (members @ centred**2 / each)
            found = to_cells @ (residuals * centred[rows]) ** 2
            by_cell = np.maximum(found, usual * (unchecked**2 / n)[:, None])
            return indicator(cells.outcome, n_outcomes) @ by_cell

        return Tally(posterior, own.outcomes, own.observed.subjects, draw, correction, variance)

    def with_noise_rate(self, estimate: GroupEstimate | None, tally: Tally) -> GroupEstimate:
        """Each checked row stands for its share of its cell, whatever its chance was."""
        observed, cells = self.own.observed, self._cells
        if estimate is None:
            estimate = GroupEstimate(memberships=observed.space.spread(observed.y, tally.posterior))
        # What the model of the labels says of the attribute does not hold for this estimate.
        classes = estimate.class_noise_rate
        note = f"About {classes:.1%} of the classes look wrong, which lowers every figure."
        estimate = replace(estimate, note=note if classes > 0 else "", _warns=False)
        given = np.hstack([_cheap_labels(s)[:, s.observed.sources.is_checked] for s in self.splits])
        n_given = (given != MISSING).sum(0)
        if not n_given.any() or (self.own.label == MISSING).all():
            return estimate
        drawn = np.bincount(cells.drawn_in, cells.weight)
        sizes = np.bincount(self.own.cell, minlength=len(drawn))
        weight = cells.weight * sizes[cells.drawn_in] / drawn[cells.drawn_in]
        counts = sum(one_hot(cells.truth, self.k).T * weight @ one_hot(g, self.k) for g in given)
        rate, weight = np.clip(1 - np.trace(counts) / np.sum(counts), 0, 1), weight * (n_given > 0)
        low, high = wilson(rate, weight.sum() ** 2 / (weight**2).sum())
        return replace(
            estimate,
            noise_rate=float(rate),
            noise_rate_interval=(float(low), float(high)),
            transition=_shares(counts + np.diag(np.sum(counts, 1) == 0)),
            identifiable=True,
            identified_by="checked",
        )

    @cached_property
    def _cells(self) -> "_Cells":
        k, n_outcomes, n_own = self.k, len(self.own.outcomes), len(self.own.cell)
        masks = [s.observed.sources.is_checked for s in self.splits]

        def checked(arrays: Sequence[np.ndarray]) -> np.ndarray:
            return np.concatenate([array[rows] for array, rows in zip(arrays, masks, strict=True)])

        keys = [s.cell + _hint(s, k) * (k + 1) * n_outcomes for s in self.splits]
        found, position = np.unique(np.append(keys[0], checked(keys)), return_inverse=True)
        of_row, cell = position[:n_own], position[n_own:]
        sources = [s.observed.sources for s in self.splits]
        truth = checked([each.verified for each in sources])
        weight = _weights(cell, checked([each.chances for each in sources]))
        if self.own.observed.subjects is not None:  # a subject counts once in a cell
            subject = checked([np.asarray(s.observed.subjects) for s in self.splits])
            pair = np.unique(subject.astype(np.int64) * len(found) + cell, return_inverse=True)[1]
            weight = weight / np.bincount(pair)[pair]
        counts = np.bincount(cell * k + truth, weight, len(found) * k).reshape(-1, k)
        kind, outcome = np.divmod(found, n_outcomes)
        sizes = np.bincount(of_row, minlength=len(found))
        alpha = counts + _prior(counts, sizes, kind, outcome)
        return _Cells(of_row, outcome, alpha, truth, weight, checked([s.cell for s in self.splits]))


@dataclass(frozen=True)
class _Cells:
    of_row: np.ndarray
    outcome: np.ndarray  # of each cell
    alpha: np.ndarray  # (cells, values): the Dirichlet distribution of its shares
    # Of each checked row, those of the first split first:
    truth: np.ndarray
    weight: np.ndarray
    drawn_in: np.ndarray


def _hint(split: Scored, k: int) -> np.ndarray:
    """Rows whose features suggest another value than their label get cells of their own."""
    if split.guess is None:
        return np.zeros(len(split.label), int)
    return np.where(split.guess != split.label, split.guess + 1, 0)


def _prior(
    counts: np.ndarray, sizes: np.ndarray, kind: np.ndarray, outcome: np.ndarray
) -> np.ndarray:
    """A few imagined rows, like those checked in the other cells of the same label.

    They lean as the other cells of the same outcome do: a model's misses may be mostly one
    value's, whatever their labels.
    """

    def of_others(codes: np.ndarray, table: np.ndarray) -> np.ndarray:
        codes = np.unique(codes, return_inverse=True)[1]
        return (indicator(codes, codes.max() + 1) @ table)[codes] - table

    k = counts.shape[1]
    others = of_others(kind, counts) + one_hot(kind % (k + 1) - 1, k) / 2 + 1 / k
    expected = _shares(others) * counts.sum(1, keepdims=True)
    lean = (of_others(outcome, counts) + 1) / (of_others(outcome, expected) + 1)
    centre, n_others = _shares(others * lean), others.sum(1, keepdims=True)
    priors = [centre * n_others * n / (n_others + n) for n in _BORROWED]
    evidence = [_log_beta(prior + counts) - _log_beta(prior) for prior in priors]
    borrowed = np.tensordot(softmax(evidence), priors, 1)
    part = sizes / np.bincount(outcome, sizes)[outcome].clip(min=1)
    return borrowed + _UNSEEN * part[:, None]


def _log_beta(alpha: np.ndarray) -> float:
    return gammaln(alpha).sum() - gammaln(alpha.sum(1)).sum()


def _weights(cell: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """1 where a cell's rows had one chance, as they do unless drawn for other predictions.

    Otherwise they are inverse to the chances, and sum to Kish's effective number of rows.
    """
    weight, is_stated = np.nan_to_num(1 / chance), ~np.isnan(chance)
    usual = ratio(np.bincount(cell, weight), np.bincount(cell, is_stated))
    weight = np.where(is_stated, weight, np.nan_to_num(usual, nan=1)[cell])
    return weight * np.bincount(cell, weight)[cell] / np.bincount(cell, weight**2)[cell]


def _cheap_labels(split: Scored) -> np.ndarray:
    """(sources, rows). The noise rate is that of the column, or else of votes, or of the proxy."""
    sources = split.observed.sources
    labels = sources.labels()
    if (labels[COLUMN] != MISSING).any():
        return labels[COLUMN][None]
    return np.array([*sources.votes.values()] or [labels.get(PROXY, labels[COLUMN])])


def _shares(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(1, keepdims=True)
