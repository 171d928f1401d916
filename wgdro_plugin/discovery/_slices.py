"""Sets of like rows on which a model fails: found on half of the rows, measured on the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from wgdro_plugin.data._labels import held_out_rows
from wgdro_plugin.discovery._slice_directions import Coordinates, find_directions
from wgdro_plugin.discovery._slice_features import SliceFeatures
from wgdro_plugin.discovery._slice_rules import Rule, find_rules
from wgdro_plugin.discovery._slice_search import FEWEST_ROWS, Definition, SearchRows

_TAIL = 0.025  # each side of a 95% interval, shared among all the slices that are measured
_MOST_SEARCHED = 20_000  # rows of a class; more hardly change what is found
_RULE_PREFERENCE = 1.25  # a direction is harder to read, so it must gain this much more


@dataclass(frozen=True, eq=False)
class Slice:
    """Rows of one class that are alike, and on which a model does worse than on the rest of it.

    Attributes
    ----------
    rows
        Their positions. Features and class decide them, so they hold hits as well as misses.
    description
        The class, and a rule over columns, telling words, or typical rows.
    accuracy
        On `measured_rows`. NaN for a numeric target.
    interval
        Of `accuracy`, or of `error` for a numeric target. With a chance of 95%, the intervals of
        all slices hold together.
    error
        The share of misses, or the mean absolute error, on `measured_rows`.
    rest_error
        The same for the rest of the class.
    label
        The class, or None for a numeric target.
    measured_rows
        Those of `rows` that the search never saw.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from wgdro_plugin import find_slices
    >>> X = pd.DataFrame({"site": ["north", "north", "north", "south"] * 100})
    >>> y = np.repeat(["ill", "well"], 200)
    >>> (found,) = find_slices(y, np.where(X["site"] == "south", "well", y), X)
    >>> str(found.label), len(found.rows), found.error, found.rest_error
    ('ill', 50, 1.0, 0.0)
    """

    rows: np.ndarray = field(repr=False)
    description: str
    accuracy: float
    interval: tuple[float, float]
    error: float = field(repr=False)
    rest_error: float = field(repr=False)
    label: Any = field(repr=False)
    measured_rows: np.ndarray = field(repr=False)


@dataclass(frozen=True)
class Failures:
    """A model's results on the rows that slices are sought in."""

    rows: np.ndarray  # sorted positions in the features
    y: np.ndarray  # positions in `classes`; zeros for a numeric target
    loss: np.ndarray  # 1 for a miss, or an absolute error
    units: np.ndarray
    classes: Sequence[Any] | None
    target: str  # its name


@dataclass(frozen=True)
class Finding:
    slice: Slice
    definition: Definition
    typical: np.ndarray  # its rows, the most typical first
    rest: np.ndarray  # the other rows of its class, shuffled


def search_slices(failures: Failures, features: SliceFeatures, seed: int) -> list[Finding]:
    """Those beyond chance, worst first."""
    rng, is_numeric = np.random.default_rng([seed, 6]), failures.classes is None
    is_measured = held_out_rows(failures.y, 0.5, rng, failures.units)
    coordinates, candidates = features.coordinates(failures.rows), []
    for label in np.unique(failures.y):
        own = np.flatnonzero((failures.y == label) & ~is_measured)
        own = np.sort(rng.permutation(own)[:_MOST_SEARCHED])
        search = SearchRows(failures.rows[own], failures.loss[own], failures.units[own], is_numeric)
        if search.weights.sum() >= 2 * FEWEST_ROWS and np.ptp(search.loss) > 0:
            candidates += [(label, d) for d in _candidates(features, coordinates, search, seed)]
    found = []
    for label, definition in candidates:
        own = rng.permutation(np.flatnonzero(failures.y == label))
        scores = definition.scores(failures.rows[own])
        inside, rest = (
            own[np.argsort(-scores, kind="stable")][: (scores > 0).sum()],
            own[scores <= 0],
        )
        part, others = (_Losses.of(failures, rows[is_measured[rows]]) for rows in (inside, rest))
        tail = _TAIL / len(candidates)
        if min(part.n, others.n) < 2 or _p_value(part, others, is_numeric) > tail:
            continue
        typical, rest = failures.rows[inside], failures.rows[rest]
        words = (
            str(definition) if isinstance(definition, Rule) else features.describe(typical, rest)
        )
        name = None if failures.classes is None else failures.classes[label]
        measured = Slice(
            rows=np.sort(typical),
            description=words if is_numeric else f"{failures.target}={name}, {words}",
            accuracy=np.nan if is_numeric else 1 - part.mean,
            interval=part.error_interval(tail) if is_numeric else part.accuracy_interval(tail),
            error=part.mean,
            rest_error=others.mean,
            label=name,
            measured_rows=np.sort(typical[is_measured[inside]]),
        )
        found.append(Finding(measured, definition, typical, rest))
    return sorted(found, key=lambda each: (-each.slice.error, -len(each.typical)))


def _candidates(
    features: SliceFeatures, coordinates: Coordinates | None, search: SearchRows, seed: int
) -> Sequence[Definition]:
    """Rules or directions, whichever explain more of the class's losses."""

    def gain(definitions: Sequence[Definition]) -> float:
        inside = [definition.scores(search.rows) > 0 for definition in definitions]
        return max(map(search.gain, [*inside, np.any(inside, axis=0)])) if inside else 0

    rules = find_rules(features.columns, search) if features.columns else []
    directions = find_directions(coordinates, search, seed) if coordinates else []
    chosen = directions if gain(directions) > _RULE_PREFERENCE * gain(rules) else rules
    return [definition for definition in chosen if gain([definition]) > 0]


@dataclass(frozen=True)
class _Losses:
    mean: float
    variance: float
    n: float  # as if the rows of a unit had one loss between them (Kish's effective size)

    @classmethod
    def of(cls, failures: Failures, rows: np.ndarray) -> "_Losses":
        if len(rows) < 2:
            return cls(np.nan, np.nan, 0)
        loss, sizes = failures.loss[rows], np.unique(failures.units[rows], return_counts=True)[1]
        n = len(rows) ** 2 / float(sizes @ sizes)
        return cls(float(loss.mean()), float(loss.var(ddof=1)), n)

    def accuracy_interval(self, tail: float) -> tuple[float, float]:
        """Clopper and Pearson's."""
        misses, hits = self.n * self.mean, self.n * (1 - self.mean)
        low = special.betaincinv(hits, misses + 1, tail) if hits else 0
        high = special.betaincinv(hits + 1, misses, 1 - tail) if misses else 1
        return float(low), float(high)

    def error_interval(self, tail: float) -> tuple[float, float]:
        """Student's, for the logarithm of the mean, as errors are skewed."""
        reach = special.stdtrit(self.n - 1, 1 - tail) * np.sqrt(self.variance / self.n) / self.mean
        return float(self.mean * np.exp(-reach)), float(self.mean * np.exp(reach))


def _p_value(part: _Losses, rest: _Losses, is_numeric: bool) -> float:
    """That `part` has no higher loss: Fisher's exact test, or Welch's for a numeric target."""
    if is_numeric:
        spread = (
            np.sqrt(part.variance / part.n + rest.variance / rest.n) + 1e-9 * part.mean + 1e-300
        )
        return float(special.stdtr(min(part.n, rest.n) - 1, (rest.mean - part.mean) / spread))
    from scipy.stats import hypergeom

    n, n_rest = round(part.n), round(rest.n)
    misses, other_misses = round(part.mean * n), round(rest.mean * n_rest)
    return float(hypergeom.sf(misses - 1, n + n_rest, misses + other_misses, n))
