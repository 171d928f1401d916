"""The passes over rows. Each task is a chunk, and writes only to its own pieces."""

from typing import Any

import numpy as np

from trees._engine.boosted.state import (
    AMOUNT,
    BEGIN,
    BLOCK,
    CLOSE,
    COUNT,
    LEAST_CURVATURE,
    SPLIT,
    SQUARE,
    STEP,
    SUM,
    SUM_LEAVES,
    SUM_LEFT,
    WEIGHT,
    Round,
    RowBuffers,
)
from trees._engine.compiled import add_to_cell, inlined, routine
from trees._engine.state import LEAF

_NONE_OR_ALL = np.array([0.0, 1.0])  # a product with a truth value would compile to a branch


@routine
def pass_over_chunk(state: Round, chunk: int) -> None:
    job, rows = state.job[0], state.rows
    first, last, node = rows.chunk_edges[chunk], rows.chunk_edges[chunk + 1], state.nodes[job.node]
    if job.kind == SUM_LEAVES:
        _sum_leaves(state, chunk, rows.piece_edges[first], rows.piece_edges[last])
    elif job.kind == STEP:
        start, stop = rows.piece_edges[first], rows.piece_edges[last]
        scores, leaves = state.newton.scores[job.output][start:stop], rows.leaves[start:stop]
        for i in range(len(scores)):
            scores[i] += state.steps[leaves[i]]
    for piece in range(first, last):
        span = state.slots.spans[node.slot, piece]
        if job.kind == BEGIN:
            _begin(state, piece)
        elif job.kind == SUM:
            _gather(rows, span, state.slots.sums[node.slot, piece])
        elif job.kind == SPLIT:
            _split(state, node, piece)
        elif job.kind == SUM_LEFT:
            _sum_left(state, node, rows.order[span[0] : span[1]], rows.left_sums[piece])
        elif job.kind == CLOSE:
            _close(state, job.node, rows.order[span[0] : span[1]])


@inlined
def _sides(state: Round, node: Any) -> tuple[np.ndarray, np.int64, int]:
    """The codes of the node's feature, the last bin to go left, and one more bin that does."""
    f = node.feature
    missing = state.offsets[f + 1] - state.offsets[f] - 1
    codes = state.codes[f // BLOCK, :, f % BLOCK]
    return codes, np.int64(node.low), missing if node.missing_left else -1


@routine
def _begin(state: Round, piece: int) -> None:
    """Take the new residuals, and give the root the whole piece."""
    rows, newton, output = state.rows, state.newton, state.job[0].output
    start, stop = rows.piece_edges[piece], rows.piece_edges[piece + 1]
    targets, expected = newton.targets[output][start:stop], newton.expected[output][start:stop]
    values, order = rows.values[start:stop], rows.order[start:stop]
    weight, amount, square = 0.0, 0.0, 0.0
    for i in range(len(order)):
        own, residual = values[i, 0], targets[i] - expected[i]
        values[i, 1], order[i] = residual, start + i
        weight, amount = weight + own, amount + own * residual
        square += own * residual * residual
    span, sums = state.slots.spans[0, piece], state.slots.sums[0, piece]
    span[0], span[1] = start, stop
    sums[COUNT], sums[WEIGHT], sums[AMOUNT], sums[SQUARE] = len(order), weight, amount, square


@routine
def _gather(rows: RowBuffers, span: np.ndarray, sums: np.ndarray) -> None:
    order, gathered = rows.order[span[0] : span[1]], rows.gathered[span[0] : span[1]]
    weight, amount, square = 0.0, 0.0, 0.0
    for i in range(len(order)):
        own, residual = rows.values[order[i], 0], rows.values[order[i], 1]
        gathered[i, 0], gathered[i, 1] = own, residual
        weight, amount = weight + own, amount + own * residual
        square += own * residual * residual
    sums[COUNT], sums[WEIGHT], sums[AMOUNT], sums[SQUARE] = len(order), weight, amount, square


@routine
def _split(state: Round, node: Any, piece: int) -> None:
    """Only the smaller child's values are read. The larger's sums are the parent's less those."""
    spans, sums, large, small = state.slots.spans, state.slots.sums, node.slot, node.slot + 1
    start, stop = spans[large, piece, 0], spans[large, piece, 1]
    order, spare = state.rows.order[start:stop], state.rows.spare[start:stop]
    codes, last_left, also_left = _sides(state, node)
    n_left = n_right = np.uint64(0)
    for row in order:
        side = np.uint64((codes[row] <= last_left) | (codes[row] == also_left))
        order[n_left] = spare[n_right] = row
        n_left += side
        n_right += np.uint64(1) - side
    middle, on_right = start + np.int64(n_left), order[n_left:]
    for i in range(len(on_right)):
        on_right[i] = spare[i]
    left, right = state.nodes[node.left].slot, state.nodes[node.left + 1].slot
    spans[left, piece, 0], spans[left, piece, 1] = start, middle
    spans[right, piece, 0], spans[right, piece, 1] = middle, stop
    _gather(state.rows, spans[small, piece], sums[small, piece])
    takes_all = sums[large, piece, COUNT] == sums[small, piece, COUNT]
    for lane in range(4):
        rest = sums[large, piece, lane] - sums[small, piece, lane]
        sums[large, piece, lane] = 0.0 if takes_all else rest


@routine
def _sum_left(state: Round, node: Any, order: np.ndarray, sums: np.ndarray) -> None:
    codes, last_left, also_left = _sides(state, node)
    count, weight, amount, values = np.int64(0), 0.0, 0.0, state.rows.values
    for row in order:
        side = np.uint64((codes[row] <= last_left) | (codes[row] == also_left))
        share = values[row, 0] * _NONE_OR_ALL[side]
        count, weight = count + np.int64(side), weight + share
        amount += share * values[row, 1]
    sums[COUNT], sums[WEIGHT], sums[AMOUNT] = count, weight, amount


@routine
def _close(state: Round, index: int, order: np.ndarray) -> None:
    """Note the leaf of each row: the node itself, or one of its children."""
    node, leaves = state.nodes[index], state.rows.leaves
    if node.left == LEAF:
        for row in order:
            leaves[row] = index
        return
    (codes, last_left, also_left), right = _sides(state, node), node.left + 1
    for row in order:
        leaves[row] = right - np.int64((codes[row] <= last_left) | (codes[row] == also_left))


@routine
def _sum_leaves(state: Round, chunk: int, start: int, stop: int) -> None:
    sums, values, leaves = (
        state.node_sums[chunk],
        state.rows.values[start:stop],
        state.rows.leaves[start:stop],
    )
    expected = state.newton.expected[state.job[0].output][start:stop]
    for index in range(state.totals.progress[0].n_nodes):
        sums[index, 0] = sums[index, 1] = sums[index, 2] = 0.0
    for i in range(len(leaves)):
        weight, p = values[i, 0], expected[i]
        spread = p * (1 - p) + LEAST_CURVATURE if state.newton.is_probability else 1.0
        add_to_cell(sums, leaves[i], weight * spread, weight, weight * values[i, 1])
