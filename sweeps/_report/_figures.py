"""The plots of a comparison."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sweeps._report import _statistics
from sweeps._report._comparison import Cell, Comparison, column_label
from sweeps._report._metrics import AVERAGE_ERROR, METRICS, Metric
from wgdro_plugin._render import printable
from wgdro_plugin.data._options import matrix_file

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a label with dollar signs is text
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
}
MOST_GROUPS = 8
_MOST_METHODS = 20
_MOST_PANELS = 12
_COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]
_MARKERS = "osD^vP<X>"
_LINES = {  # by plot: the setting that varies, in the caption's words and in the axis's
    "noise": ("group_noise", "noise in the group labels", "noise rate"),
    "class_noise": ("class_noise", "noise in the classes", "share of wrong classes"),
    "labeled": ("labeled_fraction", "the share of labelled rows", "labelled share"),
}
# The value that changes no label, and its place on the axis.
_CLEAN = {"group_noise": ("none", 0.0), "class_noise": (0.0, 0.0), "labeled_fraction": (1.0, 1.0)}
_Panels = dict[str, list[tuple[float, str]]]  # by title: each column and its place on the axis


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    figure: Figure


def comparison_plots(comparison: Comparison) -> Iterator[Plot]:
    """Call it, and save the figures, under STYLE."""
    metric, cut = METRICS[comparison.metric], _what_is_cut(comparison)
    what = f"Test {metric.heading}" if metric.keys[0] == "test" else f"The {metric.heading}"
    bars = "Bars are one standard deviation over seeds."
    for name, (setting, subject, axis) in _LINES.items():
        if panels := _panels_along(comparison, setting):
            figure = _lines(comparison, panels, axis, logarithmic=name == "labeled")
            yield Plot(name, f"{what} against {subject}. {bars}{cut}", figure)
    if any("test_env" in settings for settings in comparison.columns.values()):
        caption = f"{what}, by the domain that was held out. {bars}{cut}"
        yield Plot("domains", caption, _domain_bars(comparison))
    has_groups = metric.keys[0] == metric.split and not comparison.holds_out
    if has_groups and any(run.groups(metric.split) for run in comparison.runs):
        split = "Test" if metric.split == "test" else "Training"
        caption = f"{split} {metric.figure} by group (at most the {MOST_GROUPS} worst). {bars}{cut}"
        yield Plot("groups", caption, _group_bars(comparison))
    if figure_of_curves := _curves(comparison):
        caption = (
            "Learning curves of the first seed's chosen runs. Each shows the score of its own "
            f"selection rule, so heights under different rules cannot be compared.{cut}"
        )
        yield Plot("curves", caption, figure_of_curves)


def _what_is_cut(comparison: Comparison) -> str:
    if len(comparison.rows) <= _MOST_METHODS and len(comparison.columns) <= _MOST_PANELS:
        return ""
    return f" Only the first {_MOST_METHODS} methods and {_MOST_PANELS} panels are drawn."


def _panels_along(comparison: Comparison, name: str) -> _Panels:
    """Along the setting `name`, with a panel for each kind of noise. Clean labels are in each."""
    panels: _Panels = defaultdict(list)
    clean, origin = _CLEAN[name]
    for column, settings in comparison.columns.items():
        if (value := settings.get(name, clean)) == clean:
            continue
        whole = column_label(settings | {name: clean})
        title = column.replace(f"{name}={value}", "").replace("  ", " ").strip() or "no noise"
        if name == "group_noise":
            kind, _, rate = value.partition(":")
            if not rate or matrix_file(value):
                continue
            title, value = f"{kind} noise" + ("" if whole == "none" else f", {whole}"), float(rate)
        if not panels[title] and whole in comparison.columns:
            panels[title].append((origin, whole))
        panels[title].append((value, column))
    return {title: sorted(points) for title, points in panels.items() if len(points) > 1}


def _lines(comparison: Comparison, panels: _Panels, label: str, logarithmic: bool) -> Figure:
    figure, axes = _panel_figure(comparison, list(panels), label, _metric_label(comparison))
    highest = max(points[-1][0] for points in panels.values())
    for title, panel in axes.items():
        for row, style in _styles(comparison).items():
            cells = {x: comparison.cell(row, column) for x, column in panels[title]}
            values = {x: list(cell.values(comparison.metric).values()) for x, cell in cells.items()}
            if xs := [x for x in values if values[x]]:
                means, spreads = _summarised(
                    [values[x] for x in xs], METRICS[comparison.metric].scale
                )
                panel.errorbar(xs, means, spreads, capsize=2, elinewidth=0.6, **style)
        if logarithmic:
            panel.set_xscale("log")
            panel.minorticks_off()
        else:
            panel.set_xlim(-0.05 * highest, 1.05 * highest)  # so that slopes compare across panels
        ticks = [x for x, _ in panels[title]]
        panel.set_xticks(ticks, [f"{100 * x:g}%" for x in ticks])
    return figure


def _group_bars(comparison: Comparison) -> Figure:
    least: dict[str, float] = {}
    metric = METRICS[comparison.metric]
    for group in (group for run in comparison.runs for group in run.groups(metric.split)):
        score = metric.better * group[metric.figure]
        least[group["name"]] = min(least.get(group["name"], score), score)
    names = sorted(sorted(least, key=least.__getitem__)[:MOST_GROUPS])
    y_label = ("accuracy (%)" if metric.is_share else "RMSE") + _estimate_mark(comparison)
    figure, axes = _panel_figure(comparison, list(comparison.columns), "group", y_label, across=2)
    for column, panel in axes.items():
        samples = {r: _by_group(comparison.cell(r, column), metric) for r in comparison.rows}
        _bars(comparison, panel, names, samples)
    return figure


def _domain_bars(comparison: Comparison) -> Figure:
    """A panel for each treatment of the labels."""
    panels: dict[str, dict[str, str]] = defaultdict(dict)
    for column in comparison.columns:
        labels, domain = comparison.parts(column)
        panels[labels][domain] = column
    y_label = _metric_label(comparison)
    figure, axes = _panel_figure(comparison, list(panels), "held out", y_label, across=2)
    for title, panel in axes.items():
        samples = {
            row: {
                name: list(comparison.cell(row, column).values(comparison.metric).values())
                for name, column in panels[title].items()
            }
            for row in comparison.rows
        }
        _bars(comparison, panel, list(panels[title]), samples)
    return figure


def _bars(
    comparison: Comparison,
    panel: Axes,
    names: list[str],
    samples: dict[str, dict[str, list[float]]],
) -> None:
    """`samples` holds each seed's figure, by method and name."""
    styles, metric = _styles(comparison), METRICS[comparison.metric]
    width = 0.85 / len(styles)
    for position, (row, style) in enumerate(styles.items()):
        if shown := [index for index, name in enumerate(names) if samples[row][name]]:
            means, spreads = _summarised([samples[row][names[i]] for i in shown], metric.scale)
            xs = np.array(shown) + (position + 0.5) * width - 0.425
            panel.bar(xs, means, width, yerr=spreads, color=style["color"], error_kw={"lw": 0.6})
    labels = [comparison.shown(printable(name))[:40] for name in names]
    labels = [label.replace(", ", "\n") for label in labels]
    panel.set_xticks(
        range(len(names)), labels, fontsize=8, rotation=90 * (len(names) > MOST_GROUPS)
    )
    if metric.is_share:
        panel.set_ylim(0, 100)


def _curves(comparison: Comparison) -> Figure | None:
    curves: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(dict)
    styles, unit = _styles(comparison), "step"
    for column in list(comparison.columns)[:_MOST_PANELS]:
        for row in styles:
            run = next(iter(comparison.cell(row, column).chosen.values()), None)
            if run and (curve := run.learning_curve()):
                curves[column][row] = curve
                unit = "epoch" if run.settings["table"].get("finetune") else unit
    if not curves:
        return None
    is_error = AVERAGE_ERROR in comparison.known_metrics  # whose score is minus the error
    y_label, scale = ("validation RMSE", -1) if is_error else ("validation score (%)", 100)
    figure, axes = _panel_figure(comparison, list(curves), unit, y_label, across=2)
    for column, panel in axes.items():
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        for row, curve in curves[column].items():
            steps, scores = np.array(curve).T
            panel.plot(steps, scale * scores, markevery=1 + len(steps) // 6, **styles[row])
    return figure


def _panel_figure(
    comparison: Comparison, titles: list[str], x_label: str, y_label: str, across: int = 3
) -> tuple[Figure, dict[str, Axes]]:
    titles, styles = titles[:_MOST_PANELS], _styles(comparison)
    across = min(across, len(titles))
    down = math.ceil(len(titles) / across)
    height = max(3.2 * down + 0.4, 0.2 * len(styles) + 0.8)
    figure = Figure((2.6 + min(4.4 * across, 9.5), height), layout="constrained")
    axes: dict[str, Axes] = {}
    for index, title in enumerate(titles):
        first = next(iter(axes.values()), None)
        panel = axes[title] = figure.add_subplot(down, across, index + 1, sharey=first)
        panel.set(
            title=comparison.shown(title), xlabel=x_label, ylabel="" if index % across else y_label
        )
        panel.grid(axis="y")
    labels = [
        textwrap.fill(comparison.shown(row), 36, max_lines=4)
        + " (fits on validation)" * any(r.fits_on_validation for r in runs)
        + " (oracle)" * any(r.is_oracle for r in runs)
        for row in styles
        for runs in [comparison.chosen_in(row)]
    ]
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside right center", frameon=False)
    unfinished = any(run.state != "done" for run in comparison.runs)
    figure.suptitle(comparison.shown(comparison.title), fontsize=10)
    if unfinished:
        figure.supxlabel("Some runs are missing.", fontsize=8)
    return figure, axes


def _styles(comparison: Comparison) -> dict[str, dict[str, Any]]:
    return {
        row: {"color": _COLOURS[i], "marker": _MARKERS[i % len(_MARKERS)], "ms": 4, "lw": 1.3}
        for i, row in enumerate(comparison.rows[:_MOST_METHODS])
    }


def _metric_label(comparison: Comparison) -> str:
    metric = METRICS[comparison.metric]
    return f"{metric.heading}{' (%)' * metric.is_share}{_estimate_mark(comparison)}"


def _estimate_mark(comparison: Comparison) -> str:
    estimated = [run.is_estimate for run in comparison.runs if run.state == "done"]
    return ", estimated" if all(estimated) else ", partly estimated" if any(estimated) else ""


def _by_group(cell: Cell, metric: Metric) -> dict[str, list[float]]:
    by_group = defaultdict(list)
    for group in (group for run in cell.chosen.values() for group in run.groups(metric.split)):
        by_group[group["name"]].append(group[metric.figure])
    return by_group


def _summarised(samples: list[list[float]], scale: int) -> tuple[list[float], list[float]]:
    """Each sample's mean and standard deviation."""
    spreads = [scale * (_statistics.spread(sample) or 0) for sample in samples]
    return [scale * fmean(sample) for sample in samples], spreads
