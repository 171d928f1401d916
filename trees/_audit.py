"""How invariant a fitted model's cuts are (thesis 4.5)."""

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trees._display import Labels, as_plot, as_text, labels_for
from trees._engine.tree import Tree, feature_shares
from trees._fitted import node_numbers, sample_for, trees_of
from trees._regrets import KINDS, measure
from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._render import frame_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def audit(
    model: Any,
    X: Any,
    y: Any,
    environments: Any,
    *,
    sample_weight: Any = None,
    max_depth: int | None = None,
    min_samples_environment: int = 1,
) -> "Audit":
    """Measure the regret of each cut of a regret model, or of a scikit-learn tree or forest.

    The rows may be those of training, or others. `max_depth` leaves deeper cuts out, and an
    environment counts in a node if it has `min_samples_environment` rows there. Use them against
    small nodes, where some cut fits each environment by chance and inflates `regret` and
    `threshold_regret`. Boosted trees are measured on their residuals.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from trees import audit
    >>> X, site = [[0], [1]] * 100, ["a"] * 160 + ["b"] * 40
    >>> y = [0, 1] * 80 + [1, 0] * 20  # the feature's effect is reversed at site b
    >>> tree = DecisionTreeClassifier().fit(X, y)
    >>> (audit(tree, X, y, site).by_feature()["contrast_regret"] > 0).tolist()
    [True]
    """
    _check_count("max_depth", 1 if max_depth is None else max_depth)
    _check_count("min_samples_environment", min_samples_environment)
    trees = trees_of(model)
    sample, names = sample_for(model, X, y, environments, sample_weight)
    table = measure(model, trees, sample, max_depth, min_samples_environment)
    table["environment"] = names[table["environment"].to_numpy()]
    total_weight = sample.weights.sum() * len(trees)
    return Audit(table, trees, node_numbers(model), labels_for(model, sample.X), total_weight)


def _check_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} is {value!r}. Give a whole number, 1 or more")


class Audit:
    """What `audit` found. All figures are in units of Gini impurity, or of variance.

    - ``gain``: the impurity that the cut removes.
    - ``regret``: an environment's best gain on any feature, less its gain from the cut made.
    - ``threshold_regret``: the same, with the best gain on the cut's own feature.
    - ``contrast_regret``: how far the cut's effect differs between environments, beyond sampling.

    Examples
    --------
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> from trees import audit
    >>> X, site = [[0], [1]] * 100, ["a"] * 160 + ["b"] * 40
    >>> y = [0, 1] * 80 + [1, 0] * 20  # the feature's effect is reversed at site b
    >>> tree = DecisionTreeClassifier().fit(X, y)
    >>> audit(tree, X, y, site).by_node()[["threshold", "rows"]].to_dict("records")
    [{'threshold': 0.5, 'rows': 200}]
    """

    def __init__(
        self,
        table: pd.DataFrame,
        trees: list[Tree],
        numbers: list[np.ndarray],
        labels: Labels,
        total_weight: float,
    ) -> None:
        self._table, self._trees, self._numbers = table, trees, numbers
        self._labels, self._total_weight = labels, total_weight
        averaged = ["gain", "regret", "threshold_regret"]
        weighted = table.assign(**{name: table[name] * table["weight"] for name in averaged})
        cuts = weighted.groupby(["tree", "node", "depth"])[["rows", "weight", "gain", *KINDS]].sum()
        cuts[averaged] = cuts[averaged].div(cuts["weight"], axis=0)
        self._cuts = cuts.reset_index()

    def by_node(self, *, by_environment: bool = False) -> pd.DataFrame:
        """Each cut, averaged over its environments by their weight, or once for each of them."""
        table = _without_negative_contrast(self._table if by_environment else self._cuts)
        starts = np.cumsum([0, *(tree.node_count for tree in self._trees)])
        places = starts[table["tree"]] + table["node"].to_numpy()
        names = np.concatenate([self._labels.features_of(tree) for tree in self._trees])
        table = table.assign(
            node=np.concatenate(self._numbers)[places],
            feature=names[places],
            threshold=np.concatenate([tree.threshold for tree in self._trees])[places],
            rows=table["rows"].astype(int),
        )
        index = ["tree", "node", *["environment"] * by_environment]
        shown = ["depth", "feature", "threshold", "rows", "gain", *KINDS]
        return table.set_index(index)[shown].sort_index()

    def by_depth(self, kind: str = "regret") -> pd.DataFrame:
        """Table 4.1: for each environment, the mean over the cuts at each depth; the root is 1."""
        table = _without_negative_contrast(self._table)
        return table.pivot_table(check_kind(kind), "environment", "depth")

    def by_feature(self) -> pd.DataFrame:
        """Sums over each feature's cuts, weighted by their share of the rows, per tree.

        The largest contrast regret comes first. It is summed within each depth before negative
        sums become 0, so that the chance disagreements of many small nodes cancel.
        """
        names, figures, parts = self._labels.features, ["gain", *KINDS], []
        edges = self._cuts["tree"].searchsorted(range(len(self._trees) + 1))
        for number, tree in enumerate(self._trees):
            cuts = self._cuts.iloc[edges[number] : edges[number + 1]]
            places, features, shares = feature_shares(tree, cuts["node"].to_numpy(), len(names))
            cuts = cuts.iloc[places]
            part = cuts[figures].mul(shares * cuts["weight"] / self._total_weight, axis=0)
            parts.append(part.assign(cuts=1, feature=features, depth=cuts["depth"]))
        table = _without_negative_contrast(pd.concat(parts).groupby(["feature", "depth"]).sum())
        table = table.groupby("feature").sum().reindex(range(len(names)), fill_value=0)
        table = table.set_axis(pd.Index(names, name="feature"))[["cuts", *figures]]
        return table.sort_values(list(KINDS[::-1]), ascending=False)

    def to_text(self, tree: int = 0, *, max_depth: int | None = None) -> str:
        """One of the model's trees, with each cut's regret."""
        return as_text(*self._one_tree(tree), max_depth)

    def plot(self, tree: int = 0, *, max_depth: int = 3, kind: str = "contrast_regret") -> "Figure":
        """One tree as a matplotlib figure of up to 128 leaves, coloured by `kind`."""
        _check_count("max_depth", max_depth)
        return as_plot(*self._one_tree(tree), max_depth, check_kind(kind))

    def _one_tree(self, number: int) -> tuple[Tree, pd.DataFrame, Labels]:
        if number not in range(len(self._trees)):
            raise InputError(f"there is no tree {number}. Choose from 0 to {len(self._trees) - 1}")
        cuts = self._cuts[self._cuts["tree"] == number].set_index("node")
        return self._trees[number], _without_negative_contrast(cuts), self._labels

    def __repr__(self) -> str:
        top = frame_table(self.by_feature().head(10), ".4g")
        return f"Audit of {len(self._cuts):,} cuts. The least stable features:\n{top}"


def check_kind(kind: str) -> str:
    if kind not in KINDS:
        raise unknown_name("kind of regret", kind, KINDS)
    return kind


def _without_negative_contrast(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(contrast_regret=table["contrast_regret"].clip(lower=0))
