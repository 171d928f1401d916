"""Choosing among a node's cuts. Regret is measured only for a cut that would win without it."""

from typing import Any

import numpy as np

from trees._engine.boosted.pool import run
from trees._engine.boosted.state import AMOUNT, COUNT, SUM_LEFT, WEIGHT, Round
from trees._engine.compiled import routine
from trees._engine.criteria import disagreement
from trees._engine.state import ROUNDING
from trees._engine.steps import list_scored, take_cut
from trees._engine.sweeps import rewind


@routine
def choose_cut(state: Round, index: int) -> bool:
    """Give the node the first best cut, and say whether there is one."""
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
