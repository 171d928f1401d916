"""One boosted tree, from the residuals to the new scores, without a return to Python."""

import numpy as np

from trees._engine.boosted.choice import choose_cut, left_of_cut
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
    WEIGHT,
    Round,
)
from trees._engine.compiled import kernel, routine
from trees._engine.state import LEAF
from trees._engine.steps import add_children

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
