"""From nodes in the order grown, where children follow their parents, to a `Tree` in preorder."""

import numpy as np

from trees._engine.binned import MAX_BINS, Binning
from trees._engine.compiled import kernel
from trees._engine.state import LEAF
from trees._engine.tree import UNDEFINED, Tree

_NO_EDGES = np.empty((0, 0), np.float32)


def preorder_places(nodes: np.ndarray) -> np.ndarray:
    places = np.empty(len(nodes), np.int64)
    _place(nodes, places)
    return places


@kernel
def _place(nodes: np.ndarray, places: np.ndarray) -> None:
    """Each entry holds the size of the node's subtree, until its parent has been placed."""
    for index in range(len(nodes) - 1, -1, -1):
        left = nodes[index].left
        places[index] = 1 if left == LEAF else 1 + places[left] + places[left + 1]
    places[0] = 0
    for index in range(len(nodes)):
        left = nodes[index].left
        if left != LEAF:
            places[left + 1] = places[index] + 1 + places[left]
            places[left] = places[index] + 1


def as_tree(
    nodes: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    binning: Binning | None,
    directions: np.ndarray,
) -> Tree:
    indices, figures = np.empty((4, len(nodes)), np.int64), np.empty((4, len(nodes)))
    missing_left = np.empty(len(nodes), np.bool_)
    edges = (binning.lowest, binning.highest) if binning else (_NO_EDGES, _NO_EDGES)
    _lay_out(nodes, places, weights, values, *edges, indices, figures, missing_left)
    return Tree(
        children_left=indices[0],
        children_right=indices[1],
        feature=indices[2],
        n_node_samples=indices[3],
        threshold=figures[0],
        gain=figures[1],
        weighted_n_node_samples=figures[2],
        value=figures[3].reshape(-1, 1),
        missing_go_to_left=missing_left,
        directions=directions,
    )


@kernel
def _lay_out(
    nodes: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    lowest: np.ndarray,
    highest: np.ndarray,
    indices: np.ndarray,
    figures: np.ndarray,
    missing_left: np.ndarray,
) -> None:
    for index in range(len(nodes)):
        node, at = nodes[index], places[index]
        indices[3, at] = node.stop - node.start
        figures[2, at], figures[3, at] = weights[index], values[index]
        if node.left == LEAF:
            indices[0, at], indices[1, at], indices[2, at] = LEAF, LEAF, UNDEFINED
            figures[0, at], figures[1, at], missing_left[at] = UNDEFINED, 0.0, False
            continue
        indices[0, at], indices[1, at] = places[node.left], places[node.left + 1]
        low, high, indices[2, at] = node.low, node.high, node.feature
        if node.feature < len(lowest):  # the cut is between two bins
            low = highest[node.feature, np.int64(low)]
            high = lowest[node.feature, np.int64(min(high, MAX_BINS))]
        figures[0, at], figures[1, at] = (np.float64(low) + np.float64(high)) / 2, node.gain
        # Where training saw no missing value, one follows the heavier child.
        is_heavier = weights[node.left] > weights[node.left + 1]
        missing_left[at] = node.missing_left if node.saw_missing else is_heavier
