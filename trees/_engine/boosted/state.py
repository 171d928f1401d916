"""The arrays that boosting's kernels share.

Rows come in order of environment, and are cut into pieces: at every `CHUNK`, and where the
environment changes. A node has a span of each piece, so threads can split it piece by piece.
"""

from typing import NamedTuple

import numpy as np

from trees._engine.state import Rules, Sweep, Totals, struct

BLOCK = 4  # features whose histograms, in one environment, fit the first cache together
CHUNK = 8192  # rows in one task, at least
COUNT, WEIGHT, AMOUNT, SQUARE = range(4)  # the lanes of a sum over rows; a cell has no square
LEAST_CURVATURE = 1e-12  # as a share of a leaf's weight

# A search has a task for each block of features, and every other job one for each chunk of rows.
# As plain integers, each would compile its own copy of a function that takes it.
SEARCH, BEGIN, SUM, SPLIT, SUM_LEFT, CLOSE, SUM_LEAVES, STEP = np.arange(8)
JOB = struct(kind="i8", node="i8", output="i8")
# A node that waits to be split. `scale` is the sum of squares that its sums were subtracted from.
OPEN = struct(count="i8", weight="f8", mean="f8", impurity="f8", scale="f8", may_split="?")


class Newton(NamedTuple):
    """What boosting fits, as (outputs, rows) arrays, and how it steps."""

    targets: np.ndarray
    expected: np.ndarray
    scores: np.ndarray
    is_probability: bool
    learning_rate: float
    l2_regularization: float


class RowBuffers(NamedTuple):
    piece_environments: np.ndarray
    piece_edges: np.ndarray  # (pieces + 1,)
    chunk_edges: np.ndarray  # (chunks + 1,), in pieces
    order: np.ndarray  # increasing within each span
    spare: np.ndarray
    values: np.ndarray  # (rows, 2): the weight and the residual
    gathered: np.ndarray  # the same along `order`, for the node that was last summed
    leaves: np.ndarray
    left_sums: np.ndarray  # (pieces, 4), of the cut whose regret is being measured


class Slots(NamedTuple):
    """The nodes that wait. The larger child keeps its parent's slot."""

    spans: np.ndarray  # (slots, pieces, 2), in `order`
    sums: np.ndarray  # (slots, pieces, 4)
    opened: np.ndarray  # (slots,) OPEN
    cells: np.ndarray  # (slots, layers, all bins, 4); layer 0 is pooled, and e + 1 is e's, if kept
    cuts: np.ndarray  # (slots, features) CUT


class Round(NamedTuple):
    """A tree in the making."""

    rules: Rules
    newton: Newton
    codes: np.ndarray  # (blocks, rows, BLOCK)
    offsets: np.ndarray  # (blocks · BLOCK + 1,), where each feature's bins start
    rows: RowBuffers
    slots: Slots
    job: np.ndarray  # (1,) JOB
    tasks: np.ndarray  # where the job's tasks are offered to the threads
    totals: Totals
    sweep: Sweep
    is_charged: np.ndarray  # (features,), whether the cut's score has paid for its regret
    nodes: np.ndarray  # NODE
    node_sums: np.ndarray  # (chunks, nodes, 4): curvature, weight and amount
    weights: np.ndarray  # (nodes,)
    steps: np.ndarray  # (nodes,)
    waiting: np.ndarray  # a stack of nodes
