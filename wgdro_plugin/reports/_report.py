"""How a model treats each group. `group_report`, `wgdro evaluate` and `wgdro train` share it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_text
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._by_group import FEWEST_JUDGED, LEAST_COUNT
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._report import estimate_figures, noise_remark, rate_is_unknown
from wgdro_plugin.reports import _display
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._intervals import Errors, Shares, worst_interval
from wgdro_plugin.reports._measures import Measures, Outputs

FORMAT = 1
_UNCHECKED = "Where the noise is unknown, figures and intervals take the labels as right."
_Interval = tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupReport:
    """A model's figures by group; docs/reports.md describes each. All intervals are at 95%.

    Classification fills the fields on accuracy and odds, and regression those on the error.
    """

    by_group: pd.DataFrame
    by_attribute: pd.DataFrame
    rows: int
    worst_group: str
    worst_group_interval: _Interval
    worst_including_small: float  # the accuracy or error, if groups too small to judge count too
    worst_group_accuracy: float | None = None
    worst_group_accuracy_as_labeled: float | None = None
    average_accuracy: float | None = None
    equalized_odds_gap: float | None = None
    equalized_odds_gap_interval: _Interval | None = None
    equalized_odds_gap_as_labeled: float | None = None
    positive_class: Any = None
    worst_group_error: float | None = None
    worst_group_error_as_labeled: float | None = None
    average_error: float | None = None
    estimate: GroupEstimate | None = None  # None where the labels are taken as they are
    note: str = ""
    _posterior: np.ndarray = field(default_factory=lambda: np.empty(0))

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. A figure that is unknown is None."""
        content = {k: v for k, v in vars(self).items() if k not in ("estimate", "_posterior")}
        for name in ("by_group", "by_attribute"):
            table = content.pop(name).reset_index().astype(object)
            content[name] = table.where(table.notna(), None).to_dict("records")
        content["noise"] = self.estimate and estimate_figures(self.estimate)
        return {"format": FORMAT, **json.loads(json.dumps(content, default=str))}

    def to_html(self, path: str | Path | None = None, title: str = "Group report") -> str:
        """A page with a plot, which needs no other file. It is also written to any `path`."""
        page = _display.page(self.to_dict(), title)
        if path is not None:
            write_text(path, page)
        return page

    def __repr__(self) -> str:
        return _display.text(self.to_dict())


def report_on(
    observed: Observed,
    outputs: Outputs,
    classes: Sequence[Any],
    values: Sequence[Any],
    denoised: tuple[GroupEstimate, Belief] | None = None,
) -> GroupReport:
    """`classes` and `values` name the codes. Without `denoised` the labels count as true."""
    labeled = found = Measures.of(observed, outputs, Belief.as_labeled(observed))
    estimate, belief = denoised or (None, None)
    if belief is not None:
        found = Measures.of(observed, outputs, belief).with_doubt(belief.rate_doubt, labeled)
    if not (found.groups.rows >= LEAST_COUNT).any():
        raise InputError("no row has an attribute label. Label some of them")
    target, is_lowest = observed.space.target, not observed.space.regression
    words = [", ".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in values]
    names = observed.space.names([str(label) for label in classes], words)
    by_group = _table(
        names, "group", {target.figure: found.groups}, {target.figure: labeled.groups}
    )
    worst, judged = _worst(found.groups, is_lowest)
    present = found.groups.value[found.groups.rows >= LEAST_COUNT]
    as_labeled = _worst(labeled.groups, is_lowest)[0] if labeled.groups.rows.any() else None
    figures: dict[str, Any] = {
        f"worst_group_{target.figure}": float(found.groups.value[worst]),
        f"worst_group_{target.figure}_as_labeled": (
            None if as_labeled is None else float(labeled.groups.value[as_labeled])
        ),
        f"average_{target.figure}": float(
            target.shown(target.scores(outputs.predictions, observed.targets).mean())
        ),
    }
    if found.recalls is not None and labeled.recalls is not None:
        figures["equalized_odds_gap"], figures["equalized_odds_gap_interval"] = _gap(found.recalls)
        figures["equalized_odds_gap_as_labeled"] = _gap(labeled.recalls)[0]
        figures["positive_class"] = classes[outputs.positive] if len(classes) == 2 else None
    return GroupReport(
        by_group=by_group,
        by_attribute=_table(words or ["all rows"], "attribute", found.by_value, labeled.by_value),
        rows=len(observed),
        worst_group=names[worst],
        worst_group_interval=worst_interval(found.groups, judged, lowest=is_lowest),
        worst_including_small=float(present.min() if is_lowest else present.max()),
        estimate=estimate,
        note=_note(observed, estimate),
        _posterior=found.posterior,
        **figures,
    )


def _table(
    names: list[str], kind: str, found: dict[str, Shares | Errors], labeled: dict[str, Any]
) -> pd.DataFrame:
    columns = {}
    for suffix, measures in (("", found), ("_as_labeled", labeled)):
        columns[f"rows{suffix}"] = next(iter(measures.values())).rows
        for name, figures in measures.items():
            columns[name + suffix] = figures.value
            columns[f"{name}{suffix}_low"], columns[f"{name}{suffix}_high"] = figures.bounds()
    table = pd.DataFrame(columns, index=pd.Index(names, name=kind))
    table["too_small"] = table["rows"] < FEWEST_JUDGED
    return table[(table["rows"] >= LEAST_COUNT) | (table["rows_as_labeled"] > 0)]


def _worst(groups: Shares | Errors, is_lowest: bool) -> tuple[int, np.ndarray]:
    """Its position, and the groups that it is the worst of: the large ones, if there are any."""
    judged = groups.rows >= FEWEST_JUDGED
    judged = judged if judged.any() else groups.rows >= LEAST_COUNT
    return int(np.where(judged, groups.value * (1 if is_lowest else -1), np.inf).argmin()), judged


def _gap(recalls: Shares) -> tuple[float | None, _Interval | None]:
    """The widest difference between attribute values in a class's recall, and its interval."""
    judged = recalls.rows >= FEWEST_JUDGED
    if not (judged.sum(1) > 1).any():
        return None, None

    def widest(tops: np.ndarray, bottoms: np.ndarray) -> float:
        gaps = np.where(judged, tops, -np.inf).max(1) - np.where(judged, bottoms, np.inf).min(1)
        return float(max(gaps[judged.sum(1) > 1].max(), 0))

    low, high = recalls.bounds()
    return widest(recalls.value, recalls.value), (widest(low, high), widest(high, low))


def _note(observed: Observed, estimate: GroupEstimate | None) -> str:
    if estimate is not None:
        figures = estimate_figures(estimate)
        return f"{noise_remark(figures)} {_UNCHECKED * rate_is_unknown(figures)}".strip()
    n_unlabeled = int((~observed.labeled).sum())
    left_out = f" {n_unlabeled:,} rows without one are in no group." if n_unlabeled else ""
    return f"The attribute labels are taken as true.{left_out}"
