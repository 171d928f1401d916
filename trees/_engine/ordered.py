"""Exact search: each feature is sorted once, and stable partitions keep it sorted."""

import numpy as np

from trees._engine.compiled import kernel, routine
from trees._engine.state import ITEM, MISSING
from trees._engine.threads import Threads

_BLOCK_CELLS = 65_536


def transpose(X: np.ndarray, out: np.ndarray) -> None:
    """Write the columns of `X` to the rows of `out`, in blocks that fit the cache."""
    block = max(64, _BLOCK_CELLS // X.shape[1])
    for start in range(0, len(X), block):
        out[:, start : start + block] = np.fmin(X[start : start + block], MISSING).T


def sort_features(
    X: np.ndarray, rows: np.ndarray, record_of: np.ndarray, threads: Threads
) -> np.ndarray:
    """Items of shape (features, rows) in order of value; `X` holds just `rows`."""
    ordered = np.empty(X.shape[::-1], ITEM)
    transpose(X, ordered["value"])
    words = ordered.view(np.int32).reshape(*ordered.shape, 3)

    def sort(_thread: int, first: int, last: int) -> None:
        keys = np.empty(len(X), np.int64)  # sorting value and row as one is faster than argsort
        for feature in range(first, last):
            _pack(words[feature], rows, keys)
            keys.sort()
            _unpack(keys, record_of, words[feature])

    threads.share(sort, 0, len(ordered), cells=X.size)
    return ordered


@routine
def _in_integer_order(bits: int) -> int:
    """Makes the bits of floats compare as the floats do, and undoes itself."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@kernel
def _pack(words: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(keys)):
        keys[i] = (_in_integer_order(np.int64(words[i, 0])) << 32) | np.int64(rows[i])


@kernel
def _unpack(keys: np.ndarray, record_of: np.ndarray, words: np.ndarray) -> None:
    for i in range(len(keys)):
        row = np.uint32(keys[i])
        words[i, 0] = _in_integer_order(keys[i] >> 32)
        words[i, 1] = row
        words[i, 2] = record_of[row]


@kernel
def keep_rows(ordered: np.ndarray, is_kept: np.ndarray, out: np.ndarray) -> None:
    for feature in range(len(ordered)):
        n_kept = 0
        for item in ordered[feature]:
            out[feature, n_kept] = item
            n_kept += is_kept[item.row]
            if n_kept == out.shape[1]:
                break


@routine
def partition_items(items: np.ndarray, goes_left: np.ndarray, spare: np.ndarray) -> None:
    n_left = n_right = np.uint64(0)
    for i in range(len(items)):
        side = np.uint64(goes_left[items[i].row])
        spare[n_right] = items[i]  # writing to both sides spares an unpredictable branch
        items[n_left] = spare[n_right]
        n_left += side
        n_right += np.uint64(1) - side
    right = items[n_left:]
    for i in range(len(right)):
        right[i] = spare[i]
