"""One boosted tree, from the residuals to the new scores, without a return to Python."""

from typing import Any

import numpy as np

from trees._engine.boosted.pool import run
from trees._engine.boosted.state import (
    AMOUNT,
    BEGIN,
    CLOSE,
    COUNT,
    SEARCH,
    SPLIT,
    SQUARE,
    STEP,
    SUM,
    SUM_LEAVES,
    SUM_LEFT,
    WEIGHT,
    Round,
)
from trees._engine.compiled import kernel, routine
from trees._engine.criteria import disagreement
from trees._engine.state import LEAF, ROUNDING
from trees._engine.steps import add_children, list_scored, take_cut
from trees._engine.sweeps import rewind

_TRUSTED = 1e-4  # a spread under this share of the sums that it was subtracted from is summed anew
_PURE = 1e-13  # a variance under this share of the mean square is rounding
_ROOT = _POOLED = np.int64(0)


@kernel
def add_tree(state: Round, output: int) -> int:
    """Grow a tree on the output's residuals, add it to the scores, and count its nodes."""
    progress, root, opened = state.totals.progress[0], state.nodes[0], state.slots.opened
    root.start, root.stop, root.depth, root.slot = 0, len(state.rows.order), 0, 0
    progress.n_nodes, progress.n_waiting, state.waiting[0] = 1, 1, 0
    state.job[0].output = output
    run(state, BEGIN, _ROOT)
    opened[0].scale = _describe(state, root.slot)
    run(state, SEARCH, _ROOT)
    while progress.n_waiting > 0:
        progress.n_waiting -= 1
        index = state.waiting[progress.n_waiting]
        node = state.nodes[index]
        node.left = LEAF
        if opened[node.slot].may_split and choose_cut(state, index):
            middle = node.start + np.int64(left_of_cut(state, node, _POOLED)[0])
            add_children(state.nodes, node, middle, progress, state.waiting)
            if node.depth + 1 < state.rules.max_depth:
                _open_children(state, index)
                continue
            state.nodes[node.left].left = state.nodes[node.left + 1].left = LEAF
            progress.n_waiting -= 2
        run(state, CLOSE, index)
    run(state, SUM_LEAVES, _ROOT)
    _take_newton_steps(state)
    run(state, STEP, _ROOT)
    return progress.n_nodes


@routine
def _open_children(state: Round, index: int) -> None:
    node = state.nodes[index]
    left_is_larger = np.int64(state.nodes[node.left].slot == node.slot)
    large, small = state.slots.opened[node.slot], state.slots.opened[node.slot + 1]
    run(state, SPLIT, index)
    small.scale = _describe(state, node.slot + 1)
    _describe(state, node.slot)
    if not large.impurity * large.weight > _TRUSTED * large.scale:
        run(state, SUM, node.left + 1 - left_is_larger)
        large.scale = _describe(state, node.slot)
    if large.may_split or small.may_split:
        run(state, SEARCH, node.left + left_is_larger)


@routine
def _describe(state: Round, slot: int) -> float:
    """Pool the pieces' sums, and return the sum of squares."""
    count, weight, amount, square = 0.0, 0.0, 0.0, 0.0
    for piece in range(state.slots.sums.shape[1]):
        sums = state.slots.sums[slot, piece]
        count, weight = count + sums[COUNT], weight + sums[WEIGHT]
        amount, square = amount + sums[AMOUNT], square + sums[SQUARE]
    opened, spread = state.slots.opened[slot], square - amount * amount / weight
    opened.count, opened.weight = count, weight
    opened.mean, opened.impurity = amount / weight, spread / weight
    opened.may_split = count >= 2 * state.rules.min_samples_leaf and spread > _PURE * square
    return square


@routine
def _take_newton_steps(state: Round) -> None:
    sums, newton = state.node_sums[0], state.newton
    for index in range(state.totals.progress[0].n_nodes - 1, -1, -1):
        left = state.nodes[index].left
        for lane in range(3):
            if left != LEAF:
                sums[index, lane] = sums[left, lane] + sums[left + 1, lane]
            for chunk in range(1, len(state.node_sums) if left == LEAF else 0):
                sums[index, lane] += state.node_sums[chunk, index, lane]
        curvature, amount = sums[index, 0] + newton.l2_regularization, sums[index, 2]
        state.weights[index] = sums[index, 1]
        state.steps[index] = newton.learning_rate * amount / curvature


@routine
def choose_cut(state: Round, index: int) -> bool:
    """Give the node the first best cut, and say whether there is one.

    Regret is measured only for a cut that would win without it.
    """
    node, totals, progress = state.nodes[index], state.totals, state.totals.progress[0]
    opened, cuts = state.slots.opened[node.slot], state.slots.cuts[node.slot]
    progress.weight, progress.impurity = opened.weight, opened.impurity
    for e in range(len(totals.counts)):
        totals.counts[e], totals.weights[e], totals.means[e, 0] = 0, 0.0, 0.0
    for piece in range(len(state.rows.piece_environments)):
        e, sums = state.rows.piece_environments[piece], state.slots.sums[node.slot, piece]
        totals.counts[e] += np.int64(sums[COUNT])
        totals.weights[e] += sums[WEIGHT]
        totals.means[e, 0] += sums[AMOUNT]
    for e in range(len(totals.counts)):
        totals.means[e, 0] /= totals.weights[e]
    floor, tie = list_scored(state.rules, totals), ROUNDING * opened.impurity
    for f in range(len(cuts)):
        state.is_charged[f] = progress.n_scored < 2
    while True:
        best, bar = -1, floor + tie
        for f in range(len(cuts)):
            if cuts[f].score > bar:
                best, bar = f, cuts[f].score + tie
        if best < 0:
            return False
        take_cut(node, best, cuts[best])
        if state.is_charged[best]:
            return True
        cuts[best].score -= state.rules.regret_weight * _regret(state, index)
        state.is_charged[best] = True


@routine
def left_of_cut(state: Round, node: Any, layer: int) -> tuple[float, float, float]:
    """The count, weight and amount that the node's cut sends left, in a layer of its histogram."""
    first, stop = state.offsets[node.feature], state.offsets[node.feature + 1]
    cells, last_left = state.slots.cells[node.slot, layer][first:stop], np.int64(node.low)
    count, weight, amount = 0.0, 0.0, 0.0
    for step in range(last_left + 1 + node.missing_left):
        cell = cells[step if step <= last_left else len(cells) - 1]
        count, weight, amount = count + cell[COUNT], weight + cell[WEIGHT], amount + cell[AMOUNT]
    return count, weight, amount


@routine
def _regret(state: Round, index: int) -> float:
    """From each environment's own histogram if there is one, or else from the rows."""
    totals, sweep, is_layered = state.totals, state.sweep, state.slots.cells.shape[1] > 1
    rewind(totals, sweep)
    if not is_layered:
        run(state, SUM_LEFT, index)
    for part in range(len(totals.counts) if is_layered else len(state.rows.left_sums)):
        if is_layered:
            e = part
            count, weight, amount = left_of_cut(state, state.nodes[index], e + 1)
        else:
            e, sums = state.rows.piece_environments[part], state.rows.left_sums[part]
            count, weight, amount = sums[COUNT], sums[WEIGHT], sums[AMOUNT]
        if count > 0 and totals.weights[e] > 0:  # empty cells may hold rounding
            sweep.tracks[e].count += np.int64(count)
            sweep.tracks[e].left += weight
            sweep.excess[e, 0] += amount - weight * totals.means[e, 0]
    return disagreement(totals, sweep)
