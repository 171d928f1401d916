"""Slices as short rules over a table's columns or a text's words, by a beam search."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
import pandas as pd

from wgdro_plugin.discovery._slice_search import MOST_SLICES, SearchRows, gains

_N_BINS = 64  # the last holds missing values, and the one before it a column's rare categories
_MISSING, _RARE = _N_BINS - 1, _N_BINS - 2
_BEAM, _LONGEST = 6, 3
_TESTS = ("<=", ">", "=", "!=")
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T].*)?"


@dataclass(frozen=True)
class BinnedColumn:
    name: str
    kind: Literal["ordered", "category", "word"]
    codes: np.ndarray
    labels: Sequence[str]  # each bin's upper edge, or its category

    @classmethod
    def of(cls, column: pd.Series) -> "BinnedColumn":
        name, known = str(column.name), column.notna().to_numpy()
        values, codes = column[known], np.full(len(column), _MISSING, np.uint8)
        is_date = column.dtype.kind == "M" or (
            column.dtype.kind == "O" and values.head(50).astype(str).str.fullmatch(_ISO_DATE).all()
        )
        if is_date and values.nunique() > 2:
            values = values.astype(str).str[:10]
        elif column.dtype.kind not in "iuf" or values.nunique() <= 2:
            common = values.value_counts().index[:_RARE]
            codes[known] = np.where(
                (found := pd.Index(list(common)).get_indexer(values)) < 0, _RARE, found
            )
            return cls(name, "category", codes, [_shown(value) for value in common])
        ordered = values.to_numpy(str if is_date else float)
        edges = _edges(np.sort(ordered))
        codes[known] = np.searchsorted(edges, ordered)
        return cls(name, "ordered", codes, [_shown(edge) for edge in edges])

    def allowed(self) -> np.ndarray:
        """(tests, bins): the conditions that may be put on it."""
        allowed, n = np.zeros((len(_TESTS), _N_BINS), bool), len(self.labels)
        if self.kind == "word":
            allowed[2, 1] = True
            return allowed
        allowed[2:, _MISSING] = (self.codes == _MISSING).any()
        if self.kind == "ordered":
            allowed[:2, :n] = True
        else:
            allowed[2, :n], allowed[3, :n] = True, n > 2
        return allowed


@dataclass(frozen=True, order=True)
class _Condition:
    column: int
    test: str
    bin: int

    def holds(self, codes: np.ndarray) -> np.ndarray:
        if self.test in ("=", "!="):
            return (codes == self.bin) == (self.test == "=")
        return ((codes <= self.bin) == (self.test == "<=")) & (codes != _MISSING)

    def words(self, column: BinnedColumn) -> str:
        if column.kind == "word":
            return f'has "{column.name}"'
        if self.bin == _MISSING:
            return f"{column.name} is {'missing' if self.test == '=' else 'not missing'}"
        return f"{column.name} {self.test} {column.labels[self.bin]}"


_Conditions = tuple[_Condition, ...]


@dataclass(frozen=True)
class Rule:
    columns: Sequence[BinnedColumn]
    conditions: _Conditions

    def scores(self, rows: np.ndarray) -> np.ndarray:
        holds = [each.holds(self.columns[each.column].codes[rows]) for each in self.conditions]
        return np.where(np.all(holds, axis=0), 1.0, -1.0)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.columns[each.column].name for each in self.conditions))

    def __str__(self) -> str:
        return " and ".join(each.words(self.columns[each.column]) for each in self.conditions)


def find_rules(columns: Sequence[BinnedColumn], search: SearchRows) -> list[Rule]:
    """Each is the best rule on the rows that the earlier ones leave."""
    rules: list[Rule] = []
    allowed, left = np.stack([column.allowed() for column in columns]), search
    usual = float(np.average(search.loss, weights=search.weights))
    while len(rules) < MOST_SLICES and left.loss.any() and allowed.any():
        if not (conditions := _Beam(columns, allowed, left, usual).best()):
            break
        rules.append(Rule(columns, conditions))
        left = left.take(rules[-1].scores(left.rows) < 0)
    return rules


class _Beam:
    def __init__(
        self, columns: Sequence[BinnedColumn], allowed: np.ndarray, search: SearchRows, usual: float
    ) -> None:
        self.codes = np.stack([column.codes[search.rows] for column in columns])
        self.allowed, self.search = allowed, search
        self.weights, self.usual = search.weights, usual  # the mean loss of the whole class
        self.losses = self.weights * search.loss
        # What the best of so many conditions gains by chance. A rule pays it for each.
        self.price = np.log(allowed.sum() + 1)

    def best(self) -> _Conditions:
        """Empty where no rule is worth its price."""
        worth: dict[_Conditions, float] = {(): 0.0}
        beam: list[_Conditions] = [()]
        for _ in range(_LONGEST):
            longer = {rule: value for start in beam for rule, value in self._longer(start).items()}
            beam = sorted(longer, key=longer.__getitem__, reverse=True)[:_BEAM]
            worth |= longer
        best = None
        # A condition was chosen before the later ones were known, so each is chosen again.
        while best != (best := max(worth, key=worth.__getitem__)):
            for i in range(len(best)):
                others = best[:i] + best[i + 1 :]
                worth |= self._longer(others) | (self._longer(others[1:]) if others else {})
        return self._pruned(best)

    def _pruned(self, rule: _Conditions) -> _Conditions:
        """Without a condition that is not worth its price among the rows that the others leave."""
        if len(rule) < 2:
            return rule
        inside, shorter = self._inside(rule), {}
        for others in combinations(rule, len(rule) - 1):
            within = self._inside(others)
            shorter[others] = self.search.take(within).gain(inside[within])
        best = min(shorter, key=shorter.__getitem__)
        return self._pruned(best) if shorter[best] < self.price else rule

    def _inside(self, rule: _Conditions) -> np.ndarray:
        inside = np.ones(self.codes.shape[1], bool)
        for condition in rule:
            inside &= condition.holds(self.codes[condition.column])
        return inside

    def _longer(self, start: _Conditions) -> dict[_Conditions, float]:
        """The best rules with one more condition, each on another column, and their worth."""
        inside = self._inside(start)
        codes = self.codes[:, inside]
        size, loss = (self._sums(codes, each[inside]) for each in (self.weights, self.losses))
        gain = gains(size, loss, self.weights.sum(), self.losses.sum(), self.search.is_numeric)
        surplus = gain - self.price * (len(start) + 1)
        # By its gain alone, a large mild slice would swallow a small bad one.
        excess = (loss / np.maximum(size, 1e-9) / self.usual - 1).clip(min=0)
        found = np.full(self.allowed.shape, -np.inf)
        found[self.allowed] = np.select(
            [surplus > 0, gain > 0], [surplus * excess, surplus], -np.inf
        )
        by_column, longer = found.reshape(len(found), -1), {}
        for column in np.argsort(-by_column.max(1), kind="stable")[:_BEAM].tolist():
            test, bin_ = divmod(int(by_column[column].argmax()), _N_BINS)
            if np.isfinite(worth := found[column, test, bin_]):
                rule = tuple(sorted({*start, _Condition(column, _TESTS[test], bin_)}))
                if len(rule) > len(start):
                    longer[rule] = round(worth, 6)
        return longer

    def _sums(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Of `values`, over the rows that meet each allowed condition."""
        equal = np.stack([np.bincount(column, values, _N_BINS) for column in codes])
        below = equal.cumsum(1)
        by_test = below, below[:, [_RARE]] - below, equal, below[:, [_MISSING]] - equal
        return np.stack(by_test, axis=1)[self.allowed]


def _edges(ordered: np.ndarray) -> np.ndarray:
    """Quantiles of sorted values. They are rounded here, so that a rule is exactly as it reads."""
    if len(distinct := np.unique(ordered)) <= _RARE:
        return distinct[:-1]
    # Half are quantiles of the distinct values, for a column that is mostly one value.
    places = np.linspace(0, 1, _RARE // 2 + 2)[1:-1]
    edges = np.concatenate([each[(places * len(each)).astype(int)] for each in (ordered, distinct)])
    if edges.dtype.kind == "f":
        low, high = np.quantile(distinct, [0.25, 0.75])
        edges = edges.round(2 - int(np.floor(np.log10(high - low))))
    return np.unique(edges)


def _shown(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float | np.floating) else str(value)
