"""The figures in full precision, as fractions, for report.csv and runs.csv."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any

from sweeps._report import _statistics
from sweeps._report._comparison import Comparison
from sweeps._report._metrics import METRICS
from sweeps._report._options import ReportOptions
from sweeps._report._pairs import paired_interval
from sweeps._report._tables import baseline_of
from sweeps._roles import spelled


def cell_records(comparison: Comparison, options: ReportOptions) -> Iterator[dict[str, Any]]:
    """One for each method, setting and metric. A cell without a finished run has an empty one."""
    baseline = baseline_of(comparison, options)
    for (row, column), cell in comparison.cells.items():
        first = next(iter(cell.chosen.values()), cell.runs[0])
        for metric in METRICS:
            values = cell.values(metric)
            if not values and metric != comparison.metric:
                continue
            low, high = cell.interval(metric) or (None, None)
            theirs = comparison.cell(baseline, column)
            found = _statistics.paired_difference(values, theirs.values(metric))
            difference, half, _ = found or (None,) * 3
            ends = row != baseline and paired_interval(cell, theirs, metric)
            yield {
                "dataset": comparison.title,
                "method": row,
                "setting": column,
                "metric": metric,
                "mean": fmean(values.values()) if values else None,
                "standard_deviation": _statistics.spread(values.values()),
                "interval_low": low,
                "interval_high": high,
                "baseline": baseline,
                "difference": difference,
                "difference_half_interval": half,
                "seeds": " ".join(values),
                "selection": first.selection.get("rule"),
                "test_groups": first.groups_are,
                "fits_on_validation": first.fits_on_validation,
                "runs_missing": sum(run.state == "missing" for run in cell.runs),
                "runs_failed": sum(run.state == "failed" for run in cell.runs),
                "trials": min(comparison.trials(row, column), default=0),
                "difference_low": ends[0] if ends else None,
                "difference_high": ends[1] if ends else None,
            }


def run_records(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for (row, column), cell in comparison.cells.items():
        if column not in comparison.measured_columns:
            continue
        for run in cell.runs:
            yield {
                "run": run.path.name,
                "dataset": comparison.title,
                "method": row,
                "setting": column,
                "seed": run.seed,
                "state": run.state,
                "chosen": cell.chosen.get(run.seed) is run,
                **{f"selection_{k}": v for k, v in run.selection.items() if k != "description"},
                **run.figures,
                **{name: spelled(value) for name, value in run.settings["tuned"].items()},
            }
