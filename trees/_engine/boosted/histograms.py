"""One block of features in a node and its sibling: sum the rows by bin, and find the best cuts."""

from typing import Any

import numpy as np

from trees._engine.boosted.state import AMOUNT, BLOCK, COUNT, WEIGHT, Round
from trees._engine.compiled import add_to_cell, inlined, routine
from trees._engine.state import MISSING, ROUNDING
from trees._engine.sweeps import gain_of


@routine
def search_block(state: Round, slot: int, block: int) -> None:
    """Fill the slot's histogram, take it from the parent's in the slot before, and search both."""
    slots, offsets, first = state.slots, state.offsets, block * BLOCK
    start, stop, layers = offsets[first], offsets[first + BLOCK], slots.cells[slot]
    environments, piece = state.rows.piece_environments, np.int64(0)
    pooled = layers[0][start:stop]
    _clear(pooled)
    for layer in range(min(1, len(layers) - 1), len(layers)):
        own = layers[layer][start:stop]
        if layer > 0:
            _clear(own)
        while piece < len(environments) and (layer == 0 or environments[piece] < layer):
            _fill(state, slot, piece, block, layers[layer])
            piece += 1
        if layer > 0:
            _add(pooled, own, 1.0)
            if slot > 0:
                _add(slots.cells[slot - 1, layer][start:stop], own, -1.0)
    if slot > 0:
        _add(slots.cells[slot - 1, 0][start:stop], pooled, -1.0)
    for side in range(max(0, slot - 1), slot + 1):
        if slots.opened[side].may_split:
            for f in range(first, min(first + BLOCK, slots.cuts.shape[1])):
                cells = slots.cells[side, 0][offsets[f] : offsets[f + 1]]
                _best_cut(
                    cells, slots.opened[side], state.rules.min_samples_leaf, slots.cuts[side, f]
                )


@inlined
def _clear(cells: np.ndarray) -> None:
    lanes = cells.flat
    for i in range(cells.size):
        lanes[i] = 0.0


@inlined
def _add(total: np.ndarray, part: np.ndarray, sign: float) -> None:
    to, taken = total.flat, part.flat
    for i in range(total.size):
        to[i] += sign * taken[i]


@routine
def _fill(state: Round, slot: int, piece: int, block: int, cells: np.ndarray) -> None:
    start, stop = state.slots.spans[slot, piece, 0], state.slots.spans[slot, piece, 1]
    rows, codes, starts = (
        state.rows.order[start:stop],
        state.codes[block],
        state.offsets[block * BLOCK :],
    )
    is_root = slot == 0  # its rows are still in their first order
    values = (state.rows.values if is_root else state.rows.gathered)[start:stop]
    a, b, c, d = cells[starts[0] :], cells[starts[1] :], cells[starts[2] :], cells[starts[3] :]
    for i in range(len(rows)):
        row, weight, amount = rows[i], values[i, 0], values[i, 0] * values[i, 1]
        bins = codes[row, 0], codes[row, 1], codes[row, 2], codes[row, 3]
        add_to_cell(a, bins[0], 1, weight, amount)
        add_to_cell(b, bins[1], 1, weight, amount)
        add_to_cell(c, bins[2], 1, weight, amount)
        add_to_cell(d, bins[3], 1, weight, amount)


@routine
def _best_cut(cells: np.ndarray, node: Any, fewest: int, cut: Any) -> None:
    """As `best_pooled_cut`: missing values go right in the first lap, and left in the second."""
    missing, mean, total = len(cells) - 1, node.mean, node.weight
    tie, blanks = ROUNDING * node.impurity, cells[missing]
    best, low, best_lap = -1.0 - tie, -1, 0
    for lap in range(2 if blanks[COUNT] > 0 else 1):
        count, left, amount = lap * blanks[COUNT], lap * blanks[WEIGHT], lap * blanks[AMOUNT]
        bar = best + tie
        for code in range(missing):
            count += cells[code, COUNT]
            left += cells[code, WEIGHT]
            amount += cells[code, AMOUNT]
            square = (amount - mean * left) ** 2
            if square < bar * left * (total - left):  # spares nearly every cut its division
                continue
            if cells[code, COUNT] > 0 and fewest <= count <= node.count - fewest:
                gain = gain_of(square, left, total)
                if gain > bar:
                    best, bar, low, best_lap = gain, gain + tie, code, lap
    cut.score = cut.gain = best if low >= 0 else -np.inf
    high = low + 1
    while high < missing and cells[high, COUNT] == 0:
        high += 1
    cut.low, cut.high = low, high if high < missing else MISSING
    cut.missing_left, cut.saw_missing = best_lap == 1, blanks[COUNT] > 0
