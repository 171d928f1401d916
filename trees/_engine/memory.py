"""Allocating what the kernels work in. Pages that a tree never reaches cost nothing."""

import math

import numpy as np

from trees._engine.binned import MAX_BINS, Binning
from trees._engine.state import (
    CUT,
    ITEM,
    NODE,
    PROGRESS,
    RECORD,
    TRACK,
    Bins,
    Growth,
    Rules,
    Scratch,
    Sweep,
    Totals,
)

_CACHED_CELLS = 65_536
_CACHE_LINE = 64


def allocate_growth(
    shape: tuple[int, ...],
    record_of: np.ndarray,
    binning: Binning | None,
    rules: Rules,
    is_scorable: np.ndarray,
    n_columns: int,
) -> Growth:
    """All but the records, the rows and their order, which each tree brings."""
    (n_rows, n_features), n_environments = shape, len(is_scorable)
    return Growth(
        rules=rules,
        totals=allocate_totals(is_scorable, n_columns),
        records=np.empty(0, RECORD),
        record_of=record_of,
        ordered=np.empty((0, 0), ITEM),
        bins=_allocate_bins(binning, n_environments * n_columns),
        rows=np.empty(0, np.uint32),
        spare_rows=np.empty(n_rows, np.uint32),
        goes_left=np.empty(n_rows, np.bool_),
        features=np.empty(n_features, np.uint32),
        cuts=np.empty(n_features, CUT),
        nodes=allocate_nodes(rules, n_rows),
        waiting=np.empty(64, np.int64),  # the smaller child goes first, so log₂(rows) wait at most
    )


def allocate_nodes(rules: Rules, n_rows: int) -> np.ndarray:
    most_leaves = min(2 ** min(rules.max_depth, 32), n_rows // rules.min_samples_leaf + 1)
    return np.empty(2 * most_leaves, NODE)


def allocate_totals(is_scorable: np.ndarray, n_columns: int) -> Totals:
    n_environments = len(is_scorable)
    return Totals(
        progress=np.zeros(1, PROGRESS),
        pooled_mean=np.zeros(n_columns),
        counts=np.zeros(n_environments, np.int64),
        weights=np.zeros(n_environments),
        means=np.zeros((n_environments, n_columns)),
        scored=np.zeros(n_environments, np.uint32),
        is_scorable=is_scorable,
    )


def allocate_sweep(n_environments: int, n_columns: int) -> Sweep:
    return Sweep(
        tracks=aligned((n_environments,), TRACK),
        excess=aligned((n_environments, n_columns), np.dtype(float)),
        pooled_excess=aligned((n_columns,), np.dtype(float)),
    )


def allocate_scratch(growth: Growth) -> Scratch:
    n_cells = (MAX_BINS + 1) * growth.bins.histograms.shape[1] + 1
    return Scratch(
        sweep=allocate_sweep(*growth.totals.means.shape),
        items=np.empty(max(len(growth.record_of), n_cells), ITEM),
        cells=np.empty(n_cells, RECORD),
        places=np.empty(MAX_BINS + 1, np.uint32),
    )


def _allocate_bins(binning: Binning | None, n_layers: int) -> Bins:
    if binning is None:
        return Bins(np.empty((0, 0), np.uint8), np.empty(0, np.int64), np.empty((0, 0, 0, 4)), 0)
    n_rows, n_features = binning.codes.shape
    n_bins = int(binning.offsets[-1])
    # A histogram pays once a node has a row for each cell, or more if it outgrows the cache.
    rows_per_cell = 1 if n_layers * n_bins <= _CACHED_CELLS else 3
    histogram_rows = rows_per_cell * n_layers * n_bins // n_features
    shape = (0, 0, 0, 4)
    if n_rows >= histogram_rows:
        # An odd length keeps the layers from competing for the same places in the cache.
        shape = ((n_rows // histogram_rows).bit_length() + 1, n_layers, (n_bins + 2) | 1, 4)
    return Bins(binning.codes, binning.offsets, aligned(shape, np.dtype(float)), histogram_rows)


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Zeros on cache lines of their own, so that no cell straddles two and no threads share one."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + 2 * _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)
