"""The arrays that the kernels share.

Every task is least squares. A row adds its `target` to one `column` of the output and 0 to the
others, so several classes are one-hot columns, whose summed variance is the Gini impurity. Two
classes take one column, which halves every impurity and changes no choice.
"""

from typing import NamedTuple

import numpy as np

ORDINARY, THRESHOLD, THRESHOLD_POOLED, INVARIANCE, STRICT, CONTRAST = range(6)
CRITERIA = {
    "threshold": THRESHOLD,
    "threshold_pooled": THRESHOLD_POOLED,
    "invariance": INVARIANCE,
    "strict": STRICT,
    "contrast": CONTRAST,
}
ROUNDING = 1e-10  # scores closer than this share of the node's impurity are tied
MISSING = np.float32(np.inf)  # sorts last, and no input holds it
LEAF = -1


def struct(**fields: str) -> np.dtype:
    return np.dtype(list(fields.items()), align=True)


# One row, or the rows in one cell of a histogram.
RECORD = struct(weight="f8", target="f8", count="u4", environment="u2", column="u2")
# A record's place along a feature. Criteria see a feature as items in order of value.
ITEM = struct(value="f4", row="u4", record="u4")
# Values up to `low` go left and values from `high` go right. The score is gain less penalty.
CUT = struct(score="f8", gain="f8", low="f4", high="f4", missing_left="?", saw_missing="?")
NODE = struct(
    start="i8",  # its rows are rows[start:stop]
    stop="i8",
    depth="i8",
    left="i8",  # the right child is left + 1
    feature="i8",
    slot="i8",  # of its histogram
    inherits="?",  # the histogram came from its parent's
    score="f8",
    gain="f8",
    low="f4",
    high="f4",
    missing_left="?",
    saw_missing="?",
)
# The node that is being searched, and how far the tree has come.
PROGRESS = struct(
    n_nodes="i8",
    n_waiting="i8",
    random="u8",
    count="i8",
    weight="f8",
    impurity="f8",
    n_scored="i8",
)
# One environment during a sweep. `left` is its weight on the left of the cut.
TRACK = struct(
    left="f8",
    count="i8",
    gain="f8",
    moved_at="i8",
    own_best="f8",
    others_best="f8",
    held_out="f8",  # its gain at the others' best cut
    square="f8",
)


class Rules(NamedTuple):
    criterion: int
    regret_weight: float
    strict_tolerance: float
    max_depth: int
    min_samples_leaf: int
    min_samples_environment: int
    max_features: int


class Totals(NamedTuple):
    """The open node by environment. The scored ones are those whose regret counts there."""

    progress: np.ndarray  # (1,) PROGRESS
    pooled_mean: np.ndarray  # (columns,)
    counts: np.ndarray  # (environments,)
    weights: np.ndarray  # (environments,), 0 unless it is scored
    means: np.ndarray  # (environments, columns)
    scored: np.ndarray  # (environments,), of which n_scored are set
    is_scorable: np.ndarray  # (environments,)


class Sweep(NamedTuple):
    """One thread's state as it moves a cut along a feature.

    An excess is the weighted sum, left of the cut, of the targets less their mean.
    """

    tracks: np.ndarray  # (environments,) TRACK
    excess: np.ndarray  # (environments, columns)
    pooled_excess: np.ndarray  # (columns,)


class Scratch(NamedTuple):
    """One thread's working memory."""

    sweep: Sweep
    items: np.ndarray  # ITEM
    cells: np.ndarray  # RECORD
    places: np.ndarray  # (256,), for a counting sort


class Bins(NamedTuple):
    """Binned features. Each feature's last bin holds its missing values."""

    codes: np.ndarray  # (rows, features)
    offsets: np.ndarray  # (features + 1,), where each feature's bins start in a histogram
    histograms: np.ndarray  # (slots, environments · columns, all bins, 4)
    histogram_rows: int  # smaller nodes are quicker to sort


class Growth(NamedTuple):
    """A tree in the making. Features are in `ordered`, or in `bins` if that has no rows."""

    rules: Rules
    totals: Totals
    records: np.ndarray  # RECORD
    record_of: np.ndarray  # (rows,), since equal rows may share a record
    ordered: np.ndarray  # (features, rows) ITEM, sorted within each node
    bins: Bins
    rows: np.ndarray
    spare_rows: np.ndarray
    goes_left: np.ndarray  # (rows,)
    features: np.ndarray  # in the order drawn
    cuts: np.ndarray  # CUT, one for each of `features`
    nodes: np.ndarray  # NODE
    waiting: np.ndarray  # a stack of nodes
