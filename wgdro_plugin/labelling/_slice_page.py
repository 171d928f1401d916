"""The page that shows each slice beside the rest of its class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin.backbones._inputs import Images, Texts
from wgdro_plugin.data._dataset import Dataset
from wgdro_plugin.data.loaders._columns import Columns
from wgdro_plugin.data.loaders._row_checks import RowChecks
from wgdro_plugin.discovery._slice_rules import Rule
from wgdro_plugin.discovery._slices import Failures, Finding, Slice
from wgdro_plugin.labelling._row_views import RowViews

_N_CARDS, _IMAGE_SIDE = 6, 224
_N_COLUMNS, _MOST_COMPARED = 6, 2000  # columns shown; rows of each side that rank them


def figures(found: Slice) -> dict[str, str]:
    """By their headings."""
    low, high = found.interval
    if found.label is None:
        return {
            "rows": f"{len(found.rows):,}",
            "mean absolute error": f"{found.error:.3g}",
            "95% interval": f"{low:.3g} to {high:.3g}",
            "other rows": f"{found.rest_error:.3g}",
        }
    return {
        "rows": f"{len(found.rows):,}",
        "accuracy": f"{found.accuracy:.1%}",
        "95% interval": f"{low:.1%} to {high:.1%}",
        "rest of class": f"{1 - found.rest_error:.1%}",
    }


def slice_page(
    columns: Columns,
    dataset: Dataset,
    inputs: pd.DataFrame | Images | Texts,
    failures: Failures,
    findings: Sequence[Finding],
    commands: Sequence[str],
    method: str,
) -> str:
    roles, checks = columns.roles, RowChecks(len(dataset.y), columns.table)
    items = None if isinstance(inputs, pd.DataFrame) else inputs
    slices = []
    for finding, command in zip(findings, commands, strict=True):
        summary = _summary(inputs, finding) if isinstance(inputs, pd.DataFrame) else []
        shown = roles["text"] or [name for name, *_ in summary]
        views = RowViews(
            dataset, checks, items, [*shown, *roles["target"], *roles["prediction"]], 0, ""
        )
        sides = [_cards(views, rows, failures) for rows in (finding.typical, finding.rest)]
        about = {"description": finding.slice.description, "figures": figures(finding.slice)}
        slices.append(about | {"summary": summary, "sides": sides, "command": command})
    return RowViews(dataset, checks, items, [], 0, "").render(
        "slices.html.j2", slices=slices, method=method, is_numeric=failures.classes is None
    )


def _cards(views: RowViews, rows: np.ndarray, failures: Failures) -> list[dict[str, Any]]:
    """Rows from all through `rows`: the most typical alone would make a slice look too clear."""
    rows = rows[np.unique(np.arange(_N_CARDS) * len(rows) // _N_CARDS)]
    losses = failures.loss[np.searchsorted(failures.rows, rows)]
    cards = views.cards(rows, _IMAGE_SIDE)
    return [card | {"loss": loss} for card, loss in zip(cards, losses, strict=True)]


def _summary(frame: pd.DataFrame, finding: Finding) -> list[tuple[str, str, str]]:
    """The rule's columns and those that differ most, with what is usual on each side."""
    inside, rest = frame.iloc[finding.slice.rows], frame.iloc[finding.rest]
    distances = {
        name: _distance(inside[name].head(_MOST_COMPARED), rest[name].head(_MOST_COMPARED))
        for name in frame
    }
    first = finding.definition.names if isinstance(finding.definition, Rule) else []
    names = dict.fromkeys([*first, *sorted(distances, key=distances.__getitem__, reverse=True)])
    return [(name, _usual(inside[name]), _usual(rest[name])) for name in [*names][:_N_COLUMNS]]


def _distance(inside: pd.Series, rest: pd.Series) -> float:
    """The largest difference in the share of a category, or of the numbers up to some value."""
    if inside.dtype.kind not in "iuf":
        shares = (side.value_counts(normalize=True, dropna=False) for side in (inside, rest))
        return float(next(shares).sub(next(shares), fill_value=0).abs().max())
    sides = [np.sort(side.to_numpy(float, na_value=np.inf)) for side in (inside, rest)]
    first, second = (
        np.searchsorted(side, np.concatenate(sides), "right") / len(side) for side in sides
    )
    return float(np.abs(first - second).max())


def _usual(cells: pd.Series) -> str:
    if cells.isna().mean() > 0.5:
        return f"missing ({cells.isna().mean():.0%})"
    if cells.dtype.kind in "iuf":
        low, middle, high = cells.quantile([0.25, 0.5, 0.75])
        return f"{middle:.4g} ({low:.4g} to {high:.4g})"
    shares = cells.value_counts() / len(cells)
    return ", ".join(f"{value} ({share:.0%})" for value, share in shares.head(2).items())
