"""Growing trees on one table, with threads sharing the features of large nodes."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from trees._engine import steps
from trees._engine.binned import Binning
from trees._engine.compiled import kernel, read_only
from trees._engine.layout import as_tree, preorder_places
from trees._engine.memory import allocate_growth, allocate_scratch
from trees._engine.oblique import (
    MOST_DIRECTIONS,
    MOST_TERMS,
    TERM,
    project,
    propose_directions,
)
from trees._engine.ordered import keep_rows, sort_features
from trees._engine.state import CUT, ITEM, LEAF, Growth, Rules
from trees._engine.threads import FEWEST_CELLS, Threads
from trees._engine.tree import Tree


@dataclass(frozen=True)
class Table:
    """The features, sorted or binned once for all the trees of a model."""

    X: np.ndarray
    record_of: np.ndarray
    ordered: np.ndarray | None
    binning: Binning | None

    @classmethod
    def prepare(
        cls, X: np.ndarray, record_of: np.ndarray, binning: Binning | None, threads: Threads
    ) -> Self:
        if binning is not None:
            return cls(X, record_of, None, binning)
        rows = np.arange(len(X), dtype=np.uint32)
        return cls(X, record_of, sort_features(X, rows, record_of, threads), None)


class Grower:
    """Grows one tree at a time, reusing its memory."""

    def __init__(
        self,
        table: Table,
        rules: Rules,
        is_scorable: np.ndarray,
        n_columns: int,
        oblique: bool,
        threads: Threads,
    ) -> None:
        n_rows, n_features = table.X.shape
        self._table, self._threads = table, threads
        self._growth = allocate_growth(
            table.X.shape, table.record_of, table.binning, rules, is_scorable, n_columns
        )
        self._scratches = [
            allocate_scratch(self._growth) for _ in range(min(threads.count, n_features))
        ]
        self._projected = np.empty((MOST_DIRECTIONS, n_rows), ITEM) if oblique else None
        self._directions: list[np.ndarray] = []

    def grow(
        self, records: np.ndarray, rows: np.ndarray, seed: int, *, use_up_table: bool = False
    ) -> tuple[Tree, np.ndarray]:
        """A tree whose values are the mean targets, and the leaf of each of `rows` in the table.

        `rows` must be in order of environment. `use_up_table` spares a copy of the sorted
        features, and leaves them unsorted.
        """
        growth = self._growth._replace(records=records, rows=rows.astype(np.uint32))
        if (ordered := self._table.ordered) is not None:
            growth = growth._replace(ordered=ordered if use_up_table else _subset(ordered, rows))
        growth.features[:] = np.arange(len(growth.features))
        growth.nodes[0] = growth.totals.progress[0] = 0
        growth.nodes["stop"][0], growth.waiting[0] = len(rows), 0
        progress = growth.totals.progress[0]
        progress["n_nodes"], progress["n_waiting"], progress["random"] = 1, 1, seed
        self._directions = []
        large = FEWEST_CELLS // growth.rules.max_features if self._threads.count > 1 else 2**62
        large = large if self._projected is None else 0
        while (index := steps.grow_until(growth, self._scratches[0], large)) >= 0:
            self._split(growth, index)
        return self._collect(growth)

    def _split(self, growth: Growth, index: int) -> None:
        """As `grow_until` does, with threads and oblique cuts."""
        n_rows = int(growth.totals.progress["count"][0])
        n_features, batch = len(growth.features), growth.rules.max_features

        def in_threads(step: partial[None], first: int, last: int) -> None:
            self._threads.share(
                lambda thread, *span: step(self._scratches[thread], index, *span),
                first,
                last,
                cells=n_rows * (last - first),
            )

        for first in range(0, n_features, batch):
            last = min(first + batch, n_features)
            steps.draw(growth, first, last)
            in_threads(partial(steps.scan, growth), first, last)
            found = steps.choose(growth, index, first, last)
            if not self._marks_oblique_cut(growth, index, growth.features[first:last]):
                if not found:
                    continue
                steps.mark(growth, index)
            steps.split(growth, index)
            in_threads(partial(steps.descend, growth), 0, n_features)
            return

    def _marks_oblique_cut(self, growth: Growth, index: int, features: np.ndarray) -> bool:
        """Search weighted sums of `features`, and mark the rows if one beats the node's cut."""
        if self._projected is None:
            return False
        node, X = growth.nodes[index], self._table.X
        rows = growth.rows[node["start"] : node["stop"]]
        directions = propose_directions(X, rows, features, growth.records[growth.record_of[rows]])
        if (count := len(directions)) == 0:
            return False
        values = np.empty((len(rows), count), np.float32)
        project(read_only(X), rows, read_only(directions), values)
        items = sort_features(values, rows, growth.record_of, self._threads)
        self._projected[:count, node["start"] : node["stop"]] = items
        slanted = growth._replace(
            ordered=self._projected,
            features=np.arange(count, dtype=np.uint32),
            cuts=np.empty(count, CUT),
        )
        steps.scan(slanted, self._scratches[0], index, 0, count)
        if not steps.choose(slanted, index, 0, count):
            return False
        steps.mark(slanted, index)
        self._directions.append(directions[node["feature"]])
        node["feature"] = X.shape[1] + len(self._directions) - 1
        return True

    def _collect(self, growth: Growth) -> tuple[Tree, np.ndarray]:
        nodes = growth.nodes[: growth.totals.progress["n_nodes"][0]]
        leaves, (weights, amounts) = (
            np.zeros(len(self._table.X), np.int64),
            np.zeros((2, len(nodes))),
        )
        places = preorder_places(nodes)
        _fill_leaves(growth, nodes, places, leaves, weights, amounts)
        directions = np.array(self._directions, TERM).reshape(-1, MOST_TERMS)
        binning = self._table.binning
        return as_tree(nodes, places, weights, amounts / weights, binning, directions), leaves


@kernel
def _fill_leaves(
    growth: Growth,
    nodes: np.ndarray,
    places: np.ndarray,
    leaves: np.ndarray,
    weights: np.ndarray,
    amounts: np.ndarray,
) -> None:
    """Note each row's leaf, and sum each node's weights and weighted targets."""
    for index in range(len(nodes) - 1, -1, -1):
        left, weight, amount = nodes[index].left, 0.0, 0.0
        if left != LEAF:
            weight, amount = weights[left] + weights[left + 1], amounts[left] + amounts[left + 1]
        else:
            for row in growth.rows[nodes[index].start : nodes[index].stop]:
                leaves[row], record = places[index], growth.records[growth.record_of[row]]
                weight, amount = weight + record.weight, amount + record.weight * record.target
        weights[index], amounts[index] = weight, amount


def _subset(ordered: np.ndarray, rows: np.ndarray) -> np.ndarray:
    is_kept = np.zeros(ordered.shape[1], np.bool_)
    is_kept[rows] = True
    subset = np.empty((len(ordered), len(rows)), ITEM)
    keep_rows(ordered, is_kept, subset)
    return subset
