"""A fitted tree: flat arrays in preorder, under scikit-learn's names."""

from dataclasses import dataclass, fields, replace

import numpy as np

from trees._engine.compiled import kernel, read_only
from trees._engine.oblique import projection
from trees._engine.state import LEAF

UNDEFINED = -2  # the feature and the threshold of a leaf


@dataclass(frozen=True, eq=False)
class Tree:
    """Rows with `x[feature] <= threshold` go left.

    With F features, the feature F + d stands for the oblique direction `directions[d]`.
    """

    children_left: np.ndarray
    children_right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_go_to_left: np.ndarray
    gain: np.ndarray
    n_node_samples: np.ndarray
    weighted_n_node_samples: np.ndarray
    value: np.ndarray  # (nodes, outputs)
    directions: np.ndarray  # (oblique cuts, terms)

    @property
    def node_count(self) -> int:
        return len(self.feature)

    @property
    def n_leaves(self) -> int:
        return (self.node_count + 1) // 2

    @property
    def max_depth(self) -> int:
        return int(self.depth.max())

    @property
    def depth(self) -> np.ndarray:
        """Of each node; the root's is 0."""
        return depths(self.children_left, self.children_right)

    def apply(self, X: np.ndarray) -> np.ndarray:
        """The leaf of each row of a float32 matrix."""
        leaves = np.empty(len(X), np.int64)
        arrays = (X, self.children_right, self.feature, self.threshold, self.missing_go_to_left)
        _descend(*map(read_only, (*arrays, self.directions)), leaves)
        return leaves

    def renumbered(self, columns: np.ndarray) -> "Tree":
        """The same tree for a table that has its feature f in column `columns[f]`."""
        feature, directions = self.feature.copy(), self.directions.copy()
        is_plain = (feature >= 0) & (feature < len(columns))
        feature[is_plain] = columns[feature[is_plain]]
        directions["feature"] = columns[directions["feature"]]
        return replace(self, feature=feature, directions=directions)


NODE_FIELDS = tuple(field.name for field in fields(Tree) if field.name != "directions")


@kernel
def _descend(
    X: np.ndarray,
    right: np.ndarray,
    feature: np.ndarray,
    threshold: np.ndarray,
    missing_left: np.ndarray,
    directions: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for row in range(len(X)):
        node = 0
        while right[node] != LEAF:
            f = feature[node]
            value = X[row, f] if f < X.shape[1] else projection(X[row], directions[f - X.shape[1]])
            goes_left = (value <= threshold[node]) | (np.isnan(value) & missing_left[node])
            node = node + 1 if goes_left else right[node]
        leaves[row] = node


def node_sums(
    right: np.ndarray,
    leaves: np.ndarray,
    amounts: np.ndarray,
    columns: np.ndarray | None = None,
    n_columns: int = 1,
) -> np.ndarray:
    """The (nodes, columns) sums of `amounts` over the rows that pass through each node."""
    cells = leaves if columns is None else leaves * n_columns + columns
    sums = np.zeros((len(right), n_columns))
    _sum_upwards(read_only(right), read_only(cells), read_only(amounts), sums.reshape(-1), sums)
    return sums


@kernel
def _sum_upwards(
    right: np.ndarray, cells: np.ndarray, amounts: np.ndarray, flat: np.ndarray, sums: np.ndarray
) -> None:
    for row in range(len(cells)):
        flat[np.uint64(cells[row])] += amounts[row]
    for node in range(len(right) - 1, -1, -1):
        for column in range(sums.shape[1] if right[node] != LEAF else 0):
            sums[node, column] = sums[node + 1, column] + sums[right[node], column]


def parents(tree: Tree) -> np.ndarray:
    """The parent of each node, and -1 for the root."""
    found, inner = np.full(tree.node_count, -1), np.flatnonzero(tree.children_left != LEAF)
    found[tree.children_left[inner]] = found[tree.children_right[inner]] = inner
    return found


def depths(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    found, level = np.zeros(len(left), np.int64), np.zeros(1, np.int64)
    while len(inner := level[left[level] != LEAF]):
        level = np.concatenate([left[inner], right[inner]])
        found[level] = found[inner[0]] + 1
    return found


def feature_shares(tree: Tree, nodes: np.ndarray, n_features: int) -> tuple[np.ndarray, ...]:
    """(position in `nodes`, feature, share): an oblique cut's features share it equally."""
    feature = tree.feature[nodes]
    plain, oblique = np.flatnonzero(feature < n_features), np.flatnonzero(feature >= n_features)
    terms = tree.directions[feature[oblique] - n_features]
    cut, term = np.nonzero(terms["coefficient"])
    positions = np.append(plain, oblique[cut])
    features = np.append(feature[plain], terms["feature"][cut, term])
    return positions, features, 1 / np.bincount(positions, minlength=1)[positions]
