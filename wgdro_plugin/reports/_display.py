"""A group report, as `to_dict` gives it, in words, as tables and as a page."""

import math
from typing import Any

from wgdro_plugin._render import render_page, text_table
from wgdro_plugin.groups._by_group import worse_small_groups

_Report = dict[str, Any]
_HEADINGS = {
    "accuracy": "accuracy",
    "recall": "recall",
    "false_positive_rate": "false-positive rate",
    "auc": "AUC",
    "error": "error (RMSE)",
}
SMALL_GROUPS = "* too few rows to count as the worst group"


def number(value: float | None, figure: str) -> str:
    if value is None:
        return "-"
    return format(value, {"error": ".4g", "auc": ".3f"}.get(figure, ".1%"))


def between(low: float | None, high: float | None, figure: str) -> str:
    return "-" if low is None else f"{number(low, figure)} to {number(high, figure)}"


def headlines(report: _Report, opening: str = "Worst group") -> list[str]:
    figure, groups = _figure(report), report["by_group"]
    worst = report[f"worst_group_{figure}"]
    lines = [
        f"{opening}: {report['worst_group']}, {_HEADINGS[figure]} "
        f"{_with_interval(report, f'worst_group_{figure}', 'worst_group_interval', figure)}. "
        f"Average over {report['rows']:,} rows: {number(report[f'average_{figure}'], figure)}."
    ]
    if worse := worse_small_groups(groups, figure, worst):
        g = worse[0]
        lines.append(
            f"{len(worse)} group(s) too small to count did worse, most of all {g['group']}: "
            f"{number(g[figure], figure)} of {g['rows']:.0f} rows "
            f"({between(g[f'{figure}_low'], g[f'{figure}_high'], figure)})."
        )
    if report["equalized_odds_gap"] is not None:
        gap = _with_interval(report, "equalized_odds_gap", "equalized_odds_gap_interval", figure)
        lines.append(f"Equalised-odds gap: {gap}.")
    return lines


def text(report: _Report) -> str:
    tables = [text_table(rows) for rows in _tables(report).values()]
    return "\n\n".join(["\n".join(headlines(report)), *tables, "\n".join(_footnotes(report))])


def page(report: _Report, title: str) -> str:
    figure, groups = _figure(report), report["by_group"]
    ends = [f"{figure}{view}_{end}" for view in ("", "_as_labeled") for end in ("low", "high")]
    reach = [g[end] for g in groups for end in ends if g[end] is not None and not g["too_small"]]
    ticks = _ticks(min(reach, default=0), max(reach, default=1))

    def place(value: float) -> float:
        return round(100 * min(max((value - ticks[0]) / (ticks[-1] - ticks[0]), 0), 1), 2)

    return render_page(
        __package__,
        "report.html.j2",
        title=title,
        headlines=headlines(report),
        figure=figure,
        heading=_HEADINGS[figure],
        groups=groups,
        views=_views(report),
        ticks=[(t, f"{t:.4g}" if figure == "error" else f"{100 * t:.4g}%") for t in ticks],
        place=place,
        number=number,
        tables=_tables(report),
        footnotes=_footnotes(report),
    )


def _ticks(low: float, high: float) -> list[float]:
    """About six round numbers that span them. Importing matplotlib would slow every run."""
    least = (high - low) / 6 or 0.1
    step = next(s for k in (1, 2, 5, 10) if (s := k * 10 ** math.floor(math.log10(least))) >= least)
    first = math.floor(low / step)
    return [i * step for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _figure(report: _Report) -> str:
    return "accuracy" if report["average_error"] is None else "error"


def _views(report: _Report) -> dict[str, str]:
    """The suffix of each view's columns, and its name."""
    if not report["noise"]:
        return {"": "as labelled"}
    has_labels = any(group["rows_as_labeled"] for group in report["by_group"])
    return {"": "denoised"} | ({"_as_labeled": "as labelled"} if has_labels else {})


def _with_interval(report: _Report, name: str, interval: str, figure: str) -> str:
    labeled = f"; as labelled {number(report[f'{name}_as_labeled'], figure)}"
    is_compared = report["noise"] and report[f"{name}_as_labeled"] is not None
    ends = between(report[interval][0], report[interval][1], figure)
    return f"{number(report[name], figure)} (95% interval {ends}{labeled if is_compared else ''})"


def _cell(row: dict[str, Any], figure: str, view: str) -> str:
    if row[figure + view] is None:
        return "-"
    ends = between(row[f"{figure}{view}_low"], row[f"{figure}{view}_high"], figure)
    return f"{number(row[figure + view], figure)} ({ends})"


def _tables(report: _Report) -> dict[str, list[list[str]]]:
    figure, views = _figure(report), _views(report)
    groups = [
        ["group", *(h for v in views.values() for h in ("rows", f"{_HEADINGS[figure]}, {v}"))]
    ]
    for row in report["by_group"]:
        cells = (c for v in views for c in (f"{row[f'rows{v}']:,.0f}", _cell(row, figure, v)))
        groups.append([row["group"] + " *" * row["too_small"], *cells])
    tables = {"By group": groups}
    figures = [name for name in _HEADINGS if name in report["by_attribute"][0]]
    for view, words in views.items() if figure == "accuracy" else ():
        values = [[words, "rows", *(_HEADINGS[name] for name in figures)]]
        for row in report["by_attribute"]:
            name, rows = row["attribute"] + " *" * row["too_small"], f"{row[f'rows{view}']:,.0f}"
            values.append([name, rows, *(_cell(row, each, view) for each in figures)])
        tables[f"By attribute value, {words}"] = values
    return tables


def _footnotes(report: _Report) -> list[str]:
    notes = [SMALL_GROUPS] * any(group["too_small"] for group in report["by_group"])
    if report["positive_class"] is not None:
        notes.append(f"The positive class is {report['positive_class']!r}.")
    elif _figure(report) == "accuracy":
        notes.append("Recall, false-positive rate and AUC are means over the classes.")
    return [*notes, report["note"]]
