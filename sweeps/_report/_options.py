"""What a report can show, and how a sweep file or a flag asks for it. Imports nothing heavy."""

import math
import re
from dataclasses import dataclass
from typing import Any

from sweeps._report._metrics import METRICS, WORST
from sweeps._sweep_file import check_keys
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Setting, resolve, typed


def _known_metrics(names: list[str]) -> list[str]:
    check_keys("metric", names, METRICS)
    return list(dict.fromkeys(names))


def inches(size: str) -> tuple[float, float]:
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*[x×]\s*(\d+\.?\d*)\s*", size.lower())
    if not found or not all(1.5 <= float(side) <= 40 for side in found.groups()):
        raise InputError(
            f"plot_size must be WIDTHxHEIGHT, each 1.5 to 40 inches, such as 5.5x3, not {size!r}"
        )
    return float(found[1]), float(found[2])


FORMAT = Setting(
    "format", str, "terminal", "what is printed", choices=("terminal", "markdown", "latex", "csv")
)
REPORT_FLAGS = (
    Setting(
        "metrics",
        list,
        None,
        f"the first drives the intervals, differences, ranking and plots: {', '.join(METRICS)}",
        normalize=_known_metrics,
    ),
    Setting("baseline", str, None, "the row to compare with (default: GroupDRO, else ERM)"),
    Setting("by", list, [], "hyperparameters that get a row per value, and are not chosen"),
    Setting("examples", str, None, "the row whose memberships are shown, with example images"),
    Setting("title", str, "Sweep report", "of the page"),
    Setting("plot_title", str, None, 'of the plots; "" for none (default: the dataset)'),
    Setting(
        "plot_size",
        str,
        None,
        "WIDTHxHEIGHT in inches",
        normalize=lambda size: "{:g}x{:g}".format(*inches(size)),
    ),
    Setting("names", list, [], "OLD=NEW: what to call a method, column, dataset or group"),
)


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    by: list[str]
    title: str
    names: list[str]
    metrics: list[str] | None = None
    baseline: str | None = None
    examples: str | None = None
    plot_title: str | None = None
    plot_size: str | None = None


def report_options(given: dict[str, Any]) -> ReportOptions:
    check_keys("key of [report]", given, (setting.name for setting in REPORT_FLAGS))
    return typed(ReportOptions, resolve(REPORT_FLAGS, given))


def check_published(published: dict[str, Any]) -> None:
    """Besides `source`, it holds DATASET.METRIC.ROW.COLUMN = percent."""
    datasets = {name: table for name, table in published.items() if name != "source"}
    if published and not (isinstance(published.get("source"), str) and _is_nested(datasets, 4)):
        raise InputError(
            '[published] needs source = "...", and tables such as [published.Waterbirds.'
            f'{WORST}] with lines such as ERM = {{ "uniform:0.3" = 67.1 }}'
        )
    for metrics in datasets.values():
        check_keys("metric", metrics, METRICS)


def _is_nested(value: Any, depth: int, most: float = 100) -> bool:
    if not depth:
        return type(value) in (int, float) and 0 <= value <= most
    return isinstance(value, dict) and all(
        _is_nested(
            inner, depth - 1, most if METRICS.get(key, METRICS[WORST]).is_share else math.inf
        )
        for key, inner in value.items()
    )
