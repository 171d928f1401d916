"""The best cut that each node of a given tree could have made on some rows, for the audit.

Each feature is sorted once. A row then moves left in every node on its path, so no node's rows
need to be gathered.
"""

from typing import NamedTuple

import numpy as np

from trees._engine.compiled import inlined, kernel
from trees._engine.sweeps import gain_of, move_pooled


class Laps(NamedTuple):
    """Orders in which rows move left. Rows that would move last are left out."""

    features: np.ndarray
    stops: np.ndarray  # where each lap ends in `rows` and `ranks`
    rows: np.ndarray
    ranks: np.ndarray  # equal for equal values


class Nodes(NamedTuple):
    above: np.ndarray  # the nearest audited node above each node, or -1
    feature: np.ndarray
    weight: np.ndarray
    mean: np.ndarray  # (nodes, columns)


def laps_of(X: np.ndarray) -> Laps:
    """From the largest value down, so that the zeros of a one-hot column cost nothing."""
    features, rows, ranks = [], [], []
    for feature, column in enumerate(X.T):
        missing = np.flatnonzero(np.isnan(column))
        moving = np.flatnonzero(column > np.fmin.reduce(column))
        moving = moving[np.argsort(-column[moving], kind="stable")]
        rank = np.cumsum(np.diff(column[moving], prepend=np.inf) != 0)
        for first in (missing[:0], missing)[: 1 + (len(missing) > 0)]:
            features.append(feature)
            rows.append(np.append(first, moving).astype(np.uint32))
            ranks.append(np.append(np.zeros(len(first)), rank).astype(np.uint32))
    stops = np.cumsum([len(lap) for lap in rows])
    return Laps(np.array(features), stops, np.concatenate(rows), np.concatenate(ranks))


def best_gains(laps: Laps, nodes: Nodes, leaves: np.ndarray, records: np.ndarray) -> np.ndarray:
    """(nodes, 2): the best gain on any feature, and on the node's own."""
    best = np.zeros((len(nodes.above), 2))
    state = np.zeros(len(best), [("left", "f8"), ("square", "f8"), ("rank", "i8")])
    touched = np.empty(len(best), np.int64)
    _sweep(laps, nodes, leaves, records, state, np.zeros(nodes.mean.shape), touched, best)
    return best


@kernel
def _sweep(
    laps: Laps,
    nodes: Nodes,
    leaves: np.ndarray,
    records: np.ndarray,
    state: np.ndarray,
    excess: np.ndarray,
    touched: np.ndarray,
    best: np.ndarray,
) -> None:
    for lap, feature in enumerate(laps.features):
        n_touched = 0
        for i in range(laps.stops[lap - 1] if lap else 0, laps.stops[lap]):
            record, node = records[laps.rows[i]], nodes.above[leaves[laps.rows[i]]]
            while node >= 0:
                if state[node].left == 0:
                    touched[n_touched] = node
                    n_touched += 1
                elif state[node].rank != laps.ranks[i]:
                    _try_cut(node, feature, nodes, state, best)
                state[node].left += record.weight
                state[node].rank = laps.ranks[i]
                state[node].square = move_pooled(record, nodes.mean[node], excess[node], 0)
                node = nodes.above[node]
        for node in touched[:n_touched]:
            _try_cut(node, feature, nodes, state, best)
            state[node].left = 0.0
            for column in range(excess.shape[1]):
                excess[node, column] = 0.0


@inlined
def _try_cut(node: int, feature: int, nodes: Nodes, state: np.ndarray, best: np.ndarray) -> None:
    gain = gain_of(state[node].square, state[node].left, nodes.weight[node])
    best[node, 0] = max(best[node, 0], gain)
    if feature == nodes.feature[node]:
        best[node, 1] = max(best[node, 1], gain)
