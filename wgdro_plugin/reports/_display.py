"""A group report, as `to_dict` gives it, as text and as a page."""

import math

from wgdro_plugin._render import render_page, text_table
from wgdro_plugin.reports._words import HEADINGS, Reading, Row, between, number

SMALL_GROUPS = "* too few rows to count as the worst group"
_Table = list[list[tuple[str, str]]]  # a cell has a figure, and any interval
_TOPICS = {
    "Mistakes": ("accuracy", "recall", "false_positive_rate", "auc"),
    "Decisions": ("selection_rate", "impact_ratio", "precision", "calibration"),
}
_MEANINGS = {
    "accuracy": "the share of rows that the model gets right.",
    "error": "the root of the mean squared miss, in the target's units.",
    "recall": "the share of the truly positive rows that it finds.",
    "false_positive_rate": "the share of the other rows that it wrongly calls positive.",
    "auc": "how often it scores a positive row above another one; 0.5 is chance.",
    "selection_rate": "the share of rows that it calls positive.",
    "impact_ratio": "the selection rate over the highest one. Under 0.80 is a warning sign.",
    "precision": "the share of the rows called positive that truly are.",
    "calibration": "its mean probability minus the true rate. Above 0, it overestimates.",
}
_VIEWS = {
    "as labelled": "going by the attribute's labels in the data.",
    "corrected": "for the true groups, as the checked rows show them.",
    "denoised": "for the true groups, as the other columns show them.",
    "estimated": "for groups that are guessed from the other columns.",
}


def text(report: Row) -> str:
    reading = Reading(report)
    tables = [
        f"{title}\n" + text_table([f"{a} ({b})" if b else a for a, b in row] for row in rows)
        for title, rows in _tables(reading).items()
    ]
    return "\n\n".join(["\n".join(reading.headlines()), *tables, "\n".join(_footnotes(reading))])


def page(report: Row, title: str) -> str:
    reading = Reading(report)
    figure, groups, views = reading.figure, reading.groups, reading.views
    keys = [figure + view + end for view in views for end in ("_low", "", "_high")]
    reach = [g[key] for g in groups for key in keys if g[key] is not None and not g["too_small"]]
    ticks = _ticks(min(reach, default=0), max(reach, default=1))

    def place(value: float) -> float:
        return round(100 * min(max((value - ticks[0]) / (ticks[-1] - ticks[0]), 0), 1), 2)

    shown = (name for name in HEADINGS if name in report["by_attribute"][0])
    meanings = {view: _VIEWS[view] for view in views.values() if view}
    meanings |= {HEADINGS[name]: _MEANINGS[name] for name in shown}
    if report["equalized_odds_gap"] is not None:
        meanings["equalised-odds gap"] = "the widest gap in accuracy between groups of one class."
    return render_page(
        __package__,
        "report.html.j2",
        title=title,
        opening=reading.opening(),
        findings=reading.findings(),
        figure=figure,
        heading=HEADINGS[figure],
        groups=[(_marked(reading, group), group) for group in groups],
        views=views,
        has_rivals=len(reading.candidates) > 1,
        ticks=[(t, f"{t:.4g}" if figure == "error" else f"{100 * t:.4g}%") for t in ticks],
        place=place,
        number=number,
        tables=_tables(reading),
        meanings=meanings,
        footnotes=_footnotes(reading) + [reading.how_to_check()] * (report["basis"] == "unknown"),
    )


def _ticks(low: float, high: float) -> list[float]:
    """About five round numbers that span them. Importing matplotlib would slow every run."""
    least = (high - low) / 5 or 0.1
    step = next(s for k in (1, 2, 5, 10) if (s := k * 10 ** math.floor(math.log10(least))) >= least)
    first = math.floor(low / step)
    return [i * step for i in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _marked(reading: Reading, row: Row) -> str:
    may_be_worst = len(reading.candidates) > 1 and any(row is g for g in reading.candidates)
    return reading.name(row) + " *" * reading.is_small(row) + " ?" * may_be_worst


def _cell(row: Row, figure: str, view: str) -> tuple[str, str]:
    key = figure + view
    return number(row[key], figure), between((row[f"{key}_low"], row[f"{key}_high"]), figure)


def _plain(*cells: str) -> list[tuple[str, str]]:
    return [(cell, "") for cell in cells]


def _tables(reading: Reading) -> dict[str, _Table]:
    figure, views, report = reading.figure, reading.views, reading.report

    def count(row: Row, view: str) -> tuple[str, str]:
        return f"{row[f'rows{view}']:,.0f}", ""

    groups = [_plain("group")]
    for words in views.values():
        size = f"rows {words}" if words in ("as labelled", "") else "estimated rows"
        groups[0] += _plain(size.strip(), f"{HEADINGS[figure]} {words}".strip())
    for row in reading.groups:
        cells = (cell for view in views for cell in (count(row, view), _cell(row, figure, view)))
        groups.append([*_plain(_marked(reading, row)), *cells])
    tables = {"By group": groups}
    if reading.differences:
        title = f"Against {report['baseline']}, {views[reading.view]}".removesuffix(", ")
        tables[title] = _differences(reading)
    has_values = len(report["by_attribute"]) > 1
    shown = {*report["by_attribute"][0]} - (set() if has_values else {"impact_ratio"})
    for view, words in views.items():
        scope = f" by {report['attribute'] or 'attribute'}, {words}" if has_values else ""
        for topic, names in _TOPICS.items():
            if figures := [name for name in names if name in shown]:
                rows = [
                    [
                        *_plain(_marked(reading, row)),
                        count(row, view),
                        *(_cell(row, name, view) for name in figures),
                    ]
                    for row in reading.worst_first(report["by_attribute"])
                ]
                heading = _plain("group", "rows", *(HEADINGS[name] for name in figures))
                tables[topic + scope] = [heading, *rows]
    return tables


def _differences(reading: Reading) -> _Table:
    order = {group["group"]: place for place, group in enumerate(reading.groups)}
    unit = "change in error" if reading.figure == "error" else "change in accuracy, in points"
    rows = [_plain("group", unit)]
    for row in sorted(reading.differences, key=lambda row: order.get(row["group"], math.inf)):
        ends = (reading.signed(row[end]) for end in ("low", "high") if row[end] is not None)
        rows.append(
            [*_plain(reading.name(row)), (reading.signed(row["difference"]), " to ".join(ends))]
        )
    return rows


def _footnotes(reading: Reading) -> list[str]:
    report, figure = reading.report, reading.figure
    notes = [SMALL_GROUPS] * any(map(reading.is_small, reading.groups))
    if len(reading.candidates) > 1:
        notes.append("? may be the worst group")
        if not reading.view:
            ends = between(report["worst_group_interval"], figure)
            notes[-1] += f". Whichever it is, the 95% interval of the worst figure is {ends}."
    if report["subjects"]:
        notes.append(
            f"The intervals allow for the rows being those of {report['subjects']:,} subjects."
        )
    if reading.differences:
        notes.append("Under “worst group”, each model is scored on its own worst group.")
    if report["positive_class"] is not None:
        notes.append(
            f"The positive class is {report['positive_class']!r}. `wgdro evaluate --positive` "
            "names the other (in Python, pos_label)."
        )
    elif figure == "accuracy":
        notes.append(
            "Recall, false-positive rate, precision and AUC are means over the classes. "
            "Calibration is that of each row's likeliest class."
        )
    return [note for note in (*notes, report["note"]) if note]
