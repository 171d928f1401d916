"""The two ways to add a tree to a boosted model. Both give it Newton leaves."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from trees._engine.binned import Binning
from trees._engine.boosted import pool, steps
from trees._engine.boosted.state import (
    BLOCK,
    CHUNK,
    JOB,
    LEAST_CURVATURE,
    OPEN,
    Newton,
    Round,
    RowBuffers,
    Slots,
)
from trees._engine.grower import Grower
from trees._engine.layout import as_tree, preorder_places
from trees._engine.memory import aligned, allocate_nodes, allocate_sweep, allocate_totals
from trees._engine.oblique import NO_DIRECTIONS
from trees._engine.state import CONTRAST, CUT, ORDINARY, Rules
from trees._engine.threads import Threads
from trees._engine.tree import Tree, node_sums

_MOST_CHUNKS = 64
_SPARE_BINS = 4  # of a feature that only fills up a block; taking turns keeps its sums apart


@dataclass
class GeneralGrower:
    """For any criterion and search."""

    grower: Grower
    records: np.ndarray
    newton: Newton
    random: np.random.Generator

    def add_tree(self, output: int) -> Tree:
        """A tree of steps towards the output's targets, which it adds to the scores."""
        newton, expected = self.newton, self.newton.expected[output]
        np.subtract(newton.targets[output], expected, out=self.records["target"])
        rows = np.arange(len(expected), dtype=np.uint32)
        tree, leaves = self.grower.grow(self.records, rows, int(self.random.integers(2**63)))
        curvatures = weights = tree.weighted_n_node_samples[:, None]
        if newton.is_probability:
            spreads = (expected * (1 - expected) + LEAST_CURVATURE) * self.records["weight"]
            curvatures = node_sums(tree.children_right, leaves, spreads)
        values = (
            newton.learning_rate * tree.value * weights / (curvatures + newton.l2_regularization)
        )
        newton.scores[output] += values[:, 0].take(leaves)
        return replace(tree, value=values)


@dataclass
class HistogramGrower:
    state: Round
    binning: Binning

    def add_tree(self, output: int) -> Tree:
        """A tree of steps towards the output's targets, which it adds to the scores."""
        state = self.state
        nodes = state.nodes[: steps.add_tree(state, output)]
        places = preorder_places(nodes)
        return as_tree(nodes, places, state.weights, state.steps, self.binning, NO_DIRECTIONS)


def suits_histograms(rules: Rules, n_features: int) -> bool:
    """Not for trees of many tiny nodes, whose rows are quicker to sort."""
    has_large_nodes = rules.max_depth <= 12 or rules.min_samples_leaf >= 10
    has_every_feature = rules.max_features == n_features
    return rules.criterion in (ORDINARY, CONTRAST) and has_every_feature and has_large_nodes


@contextmanager
def histogram_grower(
    binning: Binning,
    weights: np.ndarray,
    environments: np.ndarray,
    is_scorable: np.ndarray,
    rules: Rules,
    newton: Newton,
    threads: Threads,
) -> Iterator[HistogramGrower]:
    """Rows must be in order of environment. The other threads serve until the context ends."""
    n_rows, n_features = binning.codes.shape
    (codes, offsets), rows = _in_blocks(binning), _in_pieces(weights, environments)
    nodes, n_chunks = allocate_nodes(rules, n_rows), len(rows.chunk_edges) - 1
    most_tasks = max(len(codes), n_chunks)
    state = Round(
        rules=rules,
        newton=newton,
        codes=codes,
        offsets=offsets,
        rows=rows,
        slots=_allocate_slots(rules, rows, int(offsets[-1]), n_features),
        job=np.zeros(1, JOB),
        tasks=pool.new_task_table(most_tasks),
        totals=allocate_totals(is_scorable, 1),
        sweep=allocate_sweep(len(is_scorable), 1),
        is_charged=np.empty(n_features, np.bool_),
        nodes=nodes,
        node_sums=aligned((n_chunks, len(nodes), 4), np.dtype(float)),
        weights=np.empty(len(nodes)),
        steps=np.empty(len(nodes)),
        waiting=np.empty(64, np.int64),
    )
    n_threads, serving = threads.worth(most_tasks, cells=binning.codes.size), []
    try:
        for thread in range(1, n_threads):
            serving.append(threads.start(pool.serve, state, thread, n_threads))
        yield HistogramGrower(state, binning)
    finally:
        pool.shut_down(state.tasks)
    for served in serving:
        served.result()


def _in_blocks(binning: Binning) -> tuple[np.ndarray, np.ndarray]:
    n_rows, n_features = binning.codes.shape
    codes, n_spare = binning.codes, -n_features % BLOCK
    if n_spare:
        spare = np.arange(n_rows, dtype=np.uint32) % _SPARE_BINS
        codes = np.hstack([codes, np.repeat(spare.astype(np.uint8)[:, None], n_spare, axis=1)])
    blocks = np.ascontiguousarray(codes.view(np.uint32).T).view(np.uint8)
    spare_stops = binning.offsets[-1] + _SPARE_BINS * np.arange(1, n_spare + 1)
    return blocks.reshape(-1, n_rows, BLOCK), np.append(binning.offsets, spare_stops)


def _in_pieces(weights: np.ndarray, environments: np.ndarray) -> RowBuffers:
    n_rows = len(weights)
    chunk_edges = np.append(np.arange(0, n_rows, max(CHUNK, n_rows // _MOST_CHUNKS)), n_rows)
    piece_edges = np.union1d(chunk_edges, np.cumsum(np.bincount(environments)))
    return RowBuffers(
        piece_environments=environments[piece_edges[:-1]],
        piece_edges=piece_edges,
        chunk_edges=np.searchsorted(piece_edges, chunk_edges),
        order=np.empty(n_rows, np.uint32),
        spare=np.empty(n_rows, np.uint32),
        values=np.repeat(weights[:, None], 2, axis=1),
        gathered=np.empty((n_rows, 2)),
        leaves=np.empty(n_rows, np.uint32),
        left_sums=np.empty((len(piece_edges) - 1, 4)),
    )


def _allocate_slots(rules: Rules, rows: RowBuffers, n_bins: int, n_features: int) -> Slots:
    n_rows, n_pieces = len(rows.order), len(rows.piece_environments)
    n_environments = int(rows.piece_environments[-1]) + 1
    depth = min(rules.max_depth, n_rows.bit_length())  # the smaller child takes the next slot
    # A histogram for each environment costs time in every node, and spares passes over the rows.
    is_layered = n_environments > 1 and n_environments * n_bins * 2**depth <= 3 * n_rows * depth
    n_slots, n_layers = depth + 1, 1 + n_environments * is_layered
    return Slots(
        spans=np.empty((n_slots, n_pieces, 2), np.int64),
        sums=np.empty((n_slots, n_pieces, 4)),
        opened=np.zeros(n_slots, OPEN),
        cells=aligned((n_slots, n_layers, n_bins + n_bins % 2, 4), np.dtype(float)),
        cuts=np.empty((n_slots, n_features), CUT),
    )
