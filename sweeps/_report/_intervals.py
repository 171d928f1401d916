"""A run's 95% interval for each metric: what the number of scored rows leaves open.

More seeds do not narrow it, so a table averages its ends over them. A share has Wilson's bounds.
The worst group's are the least over the groups, with the upper ones Bonferroni-corrected. For a
mean over groups or domains, the distances to the bounds add in squares.
"""

import math
from typing import Any

from sweeps._report import _statistics
from sweeps._report._metrics import AVERAGE, RATES, WEIGHTED, WORST, Metric, entry
from sweeps._report._statistics import Interval
from wgdro_plugin.groups._by_group import DENOISED_GROUPS, is_present


def listed_groups(summary: dict[str, Any], split: str) -> list[dict[str, Any]]:
    return [g for g in entry(summary, (split, "groups")) or () if is_present(g["count"])]


def run_interval(summary: dict[str, Any], metric: Metric) -> Interval | None:
    """None where the summary lacks the counts."""
    value, kind = entry(summary, metric.keys), metric.keys[-1]
    groups = listed_groups(summary, metric.split)
    report = summary.get("report") or {}
    own = {WORST: "worst_group_interval", AVERAGE: "average_interval"}.get(kind, "")
    if metric.keys[0] == "test" and report.get(own) and math.isclose(report[kind], value):
        low, high = report[own]  # it allows for subjects, and for groups that are not known
        if low is not None:
            return low, high
    is_estimate = entry(summary, (metric.split, "groups_are")) == DENOISED_GROUPS
    if kind not in RATES and (report.get("subjects") or (is_estimate and kind != AVERAGE)):
        return None
    if kind == WORST and groups:
        counted = [(g["accuracy"], g["count"]) for g in groups if not g.get("too_small")]
        return _statistics.worst_group_interval(counted)
    if kind == AVERAGE and (count := entry(summary, (metric.split, "count"))):
        return _statistics.share_interval(value, count)
    if kind == WEIGHTED:
        sizes = {g["name"]: g["count"] for g in listed_groups(summary, "train")}
        parts = [
            (g["accuracy"], _statistics.share_interval(g["accuracy"], g["count"])) for g in groups
        ]
        weights = [sizes.get(g["name"], 0) for g in groups]
        return _statistics.mean_interval(parts, weights) if any(weights) else None
    if kind in RATES and (ends := summary.get(f"{kind}_interval")):
        return ends[0], ends[1]
    if kind in ("precision", "recall"):
        group = entry(summary, metric.keys[:-1])
        hits = group["recall"] * group["count"]
        count = group["count"] if kind == "recall" else hits / (value or math.inf)
        return _statistics.share_interval(value, count) if count else None
    return None
