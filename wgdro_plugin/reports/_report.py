"""How a model treats each group. `group_report`, `wgdro evaluate` and `wgdro train` share it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_text
from wgdro_plugin.data._observed import Observed
from wgdro_plugin.groups._by_group import (
    FEWEST_ROWS,
    chosen_rows,
    counted_groups,
    is_present,
    without_chosen_labels,
)
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._report import estimate_figures, noise_remark, rate_is_unknown
from wgdro_plugin.pickles import Pickled
from wgdro_plugin.reports import _display
from wgdro_plugin.reports._conditioning import Belief
from wgdro_plugin.reports._intervals import Errors, Shares, worst_interval
from wgdro_plugin.reports._measures import Measures, Outputs

FORMAT = 1
_UNCHECKED = "Where the noise is unknown, figures and intervals take the labels as right."
_ONLY_CHOSEN = (
    "the only labels are answers, whose rows were chosen for being hard and so do not stand for "
    "their groups. Let the groups of all rows be estimated: keep the feature columns, and leave "
    "out --test_groups given"
)
_Interval = tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupReport(Pickled):
    """A model's figures by group; docs/reports.md describes each. All intervals are at 95%.

    Classification fills the fields on accuracy and odds, and regression those on the error.

    Examples
    --------
    >>> from wgdro_plugin import group_report
    >>> y, site = [0, 1] * 100, ["north"] * 100 + ["south"] * 100
    >>> report = group_report(y, y[:150] + [0] * 50, attributes=site)
    >>> report.worst_group_accuracy, report.average_accuracy
    (0.5, 0.875)
    >>> page = report.to_html("report.html")
    """

    by_group: pd.DataFrame
    by_attribute: pd.DataFrame
    rows: int
    worst_group: str
    worst_group_interval: _Interval
    worst_including_small: float  # the accuracy or error, if small groups count too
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

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. A figure that is unknown is None."""
        content = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "estimate"}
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
    labeled = found = Measures.of(
        observed, outputs, Belief.as_labeled(without_chosen_labels(observed))
    )
    estimate, belief = denoised or (None, None)
    if belief is not None:
        found = Measures.of(observed, outputs, belief).with_rate_error(belief.rate_error, labeled)
    if not found.groups.rows.any():
        raise InputError(
            _ONLY_CHOSEN
            if observed.labeled.any()
            else "no row has an attribute label. Label some of them"
        )
    target, is_lowest = observed.space.target, not observed.space.regression
    words = [", ".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in values]
    names = observed.space.names([str(label) for label in classes], words)
    worst, counted = _worst(found, observed)
    present = found.groups.value[is_present(found.groups.rows)]
    as_labeled = _worst(labeled, observed)[0] if labeled.groups.rows.any() else None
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
    by_group = _table(
        names, "group", {target.figure: found.groups}, {target.figure: labeled.groups}, counted
    )
    values_named = words or ["all rows"]
    has_counted = counted.reshape(-1, len(values_named)).sum(0) > 0
    return GroupReport(
        by_group=by_group,
        by_attribute=_table(
            values_named, "attribute", found.by_value, labeled.by_value, has_counted
        ),
        rows=len(observed),
        worst_group=names[worst],
        worst_group_interval=worst_interval(found.groups, counted, lowest=is_lowest),
        worst_including_small=float(present.min() if is_lowest else present.max()),
        estimate=estimate,
        note=_note(observed, estimate),
        **figures,
    )


def _table(
    names: list[str],
    kind: str,
    found: dict[str, Shares | Errors],
    labeled: dict[str, Any],
    counted: np.ndarray,
) -> pd.DataFrame:
    columns = {}
    for suffix, measures in (("", found), ("_as_labeled", labeled)):
        columns[f"rows{suffix}"] = next(iter(measures.values())).rows
        for name, figures in measures.items():
            columns[name + suffix] = figures.value
            columns[f"{name}{suffix}_low"], columns[f"{name}{suffix}_high"] = figures.bounds()
    table = pd.DataFrame(columns, index=pd.Index(names, name=kind))
    table["too_small"] = ~counted
    return table[is_present(table["rows"]) | (table["rows_as_labeled"] > 0)]


def _worst(measures: Measures, observed: Observed) -> tuple[int, np.ndarray]:
    """The worst group's position, and the groups that it is the worst of."""
    space = observed.space
    counted = counted_groups(space.spread(observed.y, measures.posterior), observed.y, space.target)
    losses = measures.groups.value * (1 if space.regression else -1)
    return int(np.where(counted, losses, -np.inf).argmax()), counted


def _gap(recalls: Shares) -> tuple[float | None, _Interval | None]:
    """The widest difference between attribute values in a class's recall, and its interval."""
    counted = recalls.rows >= FEWEST_ROWS
    if not (counted.sum(1) > 1).any():
        return None, None

    def widest(tops: np.ndarray, bottoms: np.ndarray) -> float:
        gaps = np.where(counted, tops, -np.inf).max(1) - np.where(counted, bottoms, np.inf).min(1)
        return float(max(gaps[counted.sum(1) > 1].max(), 0))

    low, high = recalls.bounds()
    return widest(recalls.value, recalls.value), (widest(low, high), widest(high, low))


def _note(observed: Observed, estimate: GroupEstimate | None) -> str:
    if estimate is not None:
        figures = estimate_figures(estimate)
        return f"{noise_remark(figures)} {_UNCHECKED * rate_is_unknown(figures)}".strip()
    note = "The attribute labels are taken as true."
    if n_unlabeled := (~observed.labeled).sum():
        note += f" {n_unlabeled:,} rows without one are in no group."
    if n_chosen := chosen_rows(observed).sum():
        note += f" Nor are the {n_chosen:,} that were chosen for labelling: they are no sample."
    return note
