"""Moving a cut along one feature's items.

A cut's gain is the impurity that it removes: |excess|² / (left weight · right weight). Missing
values sort last, so a sweep from the first item sends them right. A second sweep starts at the
first missing item and wraps around, which sends them left. `step` counts through both.
"""

from typing import Any

import numpy as np

from trees._engine.compiled import inlined, routine
from trees._engine.state import MISSING, ROUNDING, Sweep, Totals


@routine
def first_missing(items: np.ndarray) -> int:
    position = len(items)
    while position > 0 and items[position - 1].value == MISSING:
        position -= 1
    return position


@inlined
def count_sweeps(items: np.ndarray, n_known: int) -> int:
    return 2 if n_known < len(items) else 1


@inlined
def item_at(items: np.ndarray, position: int) -> Any:
    return items[np.uint64(position if position < len(items) else position - len(items))]


@inlined
def is_cut(previous: float, value: float, count: int, fewest: int, most: int) -> bool:
    """Whether a cut may lie between two items, with `count` rows on its left."""
    return (value > previous) & (count >= fewest) & (count <= most)


@inlined
def gain_of(square: float, left: float, total: float) -> float:
    """A side that is empty, up to rounding, gains nothing."""
    right = total - left
    return square / (left * right) if min(left, right) > 1e-13 * total else 0.0


@inlined
def deviation(record: Any, column: int, mean: float) -> float:
    return record.weight * ((record.target if record.column == column else 0.0) - mean)


@inlined
def move_pooled(record: Any, means: np.ndarray, excess: np.ndarray, first: int) -> float:
    """Move `record` left in the columns from `first`, and return their squared excess."""
    square = 0.0
    for column in range(first, len(means)):
        excess[column] += deviation(record, column, means[column])
        square += excess[column] ** 2
    return square


@inlined
def move_in_environment(record: Any, totals: Totals, sweep: Sweep) -> float:
    """Move `record` left in its environment, and return that environment's new gain."""
    e = record.environment
    sweep.tracks[e].left += record.weight
    excess = sweep.excess[e, 0] + deviation(record, 0, totals.means[e, 0])
    sweep.excess[e, 0] = excess
    square = excess * excess
    if sweep.excess.shape[1] > 1:
        square += move_pooled(record, totals.means[e], sweep.excess[e], 1)
    return gain_of(square, sweep.tracks[e].left, totals.weights[e])


@routine
def rewind(totals: Totals, sweep: Sweep) -> None:
    """Put the cut before the first item."""
    for column in range(len(sweep.pooled_excess)):
        sweep.pooled_excess[column] = 0.0
    for e in totals.scored[: totals.progress[0].n_scored]:
        track = sweep.tracks[e]
        track.left = track.gain = 0.0
        track.count = track.moved_at = 0
        for column in range(len(sweep.pooled_excess)):
            sweep.excess[e, column] = 0.0


@routine
def best_pooled_cut(
    items: np.ndarray, records: np.ndarray, n_known: int, fewest: int, totals: Totals, sweep: Sweep
) -> tuple[float, int]:
    """The largest gain over all rows, and its step; the step is -1 if there is no cut."""
    node = totals.progress[0]
    tie, most, total = ROUNDING * node.impurity, node.count - fewest, node.weight
    means = totals.pooled_mean
    best, best_step, mean = -1.0 - tie, -1, means[0]
    for lap in range(count_sweeps(items, n_known)):
        for column in range(len(means)):
            sweep.pooled_excess[column] = 0.0
        previous, count, left, excess, square = MISSING, 0, 0.0, 0.0, 0.0
        for step in range(len(items)):
            item = item_at(items, step + lap * n_known)
            # Multiplying out spares nearly every cut its division.
            is_better = square >= (best + tie) * left * (total - left)
            if is_better & is_cut(previous, item.value, count, fewest, most):
                gain = gain_of(square, left, total)
                if gain > best + tie:
                    best, best_step = gain, step + lap * len(items)
            record = records[item.record]
            previous, count, left = item.value, count + record.count, left + record.weight
            excess += deviation(record, 0, mean)  # the first column stays in a register
            square = excess * excess
            if len(means) > 1:
                square += move_pooled(record, means, sweep.pooled_excess, 1)
    return best, best_step
