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
from wgdro_plugin.groups._by_group import FEWEST_ROWS, counted_groups, is_present
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._report import ROWS_TO_CHECK, estimate_figures
from wgdro_plugin.pickles import Pickled
from wgdro_plugin.reports import _display
from wgdro_plugin.reports._baseline import AVERAGE, differences
from wgdro_plugin.reports._grouping import Grouping
from wgdro_plugin.reports._intervals import Figure, worst_interval
from wgdro_plugin.reports._measures import Measures, Outputs, as_one_group, group_figure
from wgdro_plugin.reports._sampling import Design
from wgdro_plugin.reports._tally import Outcomes, Tally
from wgdro_plugin.reports._words import NO_ATTRIBUTE

FORMAT = 1
_ONLY_CHOSEN = (
    "the only labels are answers, whose rows were chosen for being hard and so do not stand for "
    "their groups. Let the groups of all rows be estimated: keep the feature columns, and leave "
    "out --test_groups given (in Python, pass X)"
)
_Interval = tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GroupReport(Pickled):
    """A model's figures by group. All intervals are at 95%, and `print` gives the text.

    For a numeric target a group is an attribute value, and `error` (root mean squared) takes the
    place of `accuracy` in every name. report.json has the same keys, with `noise` for `estimate`.

    Attributes
    ----------
    by_group
        A frame, by names such as "outcome=0, site=s3": `rows`, `accuracy`, `accuracy_low`,
        `accuracy_high` and `too_small`; and the same as labelled, such as `rows_as_labeled` and
        `accuracy_as_labeled_low`. Rows whose only label is an answer that was chosen for being
        hard are in no figure as labelled, unless every row has a label.
    by_attribute
        The same by attribute value, with `recall`, `false_positive_rate`, `precision` and `auc`,
        which for more than two classes are means over the classes. Two classes also have
        `selection_rate`, the share predicted positive, and `impact_ratio`, that over the highest
        one. With probabilities, `calibration` is their mean minus the true rate, for the positive
        class or else for each row's likeliest.
    worst_group, worst_group_accuracy, worst_group_accuracy_as_labeled
        Among groups of 5 rows or more, unless a class has none. Model selection, summary.json and
        sweeps follow the same rule.
    worst_group_interval
        Of the worst figure, whichever group has it. It allows for the worst of several being
        chance.
    worst_including_small
        The worst figure over all groups.
    average_accuracy, average_interval
        Over all rows.
    equalized_odds_gap, equalized_odds_gap_interval, equalized_odds_gap_as_labeled
        The widest difference in any class's recall between two attribute values, each with 5 rows
        of that class.
    against_baseline, against_baseline_as_labeled
        A frame of the model's figure minus the baseline's: `difference`, `low` and `high`, for each
        group, "worst group" and "average". Each model is scored on its own worst group.
    basis
        What the true groups' figures rest on: "given", "checked", "denoised" or "unknown". With
        "unknown" they are the best estimate, and their intervals are NaN.
    estimate
        The `GroupEstimate`, or None where the labels are taken as true.
    rows, checked_rows, subjects
        Their numbers.
    attribute, baseline, positive_class
        Their names.
    note
        What else a reader should know.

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
    average_interval: _Interval | None = None  # of the accuracy or error
    equalized_odds_gap: float | None = None
    equalized_odds_gap_interval: _Interval | None = None
    equalized_odds_gap_as_labeled: float | None = None
    positive_class: Any = None
    worst_group_error: float | None = None
    worst_group_error_as_labeled: float | None = None
    average_error: float | None = None
    estimate: GroupEstimate | None = None  # None where the labels are taken as they are
    note: str = ""
    basis: str = "given"  # of the true groups: "given", "checked", "denoised" or "unknown"
    checked_rows: int = 0
    subjects: int | None = None
    attribute: str = ""  # its name
    baseline: str | None = None  # its name
    against_baseline: pd.DataFrame | None = None
    against_baseline_as_labeled: pd.DataFrame | None = None
    _design: dict[str, np.ndarray] | None = None

    def rows_to_check(self, n: int = ROWS_TO_CHECK, random_state: int | None = 0) -> np.ndarray:
        """Positions of the `n` rows whose true values would narrow the intervals most.

        Pass their values as `checked` to `group_report`, with the same predictions and labels.
        They are drawn with unequal chances, so give them to a model's `fit` as `known`.
        """
        if self._design is None:
            raise InputError(
                "rows are checked for one attribute at a time. Make a new report on one"
            )
        return Design(**self._design).draw(n, np.random.default_rng(random_state))

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON values. A figure that is unknown is None."""
        names = (f.name for f in fields(self) if f.name not in ("estimate", "_design"))
        content = {name: getattr(self, name) for name in names}
        for name, table in content.items():
            if isinstance(table, pd.DataFrame):
                content[name] = table.reset_index().to_dict("records")
        for name in ("by_group", "by_attribute"):  # the file is known by how it starts
            content[name] = content.pop(name)
        content["noise"] = self.estimate and estimate_figures(self.estimate)
        plain = json.loads(json.dumps(content, default=str), parse_constant=lambda nan: None)
        return {"format": FORMAT, **plain}

    def to_html(self, path: str | Path | None = None, title: str = "Group report") -> str:
        """A page with a plot, which needs no other file. It is also written to any `path`."""
        page = _display.page(self.to_dict(), title)
        if path is not None:
            write_text(path, page)
        return page

    def __repr__(self) -> str:
        return _display.text(self.to_dict())


def report_on(
    grouping: Grouping, outputs: Outputs, classes: Sequence[Any], values: Sequence[Any]
) -> GroupReport:
    """`classes` and `values` name the codes."""
    observed, tally, basis = grouping.scored.observed, grouping.tally, grouping.basis
    if not tally.counts.any():
        raise InputError(
            _ONLY_CHOSEN
            if observed.labeled.any()
            else "no row has an attribute label. Label some of them"
        )
    found = labeled = Measures.of(observed, outputs, tally)
    if basis != "given":
        labeled = Measures.of(observed, outputs, grouping.as_labeled)
    if basis == "unknown":
        found = found.without_intervals()
    space, target = observed.space, observed.space.target
    words = [", ".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in values]
    names = space.names([str(label) for label in classes], words)
    counted, counted_as_labeled = (_counted(observed, t) for t in (tally, grouping.as_labeled))
    worst = _worst(found.groups, counted, observed)
    as_labeled = labeled.groups.value[_worst(labeled.groups, counted_as_labeled, observed)]
    present = found.groups.value[is_present(found.groups.rows)]
    figures: dict[str, Any] = {
        f"worst_group_{target.figure}": float(found.groups.value[worst]),
        f"worst_group_{target.figure}_as_labeled": (
            float(as_labeled) if counted_as_labeled.any() else None
        ),
        f"average_{target.figure}": float(
            target.shown(target.scores(outputs.predictions, observed.targets).mean())
        ),
    }
    if found.recalls is not None and labeled.recalls is not None:
        gap, as_given = (_gap(m, len(classes)) for m in (found.recalls, labeled.recalls))
        figures["equalized_odds_gap"], figures["equalized_odds_gap_interval"] = gap
        figures["equalized_odds_gap_as_labeled"] = as_given[0]
        figures["positive_class"] = classes[outputs.positive] if len(classes) == 2 else None
    if outputs.baseline is not None:
        figures["baseline"] = outputs.baseline_name
        figures |= _against(grouping, outputs.baseline, counted, counted_as_labeled, names)
    whole, one_group = as_one_group(observed, tally)
    average = group_figure(whole, outputs.predictions, one_group).bounds()
    masks = {"": counted, "_as_labeled": counted_as_labeled}
    groups = ({target.figure: each.groups} for each in (found, labeled))
    by_value: dict[str, Any] = {
        view: mask.reshape(-1, len(words) or 1).any(0) for view, mask in masks.items()
    }
    return GroupReport(
        by_group=_table(pd.Index(names, name="group"), [*groups], masks),
        by_attribute=_table(
            pd.Index(words or [NO_ATTRIBUTE], name="attribute"),
            [found.by_value, labeled.by_value],
            by_value,
        ),
        rows=len(observed),
        worst_group=names[worst],
        worst_group_interval=worst_interval(found.groups, counted, lowest=not space.regression),
        worst_including_small=float(present.max() if space.regression else present.min()),
        average_interval=(float(average[0][0]), float(average[1][0])),
        estimate=grouping.estimate,
        note=grouping.note,
        basis=basis,
        checked_rows=grouping.n_checked,
        subjects=None if observed.subjects is None else len(np.unique(observed.subjects)),
        attribute=", ".join(space.column_names[1:]) if words else "",
        _design=None if space.crossing else vars(Design.of(grouping.scored, tally.posterior)),
        **figures,
    )


def _against(
    grouping: Grouping,
    baseline: np.ndarray,
    counted: np.ndarray,
    counted_as_labeled: np.ndarray,
    names: list[str],
) -> dict[str, pd.DataFrame | None]:
    observed, predictions = grouping.scored.observed, grouping.scored.predictions
    tally = grouping.beside(Outcomes.of(observed, baseline))
    counted = counted & (tally.counts.reshape(-1, len(counted)).sum(0) > 1e-6)
    found = labeled = differences(observed, predictions, baseline, tally, counted, names)
    if grouping.basis != "given" and counted_as_labeled.any():
        labeled = differences(
            observed, predictions, baseline, grouping.as_labeled, counted_as_labeled, names
        )
    if grouping.basis == "unknown":
        found.loc[found.index != AVERAGE, ["low", "high"]] = np.nan
    as_labeled = labeled if counted_as_labeled.any() else None
    return {"against_baseline": found, "against_baseline_as_labeled": as_labeled}


def _table(
    index: pd.Index, views: list[dict[str, Figure]], counted: dict[str, np.ndarray]
) -> pd.DataFrame:
    """`counted` has a mask for each view, by the suffix of its columns."""
    columns = {}
    for suffix, measures in zip(counted, views, strict=True):
        columns[f"rows{suffix}"] = next(iter(measures.values())).rows
        for name, figure in measures.items():
            columns[name + suffix] = figure.value
            columns[f"{name}{suffix}_low"], columns[f"{name}{suffix}_high"] = figure.bounds()
    table = pd.DataFrame(columns | {f"too_small{s}": ~mask for s, mask in counted.items()}, index)
    return table[is_present(table["rows"]) | (table["rows_as_labeled"] > 0)]


def _counted(observed: Observed, tally: Tally) -> np.ndarray:
    space = observed.space
    return counted_groups(space.spread(observed.y, tally.posterior), observed.y, space.target)


def _worst(groups: Figure, counted: np.ndarray, observed: Observed) -> int:
    losses = groups.value * (1 if observed.space.regression else -1)
    return int(np.where(counted, losses, -np.inf).argmax())


def _gap(recalls: Figure, n_classes: int) -> tuple[float | None, _Interval | None]:
    """The widest difference between attribute values in a class's recall, and its interval."""
    arrays = recalls.rows, recalls.value, *recalls.bounds()
    rows, value, low, high = (array.reshape(n_classes, -1) for array in arrays)
    counted = rows >= FEWEST_ROWS
    if not (counted.sum(1) > 1).any():
        return None, None

    def widest(tops: np.ndarray, bottoms: np.ndarray) -> float:
        gaps = np.where(counted, tops, -np.inf).max(1) - np.where(counted, bottoms, np.inf).min(1)
        return float(np.maximum(gaps[counted.sum(1) > 1].max(), 0))

    return widest(value, value), (widest(low, high), widest(high, low))
