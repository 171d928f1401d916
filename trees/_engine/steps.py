"""What happens to a node: open, draw features, scan them, choose, mark rows, split, descend.

`scan` and `descend` take a range of features, so that threads can share a large node.
"""

from typing import Any

import numpy as np

from trees._engine.binned import (
    fill_histogram,
    list_cells,
    list_rows,
    missing_code,
    subtract_histogram,
)
from trees._engine.compiled import inlined, kernel, routine
from trees._engine.criteria import score_feature
from trees._engine.ordered import partition_items
from trees._engine.state import CONTRAST, LEAF, MISSING, ROUNDING, Growth, Rules, Scratch, Totals
from trees._engine.sweeps import best_pooled_cut, first_missing


@kernel
def grow_until(growth: Growth, scratch: Scratch, large: int) -> int:
    """Grow on one thread. Return the next open node with `large` rows, or -1 at the end."""
    progress, rules = growth.totals.progress[0], growth.rules
    n_features = len(growth.features)
    while progress.n_waiting > 0:
        progress.n_waiting -= 1
        index = growth.waiting[progress.n_waiting]
        node = growth.nodes[index]
        if not _open(growth, node):
            continue
        if node.stop - node.start >= large:
            return index
        for first in range(0, n_features, rules.max_features):
            last = min(first + rules.max_features, n_features)
            draw(growth, first, last)
            scan(growth, scratch, index, first, last)
            if choose(growth, index, first, last):
                mark(growth, index)
                split(growth, index)
                descend(growth, scratch, index, np.int64(0), n_features)
                break
    return -1


@routine
def _open(growth: Growth, node: Any) -> bool:
    """Sum the node up by environment, and say whether it may be split."""
    rules, totals, progress = growth.rules, growth.totals, growth.totals.progress[0]
    node.left, progress.count = LEAF, node.stop - node.start
    if node.depth >= rules.max_depth or progress.count < 2 * rules.min_samples_leaf:
        return False
    if not _sum_rows(growth, growth.rows[node.start : node.stop]):
        return False
    node.score = list_scored(rules, totals)
    return True


@routine
def list_scored(rules: Rules, totals: Totals) -> float:
    """List the environments whose regret counts here. Return the score that a cut must beat."""
    progress = totals.progress[0]
    progress.n_scored = 0
    for e in range(len(totals.counts)):
        if totals.is_scorable[e] and totals.counts[e] >= rules.min_samples_environment:
            totals.scored[progress.n_scored] = e
            progress.n_scored += 1
        else:
            totals.weights[e] = 0.0
    return 0.0 if rules.criterion == CONTRAST else -np.inf


@routine
def _sum_rows(growth: Growth, rows: np.ndarray) -> bool:
    """Fill in the weights, means and impurity, and say whether the targets differ."""
    totals, n_columns = growth.totals, len(growth.totals.pooled_mean)
    first = growth.records[growth.record_of[rows[0]]]
    origin = first.target if n_columns == 1 else 0.0  # keeps the variance from cancelling
    for e in range(len(totals.counts)):
        totals.counts[e], totals.weights[e] = 0, 0.0
    square, differ, stop = 0.0, False, 0
    while stop < len(rows):  # rows come in order of environment, so the sums stay in registers
        e = growth.records[growth.record_of[rows[stop]]].environment
        for column in range(n_columns):
            totals.means[e, column] = 0.0
        count, weight, amount = 0, 0.0, 0.0
        for row in rows[stop:]:
            record = growth.records[growth.record_of[row]]
            if record.environment != e:
                break
            target = record.target - origin
            count, weight = count + 1, weight + record.weight
            if n_columns == 1:
                amount += record.weight * target
            else:
                totals.means[e, record.column] += record.weight * target
            square += record.weight * target * target
            differ |= (record.target != first.target) | (record.column != first.column)
        totals.counts[e], totals.weights[e], stop = count, weight, stop + count
        totals.means[e, 0] += amount
    _take_means(totals, origin, square)
    return differ


@routine
def _take_means(totals: Totals, origin: float, square: float) -> None:
    progress, n_columns = totals.progress[0], len(totals.pooled_mean)
    progress.weight = 0.0
    for column in range(n_columns):
        totals.pooled_mean[column] = 0.0
    for e in range(len(totals.counts)):
        progress.weight += totals.weights[e]
        for column in range(n_columns if totals.counts[e] else 0):
            totals.pooled_mean[column] += totals.means[e, column]
            totals.means[e, column] = origin + totals.means[e, column] / totals.weights[e]
    progress.impurity = square / progress.weight
    for column in range(n_columns):
        mean = totals.pooled_mean[column] / progress.weight
        progress.impurity = max(0.0, progress.impurity - mean * mean)
        totals.pooled_mean[column] = origin + mean


@kernel
def draw(growth: Growth, first: int, last: int) -> None:
    """Fill `features[first:last]` at random from those that the node has not tried."""
    features, progress = growth.features, growth.totals.progress[0]
    if growth.rules.max_features == len(features):
        return
    for i in range(first, last):
        # Knuth's 64-bit linear congruential generator, of which the high bits are good.
        progress.random = progress.random * np.uint64(6364136223846793005) + np.uint64(1)
        j = i + np.int64(progress.random >> np.uint64(33)) % (len(features) - i)
        features[i], features[j] = features[j], features[i]


@kernel
def scan(growth: Growth, scratch: Scratch, index: int, first: int, last: int) -> None:
    """Find the best cut of each of `features[first:last]`."""
    node = growth.nodes[index]
    rows = growth.rows[node.start : node.stop]
    is_exact = len(growth.ordered) > 0
    has_histogram = not is_exact and len(rows) >= growth.bins.histogram_rows
    if has_histogram and not node.inherits:
        fill_histogram(growth, node.slot, rows, growth.features[first:last])
    best = node.score
    for i in range(first, last):
        feature, records = growth.features[i], growth.records
        if is_exact:
            items = growth.ordered[feature][node.start : node.stop]
        elif has_histogram:
            n_cells = _list_promising_cells(growth, node.slot, feature, scratch, best)
            items, records = scratch.items[:n_cells], scratch.cells
        else:
            items = scratch.items[: list_rows(growth, rows, feature, scratch)]
        cut = growth.cuts[i]
        score_feature(items, records, growth.rules, growth.totals, scratch.sweep, best, cut)
        best = max(best, cut.score)


@routine
def _list_promising_cells(
    growth: Growth, slot: int, feature: int, scratch: Scratch, to_beat: float
) -> int:
    """As `list_cells`, but none if the pooled cells, which are fewer, rule the feature out."""
    totals, fewest = growth.totals, growth.rules.min_samples_leaf
    if to_beat > 0 and len(totals.counts) > 1:
        items = scratch.items[: list_cells(growth, slot, feature, scratch, np.bool_(True))]
        n_known = first_missing(items)
        gain, _ = best_pooled_cut(items, scratch.cells, n_known, fewest, totals, scratch.sweep)
        if gain + 2 * ROUNDING * totals.progress[0].impurity < to_beat:
            return 0
    return list_cells(growth, slot, feature, scratch, np.bool_(False))


@kernel
def choose(growth: Growth, index: int, first: int, last: int) -> bool:
    """Give the node the first best of the scanned cuts, if that beats the one that it has."""
    node, found = growth.nodes[index], False
    for i in range(first, last):
        cut = growth.cuts[i]
        if cut.score > node.score + ROUNDING * growth.totals.progress[0].impurity:
            take_cut(node, growth.features[i], cut)
            found = True
    return found


@inlined
def take_cut(node: Any, feature: int, cut: Any) -> None:
    node.feature, node.score, node.gain = feature, cut.score, cut.gain
    node.low, node.high = cut.low, cut.high
    node.missing_left, node.saw_missing = cut.missing_left, cut.saw_missing


@kernel
def mark(growth: Growth, index: int) -> None:
    node, bins = growth.nodes[index], growth.bins
    feature, low, missing_left = node.feature, node.low, node.missing_left
    if len(growth.ordered) > 0:
        for item in growth.ordered[feature][node.start : node.stop]:
            growth.goes_left[item.row] = (item.value <= low) | (
                missing_left & (item.value == MISSING)
            )
    else:
        codes, last_left = bins.codes[:, feature], np.int64(low)
        also_left = missing_code(feature, bins) if missing_left else -1
        for row in growth.rows[node.start : node.stop]:
            growth.goes_left[row] = (codes[row] <= last_left) | (codes[row] == also_left)


@kernel
def split(growth: Growth, index: int) -> None:
    node = growth.nodes[index]
    middle = node.start + _partition_rows(growth, growth.rows[node.start : node.stop])
    add_children(growth.nodes, node, middle, growth.totals.progress[0], growth.waiting)


@routine
def add_children(
    nodes: np.ndarray, node: Any, middle: int, progress: Any, waiting: np.ndarray
) -> None:
    """The smaller child is grown first, and takes the next slot, which bounds the histograms."""
    node.left = progress.n_nodes
    progress.n_nodes += 2
    left, right = nodes[node.left], nodes[node.left + 1]
    left.start, left.stop, right.start, right.stop = node.start, middle, middle, node.stop
    left.depth = right.depth = node.depth + 1
    left.inherits = right.inherits = False
    left_is_larger = np.int64(middle - node.start > node.stop - middle)
    left.slot, right.slot = node.slot + 1 - left_is_larger, node.slot + left_is_larger
    waiting[progress.n_waiting] = node.left + 1 - left_is_larger
    waiting[progress.n_waiting + 1] = node.left + left_is_larger
    progress.n_waiting += 2


@routine
def _partition_rows(growth: Growth, rows: np.ndarray) -> np.int64:
    n_left = n_right = np.uint64(0)
    for row in rows:
        side = np.uint64(growth.goes_left[row])
        rows[n_left] = growth.spare_rows[n_right] = row
        n_left += side
        n_right += np.uint64(1) - side
    right = rows[n_left:]
    for i in range(len(right)):
        right[i] = growth.spare_rows[i]
    return np.int64(n_left)


@kernel
def descend(growth: Growth, scratch: Scratch, index: int, first: int, last: int) -> None:
    """Hand the sorted order, or the histogram, of features `first` to `last` to the children."""
    node, rules = growth.nodes[index], growth.rules
    if node.depth + 1 >= rules.max_depth:
        return
    if len(growth.ordered) > 0:
        for feature in range(first, last):
            items = growth.ordered[feature][node.start : node.stop]
            partition_items(items, growth.goes_left, scratch.items)
        return
    small, large = growth.nodes[node.left], growth.nodes[node.left + 1]
    if small.slot < large.slot:
        small, large = large, small
    has_every_feature = rules.max_features == len(growth.features)
    if has_every_feature and large.stop - large.start >= growth.bins.histogram_rows:
        features = growth.features[first:last]
        fill_histogram(growth, small.slot, growth.rows[small.start : small.stop], features)
        subtract_histogram(growth.bins, large.slot, features)
        small.inherits = large.inherits = True
