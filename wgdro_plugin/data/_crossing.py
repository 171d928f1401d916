"""Several attributes, whose combinations are the attribute values."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Column = tuple[np.ndarray, Sequence[Any]]  # codes, with −1 where missing, and their values


@dataclass(frozen=True, eq=False)
class Crossing:
    names: tuple[str, ...]
    combinations: Sequence[tuple[Any, ...]]

    @cached_property
    def values(self) -> list[list[Any]]:
        """Of each attribute, in order of appearance, so further combinations move no code."""
        return [list(dict.fromkeys(part)) for part in zip(*self.combinations, strict=True)]

    @cached_property
    def codes(self) -> np.ndarray:
        """(combinations, attributes): positions in `values`."""
        parts = zip(zip(*self.combinations, strict=True), self.values, strict=True)
        return np.array([[values.index(value) for value in part] for part, values in parts]).T

    def over(self, values: Sequence[str]) -> "Crossing | None":
        """Itself, unless held-out domains or answers have changed the attribute values."""
        names = [", ".join(combination) for combination in self.combinations]
        return self if names == list(values) else None

    def labels(self, combination: np.ndarray, partial: np.ndarray | None) -> np.ndarray:
        """(rows, attributes): each row's labels as text, with "" where missing."""
        others = -1 if partial is None else partial
        codes = np.where(combination[:, None] >= 0, self.codes[combination], others)
        parts = zip(self.values, codes.T, strict=True)
        return np.column_stack([np.array([*values, ""])[own] for values, own in parts])

    def partial(self, columns: Sequence[Column]) -> np.ndarray | None:
        """(rows, attributes): the labels of rows that lack some, else −1. None if no row does."""
        found = []
        for (codes, labels), values in zip(columns, self.values, strict=True):
            position = {value: i for i, value in enumerate(values)}
            found.append(np.array([*(position.get(label, -1) for label in labels), -1])[codes])
        partial = np.column_stack(found)
        partial[(partial >= 0).all(1)] = -1
        return partial if (partial >= 0).any() else None


def completions(stacked: np.ndarray, found: np.ndarray, sizes: Sequence[int]) -> np.ndarray:
    """`found` combinations, and all that a partly labelled row could be if it fits none of them."""
    more: set[tuple[int, ...]] = set()
    for pattern in np.unique(stacked[(stacked < 0).any(1) & (stacked >= 0).any(1)], axis=0):
        if not ((found == pattern) | (pattern < 0)).all(1).any():
            choices = [range(n) if c < 0 else [c] for c, n in zip(pattern, sizes, strict=True)]
            more.update(itertools.islice(itertools.product(*choices), 10_000))  # past any limit
    return np.vstack([found, *sorted(more)]).astype(np.int64)
