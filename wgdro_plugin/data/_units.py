"""Rows that must stay together: those of one subject, and copies of each other."""

import numpy as np


def first_rows(codes: np.ndarray) -> np.ndarray:
    """For each row, the position of the first one with the same code."""
    _, first, position = np.unique(codes, return_index=True, return_inverse=True)
    return first[position]


def units_of(original: np.ndarray, subjects: np.ndarray | None) -> np.ndarray:
    """For each row, the first row of its unit. `original` is the row that each one copies."""
    if subjects is None:
        return original
    from scipy.sparse import coo_array, csgraph

    n = len(original)
    links = np.tile(np.arange(n), 2), np.append(original, first_rows(subjects))
    graph = coo_array((np.ones(2 * n), links), shape=(n, n))
    return first_rows(csgraph.connected_components(graph, directed=False)[1])
