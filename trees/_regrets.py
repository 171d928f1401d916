"""The regret of each cut of a fitted model in each environment."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from trees._engine.best_gains import Laps, Nodes, best_gains, laps_of
from trees._engine.compiled import read_only
from trees._engine.oblique import project
from trees._engine.state import LEAF, ROUNDING
from trees._engine.tree import Tree, node_sums, parents
from trees._fitted import records_by_tree
from trees._inputs import Sample

KINDS = ("regret", "threshold_regret", "contrast_regret")


class _Environment(NamedTuple):
    rows: np.ndarray
    laps: Laps
    shows_effects: bool


def measure(
    model: Any, trees: list[Tree], sample: Sample, max_depth: int | None, fewest: int
) -> pd.DataFrame:
    """One row for each tree, cut and environment that has `fewest` rows there.

    The column `contrast_regret` holds the environment's term, which may be negative.
    """
    order = sample.rows_by_environment()
    groups = np.split(order, np.cumsum(np.bincount(sample.environments))[:-1])
    environments = [
        _Environment(rows, laps_of(sample.X[rows]), shows)
        for rows, shows in zip(groups, sample.shows_effects(), strict=True)
    ]
    balanced, tables = sample.balanced().weights, []
    targets = records_by_tree(model, sample)
    for number, (tree, (records, n_columns, scale)) in enumerate(zip(trees, targets, strict=False)):
        gauge = _Gauge(tree, sample.X, records, n_columns, max_depth)
        table = gauge.table(environments, balanced, fewest)
        table[["gain", *KINDS]] *= scale
        tables.append(table.assign(tree=number))
    return pd.concat(tables, ignore_index=True)


class _Gauge:
    """Measures one tree."""

    def __init__(
        self, tree: Tree, X: np.ndarray, records: np.ndarray, n_columns: int, max_depth: int | None
    ) -> None:
        self.tree, self.X, self.records, self.n_columns = tree, X, records, n_columns
        self.leaves, self.depths = tree.apply(X), tree.depth + 1
        self.is_audited = (tree.children_left != LEAF) & (self.depths <= (max_depth or np.inf))
        self.above = parents(tree)
        while (is_too_deep := (self.above >= 0) & ~self.is_audited[self.above]).any():
            self.above[is_too_deep] = self.above[self.above[is_too_deep]]

    def table(
        self, environments: list[_Environment], balanced: np.ndarray, fewest: int
    ) -> pd.DataFrame:
        parts, sizes, effects = [], [], []
        for number, environment in enumerate(environments):
            rows = environment.rows
            counts = self._totals(rows, np.ones(len(rows)))
            nodes = np.flatnonzero(self.is_audited & (counts >= fewest))
            part = {"node": nodes, "environment": np.full(len(nodes), number)}
            parts.append(part | {"rows": counts[nodes]} | self._regrets(environment, nodes))
            h, effect = self._effects(*self._moments(rows, balanced[rows]), nodes)
            sizes.append(h * environment.shows_effects)
            effects.append(effect)
        table = pd.DataFrame({key: np.concatenate([p[key] for p in parts]) for key in parts[0]})
        nodes = table["node"].to_numpy()
        terms = self._contrast(nodes, np.concatenate(sizes), np.vstack(effects), balanced)
        return table.assign(depth=self.depths[nodes], contrast_regret=terms)

    def _totals(self, rows: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        return node_sums(self.tree.children_right, self.leaves[rows], amounts)[:, 0]

    def _moments(self, rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each node's weight and mean."""
        amounts, columns = weights * self.records["target"][rows], self.records["column"][rows]
        right, totals = self.tree.children_right, self._totals(rows, weights)
        sums = node_sums(right, self.leaves[rows], amounts, columns, self.n_columns)
        return totals, sums / np.where(totals > 0, totals, 1)[:, None]

    def _effects(
        self, weight: np.ndarray, mean: np.ndarray, nodes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """h and δ of the cuts at `nodes`."""
        left, right = self.tree.children_left[nodes], self.tree.children_right[nodes]
        return weight[left] * weight[right] / weight[nodes], mean[left] - mean[right]

    def _regrets(self, environment: _Environment, nodes: np.ndarray) -> dict[str, np.ndarray]:
        rows, records = environment.rows, self.records.take(environment.rows)
        weight, mean = self._moments(rows, np.ascontiguousarray(records["weight"]))
        h, effect = self._effects(weight, mean, nodes)
        gain = h * (effect**2).sum(axis=1) / weight[nodes]
        described = Nodes(self.above, self.tree.feature, weight, mean)
        best = best_gains(environment.laps, described, self.leaves[rows], records)
        for node in nodes[self.tree.feature[nodes] >= self.X.shape[1]]:
            best[node] = np.maximum(best[node], self._best_on_direction(node, rows, described))
        regrets = best[nodes] - gain[:, None]
        squares = self._totals(rows, records["weight"] * records["target"] ** 2)
        regrets[regrets <= ROUNDING * (squares[nodes] / weight[nodes])[:, None]] = 0
        found = {"regret": regrets[:, 0], "threshold_regret": regrets[:, 1]}
        return {"weight": weight[nodes], "gain": gain} | found

    def _best_on_direction(self, node: int, rows: np.ndarray, described: Nodes) -> float:
        last = node
        while self.tree.children_right[last] != LEAF:
            last = self.tree.children_right[last]
        rows = rows[(self.leaves[rows] > node) & (self.leaves[rows] <= last)].astype(np.uint32)
        direction = self.tree.directions[[self.tree.feature[node] - self.X.shape[1]]]
        values = np.empty((len(rows), 1), np.float32)
        project(read_only(self.X), rows, read_only(direction), values)
        pair = [node, node]  # a stump: node 1 is its only leaf
        alone = Nodes(np.array([-1, 0]), np.zeros(2, np.int64), *(a[pair] for a in described[2:]))
        leaves = np.ones(len(rows), np.int64)
        return best_gains(laps_of(values), alone, leaves, self.records.take(rows))[0, 0]

    def _contrast(
        self, nodes: np.ndarray, h: np.ndarray, effects: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Each environment's term of contrast regret; `nodes` has an entry for each."""
        rows, n_nodes = np.arange(len(weights)), self.tree.node_count
        weight, mean = self._moments(rows, weights)
        squares = self._totals(rows, weights * self.records["target"] ** 2)
        variance = (squares[nodes] / weight[nodes] - (mean[nodes] ** 2).sum(axis=1)).clip(min=0)
        pooled = np.zeros((n_nodes, self.n_columns))
        np.add.at(pooled, nodes, h[:, None] * effects)
        others_h = np.bincount(nodes, h, n_nodes)[nodes] - h
        counts = (h > 0) & (others_h > 0)
        others_h = np.where(counts, others_h, 1)
        differences = effects - (pooled[nodes] - h[:, None] * effects) / others_h[:, None]
        terms = h * (differences**2).sum(axis=1) - 2 * variance * (1 + h / others_h)
        return np.where(counts, terms / weight[nodes], 0)
