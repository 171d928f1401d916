"""A tree as text and as a plot."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from trees._boosting import RegretBoosting
from trees._engine.state import LEAF
from trees._engine.tree import Tree, parents
from trees._regrets import KINDS
from wgdro_plugin._errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PLOTTED_LEAVES = 128


@dataclass(frozen=True)
class Labels:
    features: list[str]
    with_missing: set[int]  # for other features, where NaN would go is not worth showing
    classes: list[str] | None  # None where a leaf holds one number

    def features_of(self, tree: Tree) -> np.ndarray:
        """What each node cuts on."""
        sums = [self._sum(direction) for direction in tree.directions]
        return np.array([*self.features, *sums, "", ""], object)[tree.feature]

    def _sum(self, direction: np.ndarray) -> str:
        terms = direction[direction["coefficient"] != 0]
        parts = [f"{t['coefficient']:+.3g}*{self.features[t['feature']]}" for t in terms]
        constant = -(terms["coefficient"] * terms["centre"]).sum()
        return " ".join([*parts, f"{constant:+.4g}"]).removeprefix("+")

    def prediction(self, value: np.ndarray) -> str:
        if self.classes is None:
            return f"{value[0]:.4g}"
        return f"{self.classes[value.argmax()]} ({value.max():.0%})"


def labels_for(model: Any, X: np.ndarray) -> Labels:
    numbered = (f"x{i}" for i in range(model.n_features_in_))
    has_shares = is_classifier(model) and not isinstance(model, RegretBoosting)
    classes = [str(label) for label in model.classes_] if has_shares else None
    with_missing = set(np.flatnonzero(np.isnan(X).any(axis=0)).tolist())
    return Labels(list(getattr(model, "feature_names_in_", numbered)), with_missing, classes)


def _described(
    tree: Tree, cuts: pd.DataFrame, labels: Labels, max_depth: int | None
) -> Iterator[tuple[int, int, str, list[str]]]:
    """Each shown node in preorder: its number, its depth, its test or prediction, and figures."""
    names, regrets = labels.features_of(tree), cuts[list(KINDS)].to_dict("index")
    for node, depth in enumerate(tree.depth):
        if max_depth is not None and depth > max_depth:
            continue
        figures = [f"{tree.n_node_samples[node]:,} rows"]
        if tree.children_left[node] == LEAF or depth == max_depth:
            more = "" if tree.children_left[node] == LEAF else " ..."
            yield node, depth, labels.prediction(tree.value[node]) + more, figures
            continue
        test = f"{names[node]} <= {tree.threshold[node]:.6g}"
        if np.isinf(tree.threshold[node]):
            test = f"{names[node]} is not missing"
        elif tree.missing_go_to_left[node] and tree.feature[node] in labels.with_missing:
            test += " or missing"
        figures += [
            f"{kind.replace('_', ' ')} {value:.3g}" for kind, value in regrets.get(node, {}).items()
        ]
        yield node, depth, test, figures


def as_text(tree: Tree, cuts: pd.DataFrame, labels: Labels, max_depth: int | None) -> str:
    lines, above = [], parents(tree)
    for node, depth, title, figures in _described(tree, cuts, labels, max_depth):
        answer = "" if node == 0 else "yes: " if above[node] == node - 1 else "no: "
        lines.append(f"{'|  ' * depth}{answer}{title}  [{', '.join(figures)}]")
    return "\n".join(lines)


def as_plot(tree: Tree, cuts: pd.DataFrame, labels: Labels, max_depth: int, kind: str) -> "Figure":
    from matplotlib import cm, colors, pyplot

    shown = list(_described(tree, cuts, labels, max_depth))
    places, above = _layout(tree, {node: depth for node, depth, *_ in shown}), parents(tree)
    width, height = (max(abs(p[axis]) for p in places.values()) + 1 for axis in (0, 1))
    regrets = cuts[kind].reindex([node for node, depth, *_ in shown if depth < max_depth]).dropna()
    worst = max(regrets, default=0) or 1
    scale = cm.ScalarMappable(colors.Normalize(0, worst), "Oranges")
    style: dict[str, Any] = {"ha": "center", "va": "center", "size": 8, "parse_math": False}
    size = (1.4 * width + 1.5, 1.4 * height + 0.3)
    figure, axes = pyplot.subplots(figsize=size, layout="constrained")
    for node, _, title, figures in shown:
        fill = scale.to_rgba(regrets[node]) if node in regrets else "0.93"
        ink = "white" if regrets.get(node, 0) > 0.65 * worst else "black"
        parts = title.replace(" <= ", "\n<= ").splitlines()
        text = "\n".join([*(textwrap.fill(part, 20, max_lines=3) for part in parts), *figures])
        box = {"boxstyle": "round", "facecolor": fill, "edgecolor": "0.5"}
        axes.text(*places[node], text, color=ink, bbox=box, **style)
        if node > 0:
            edge = np.array([places[above[node]], places[node]])
            axes.plot(*edge.T, color="0.6", linewidth=1)
            plate = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            answer = "yes" if above[node] == node - 1 else "no"
            middle = edge.mean(axis=0)
            axes.text(middle[0], middle[1], answer, color="0.3", bbox=plate, **style)
    axes.set(xlim=(-0.7, width - 0.3), ylim=(0.6 - height, 0.5))
    axes.set_axis_off()
    figure.colorbar(scale, ax=axes, label=kind.replace("_", " "), shrink=0.6, pad=0.01)
    return figure


def _layout(tree: Tree, shown: dict[int, int]) -> dict[int, tuple[float, float]]:
    """Ends side by side, and each cut midway above its children."""
    ends = [node for node in shown if tree.children_left[node] not in shown]
    if len(ends) > MAX_PLOTTED_LEAVES:
        raise InputError(
            f"the plot would have {len(ends):,} leaves, and the limit is {MAX_PLOTTED_LEAVES}. "
            "Lower max_depth, or use to_text"
        )
    across = {node: float(position) for position, node in enumerate(ends)}
    for node in reversed(shown):
        if node not in across:
            across[node] = (across[node + 1] + across[tree.children_right[node]]) / 2
    return {node: (across[node], -depth) for node, depth in shown.items()}
