"""The statistics of a report: over a run's scored rows, and over seeds.

A share has Wilson's bounds. The worst group's are the least over the groups, with the upper ones
Bonferroni-corrected.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean, pstdev, stdev
from typing import Any

import numpy as np
from scipy.special import stdtrit

from sweeps._report._metrics import AVERAGE, RATES, WEIGHTED, WORST, Metric, entry
from wgdro_plugin.groups._by_group import DENOISED_GROUPS, is_present
from wgdro_plugin.reports._intervals import Figure, worst_interval

Interval = tuple[float, float]
_TAIL = 0.025
_ROUNDING = 1e-9  # in floating point, 94.7 − 94.6 is more than 0.1


def spread(values: Collection[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None


def listed_groups(summary: dict[str, Any], split: str) -> list[dict[str, Any]]:
    return [g for g in entry(summary, (split, "groups")) or () if is_present(g["count"])]


def run_interval(summary: dict[str, Any], metric: Metric) -> Interval | None:
    """What the number of scored rows leaves open. None where the summary lacks the counts."""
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
        return worst_group_interval(counted)
    if kind == AVERAGE and (count := entry(summary, (metric.split, "count"))):
        return share_interval(value, count)
    if kind == WEIGHTED:
        sizes = {g["name"]: g["count"] for g in listed_groups(summary, "train")}
        parts = [(g["accuracy"], share_interval(g["accuracy"], g["count"])) for g in groups]
        weights = [sizes.get(g["name"], 0) for g in groups]
        return mean_interval(parts, weights) if any(weights) else None
    if kind in RATES and (ends := summary.get(f"{kind}_interval")):
        return ends[0], ends[1]
    if kind in ("precision", "recall"):
        group = entry(summary, metric.keys[:-1])
        hits = group["recall"] * group["count"]
        count = group["count"] if kind == "recall" else hits / (value or math.inf)
        return share_interval(value, count) if count else None
    return None


def worst_group_interval(groups: Sequence[tuple[float, float]]) -> Interval:
    """A group report's 95% interval for the least accuracy, from each accuracy and count."""
    accuracies, counts = np.array(groups, float).T
    shares = Figure.share(accuracies, counts, counts)
    return worst_interval(shares, np.ones(len(groups), bool), lowest=True)


def share_interval(share: float, count: float) -> Interval:
    """Wilson's."""
    return worst_group_interval([(share, count)])


def mean_interval(
    parts: Sequence[tuple[float, Interval]], weights: Sequence[float] = ()
) -> Interval:
    """Of a weighted mean of independent figures, from each one's value and interval.

    The distances to each end add in squares, as in Newcombe's square-and-add method.
    """
    weights = weights or [1] * len(parts)
    shares = [weight / sum(weights) for weight in weights]
    mean = fmean([value for value, _ in parts], weights)
    below, above = (
        math.hypot(
            *(s * (ends[end] - value) for s, (value, ends) in zip(shares, parts, strict=True))
        )
        for end in (0, 1)
    )
    return mean - below, mean + above


def paired_difference(
    ours: Mapping[str, float], theirs: Mapping[str, float]
) -> tuple[float, float | None, int] | None:
    """Over the seeds that both have: the mean, half of its 95% t interval, and their number."""
    differences = [ours[seed] - theirs[seed] for seed in ours if seed in theirs]
    if not differences:
        return None
    n = len(differences)
    half = float(stdtrit(n - 1, 1 - _TAIL)) * stdev(differences) / math.sqrt(n) if n > 1 else None
    return fmean(differences), half, n


def error_bar(values: Collection[float]) -> float:
    """The standard error as DomainBed, and so OoD-Bench, computes it."""
    return pstdev(values) / math.sqrt(len(values))


def ranking_point(mean: float, erm_mean: float, erm_error: float) -> int:
    """OoD-Bench's score on one dataset. The edge of the error bar counts as inside."""
    if abs(mean - erm_mean) <= erm_error + _ROUNDING:
        return 0
    return 1 if mean > erm_mean else -1
