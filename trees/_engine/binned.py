"""Binned search: large nodes sum their rows by (environment, bin), and small ones sort them."""

from typing import NamedTuple

import numpy as np

from trees._engine.compiled import add_to_cell, inlined, kernel, read_only, routine
from trees._engine.ordered import transpose
from trees._engine.state import MISSING, Bins, Growth, Scratch
from trees._engine.threads import Threads

MAX_BINS = 255  # with the bin of missing values, a code fits a byte


class Binning(NamedTuple):
    codes: np.ndarray  # (rows, features)
    offsets: np.ndarray  # (features + 1,)
    lowest: np.ndarray  # (features, 256), the least training value in each bin
    highest: np.ndarray

    def subset(self, rows: np.ndarray) -> "Binning":
        return self._replace(codes=self.codes.take(rows, axis=0))


def bin_features(X: np.ndarray, max_bins: int, threads: Threads) -> Binning:
    """Bins of equal counts, or one for each value where that many suffice."""
    columns = np.empty(X.shape[::-1], np.float32)
    transpose(X, columns)
    lowest, highest = np.full((2, X.shape[1], MAX_BINS + 1), MISSING)
    n_bins = np.empty(X.shape[1], np.int64)
    codes = np.empty(X.shape, np.uint8)

    def find_edges(_thread: int, first: int, last: int) -> None:
        columns[first:last].sort()
        for f in range(first, last):
            values = columns[f, : np.searchsorted(columns[f], MISSING)]
            stops = _bin_stops(values, max_bins)
            n_bins[f] = len(stops)
            lowest[f, : len(stops)] = values[np.append(0, stops)[:-1]]
            highest[f, : len(stops)] = values[stops - 1]

    def encode(_thread: int, first: int, last: int) -> None:
        _encode(read_only(X[first:last]), highest, n_bins, codes[first:last])

    threads.share(find_edges, 0, X.shape[1], cells=X.size)
    threads.share(encode, 0, len(X), cells=X.size)
    return Binning(codes, np.append(0, np.cumsum(n_bins + 1)), lowest, highest)


def _bin_stops(values: np.ndarray, max_bins: int) -> np.ndarray:
    stops = np.empty(max_bins, np.int64)
    return stops[: _fill_bins(values, stops)]


@kernel
def _fill_bins(values: np.ndarray, stops: np.ndarray) -> int:
    """Each bin takes its share of the rows still left, so a common value wastes no bins."""
    n_distinct = min(1, len(values))
    for i in range(1, len(values)):
        n_distinct += values[i] != values[i - 1]
    n_bins = start = 0
    while start < len(values):
        share = 1 if n_distinct <= len(stops) else (len(values) - start) // (len(stops) - n_bins)
        stop = edge = start + max(1, share)
        while stop < len(values) and values[stop] == values[edge - 1]:
            stop += 1
        if stop - edge > share and values[start] < values[edge - 1]:
            stop = edge - 1  # a common value gets a bin to itself
            while values[stop - 1] == values[edge - 1]:
                stop -= 1
        stops[n_bins] = start = stop
        n_bins += 1
    return n_bins


@kernel
def _encode(X: np.ndarray, highest: np.ndarray, n_bins: np.ndarray, codes: np.ndarray) -> None:
    for row in range(len(X)):
        for f in range(X.shape[1]):
            value, code = X[row, f], np.uint64(0)
            for shift in range(7, -1, -1):  # a binary search without branches
                is_above = value > highest[f, code + np.uint64((1 << shift) - 1)]
                code += np.uint64(is_above) << np.uint64(shift)
            codes[row, f] = n_bins[f] if np.isnan(value) else np.int64(code)


@inlined
def missing_code(feature: int, bins: Bins) -> int:
    return bins.offsets[feature + 1] - bins.offsets[feature] - 1


@routine
def fill_histogram(growth: Growth, slot: int, rows: np.ndarray, features: np.ndarray) -> None:
    bins, histogram = growth.bins, growth.bins.histograms[slot]
    for f in features:
        for layer in range(len(histogram)):
            for cell in range(bins.offsets[f], bins.offsets[f + 1]):
                for lane in range(4):
                    histogram[layer, np.uint64(cell), lane] = 0.0
    n_columns, offsets = len(growth.totals.pooled_mean), bins.offsets[features[0] :]
    are_in_order = growth.rules.max_features == len(growth.features)
    for row in rows:
        record = growth.records[growth.record_of[row]]
        cells = histogram[np.uint64(record.environment * n_columns + record.column)]
        weight, amount = record.weight, record.weight * record.target
        if are_in_order:
            codes = bins.codes[row][features[0] :]
            for i in range(len(features)):
                add_to_cell(cells, offsets[i] + codes[i], 1, weight, amount)
        else:
            for f in features:
                add_to_cell(cells, bins.offsets[f] + bins.codes[row, f], 1, weight, amount)


@routine
def subtract_histogram(bins: Bins, slot: int, features: np.ndarray) -> None:
    """Take the next slot's histogram from this slot's."""
    whole, part = bins.histograms[slot], bins.histograms[slot + 1]
    for f in features:
        for layer in range(len(whole)):
            for cell in range(bins.offsets[f], bins.offsets[f + 1]):
                taken = part[layer, np.uint64(cell)]
                add_to_cell(whole[layer], cell, -taken[0], -taken[1], -taken[2])


@routine
def list_cells(growth: Growth, slot: int, feature: int, scratch: Scratch, pooled: bool) -> np.int64:
    """Write the histogram's filled cells to the scratch items and cells; return their number.

    `pooled` sums the environments into one.
    """
    bins, histogram = growth.bins, growth.bins.histograms[slot]
    n_columns, n_items = len(growth.totals.pooled_mean), np.uint64(0)
    offset, missing = bins.offsets[feature], missing_code(feature, bins)
    n_layers = n_columns if pooled else len(histogram)
    for code in range(missing + 1):
        value = MISSING if code == missing else np.float32(code)
        environment = column = 0
        for first in range(n_layers):
            layer, count, weight, amount = np.uint64(first), 0.0, 0.0, 0.0
            while layer < np.uint64(len(histogram)):
                sums = histogram[layer, np.uint64(offset + code)]
                count, weight, amount = count + sums[0], weight + sums[1], amount + sums[2]
                layer += np.uint64(n_layers)
            item, cell = scratch.items[n_items], scratch.cells[n_items]
            item.value, item.record = value, n_items
            cell.count, cell.weight = count, max(weight, 0.0)  # subtraction leaves rounding
            cell.target = amount / weight if weight > 0 else 0.0
            cell.environment, cell.column = environment, column
            n_items += np.uint64(count > 0)
            column += 1
            if column == n_columns:
                environment, column = environment + 1, 0
    return np.int64(n_items)


@routine
def list_rows(growth: Growth, rows: np.ndarray, feature: int, scratch: Scratch) -> int:
    """Write `rows` to the scratch items in order of bin; return their number, or 0 for one bin."""
    bins, places = growth.bins, scratch.places
    for row in rows:
        if bins.codes[row, feature] != bins.codes[rows[0], feature]:
            break
    else:
        return 0
    missing = missing_code(feature, bins)
    for code in range(missing + 1):
        places[code] = 0
    for row in rows:
        places[bins.codes[row, feature]] += 1
    total = 0
    for code in range(missing + 1):
        places[code], total = total, total + places[code]
    for row in rows:
        code = bins.codes[row, feature]
        item = scratch.items[places[code]]
        places[code] += 1
        item.value = MISSING if code == missing else np.float32(code)
        item.record = growth.record_of[row]
    return len(rows)
