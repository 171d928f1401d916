"""A comparison's tables: its metrics, their intervals, and the differences from a baseline."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from sweeps._report import _statistics
from sweeps._report._comparison import Cell, Comparison
from sweeps._report._formats import Column, Table
from sweeps._report._metrics import AVERAGE, METRICS, OFFICIAL, RATES, WORST
from sweeps._report._notes import marks, notes, row_start
from sweeps._report._options import ReportOptions
from sweeps._report._pairs import paired_interval
from wgdro_plugin._render import printable

_MOST_COLUMNS_SIDE_BY_SIDE = 6
_LABELS = [Column("method"), Column("selection")]
_COUNTS = [Column("seeds"), Column("trials")]
_TRIALS = "Trials: the sets of hyperparameters among which each seed chose."


def comparison_tables(
    comparison: Comparison, options: ReportOptions, published: dict[str, Any], remarks: list[str]
) -> list[Table]:
    has_intervals = any(cell.interval(comparison.metric) for cell in comparison.cells.values())
    if not has_intervals:
        remarks = [*remarks, f"No interval of {METRICS[comparison.metric].heading} is known."]
    tables = _Tables(comparison, [_TRIALS, *notes([comparison]), *remarks], published)
    metrics = comparison.metrics
    together = len(metrics) * len(comparison.columns) <= _MOST_COLUMNS_SIDE_BY_SIDE
    found = [
        tables.of_metrics(part) for part in ([metrics] if together else [[m] for m in metrics])
    ]
    if has_intervals:
        found.append(tables.of_intervals())
    if len(comparison.rows) > 1:
        found.append(tables.of_differences(baseline_of(comparison, options)))
    official = [m for m in OFFICIAL if m in comparison.known_metrics and m not in metrics]
    if official:
        found.append(tables.of_metrics(official))
    return found


def baseline_of(comparison: Comparison, options: ReportOptions) -> str:
    """By default, the plainest row that has the leading metric."""
    if options.baseline and options.baseline in comparison.rows:
        return options.baseline
    usual = ("ERM", "GroupDRO") if comparison.holds_out else ("GroupDRO", "ERM")
    rows = [*filter(None, map(comparison.row_of, usual)), *comparison.rows]
    scored = (
        r for r in rows if any(comparison.metric in c.figures for c in comparison.chosen_in(r))
    )
    return next(scored, rows[0])


@dataclass(frozen=True)
class _Tables:
    comparison: Comparison
    notes: list[str]
    published: dict[str, Any]

    def of_metrics(self, metrics: list[str]) -> Table:
        comparison, headings = self.comparison, [METRICS[metric].heading for metric in metrics]
        pairs = [(metric, column) for metric in metrics for column in comparison.columns]
        quoted = self._quoted(pairs)
        names = list(dict.fromkeys([*comparison.rows, *quoted]))
        rows = [
            self._row(
                row,
                [
                    _mean_and_spread(comparison.cell(row, column), metric)
                    + quoted.get(row, {}).get((metric, column), "")
                    for metric, column in pairs
                ],
            )
            for row in names
        ]
        best = {
            (names.index(row), len(_LABELS) + index)
            for index, (metric, column) in enumerate(pairs)
            for row in comparison.best_rows(column, metric)
        }
        title = ", ".join(headings)
        columns = [self._column(*pair, names_metric=len(metrics) > 1) for pair in pairs]
        if len(metrics) > 1 and len(comparison.columns) == 1:
            title = comparison.shown(pairs[0][1])
            columns = [Column(heading, title) for heading in headings]
        shares = [METRICS[metric].is_share for metric in metrics]
        caption = "Percent, mean" if all(shares) else "Mean"
        caption += " ± standard deviation over seeds."
        if splits := {METRICS[metric].keys[0] for metric in metrics} & {"test", "train"}:
            caption += " Scores are on the test split"
            caption += " unless they say training." if "train" in splits else "."
        if comparison.holds_out:
            caption += " A column is the domain that was held out."
        if quoted:
            caption += f" In brackets: {printable(self.published['source'])}."
        return self._table(title, columns, rows, caption, best)

    def of_intervals(self) -> Table:
        name = self.comparison.metric
        metric = METRICS[name]

        def text(row: str, column: str) -> str:
            ends = (cell := self.comparison.cell(row, column)).interval(name)
            return f"{' to '.join(map(metric.text, ends))}{marks(cell)}" if ends else "-"

        caption = "How far the number of scored rows leaves the figure open, averaged over seeds."
        if name in RATES:
            caption = "The estimator's own interval, averaged over the seeds that know the rate."
        elif metric.keys[-1] == WORST:
            least = min(
                g["count"] for run in self.comparison.runs for g in run.groups(metric.split)
            )
            caption += f" The smallest {metric.split} group has {least:.0f} rows."
        elif name == AVERAGE and self.comparison.holds_out:
            caption += " It says nothing of other domains."
        return self._by_column(f"95% interval of {metric.heading}", text, caption)

    def of_differences(self, baseline: str) -> Table:
        name = self.comparison.metric
        metric, with_rows = METRICS[name], []

        def text(row: str, column: str) -> str:
            ours, theirs = (self.comparison.cell(name, column) for name in (row, baseline))
            found = _statistics.paired_difference(ours.values(name), theirs.values(name))
            if found is None or row == baseline:
                return "-"
            mean, half, n = found
            words = metric.text(mean, "+") + ("" if half is None else f" ± {metric.text(half)}")
            if ends := paired_interval(ours, theirs, name):
                with_rows.append(row)
                words += f" ({' to '.join(metric.text(end, '+') for end in ends)})"
            planned = {run.seed for run in ours.runs + theirs.runs}
            return words + marks(ours, theirs) + (f" (n={n})" if n < len(planned) else "")

        caption = "Points, paired" if metric.is_share else "Paired"
        caption += " by seed: the mean difference ± half of its 95% t interval over seeds."
        title = f"{metric.heading} minus that of {self.comparison.shown(baseline)}"
        table = self._by_column(title, text, caption)
        rows = " In brackets: the 95% interval over both the seeds and the test rows, paired."
        return replace(table, caption=caption + rows * bool(with_rows))

    def _by_column(self, title: str, text: Callable[[str, str], str], caption: str) -> Table:
        comparison = self.comparison
        rows = [self._row(r, [text(r, c) for c in comparison.columns]) for r in comparison.rows]
        columns = [self._column(comparison.metric, column) for column in comparison.columns]
        return self._table(title, columns, rows, caption, set())

    def _table(
        self,
        title: str,
        columns: list[Column],
        rows: list[list[str]],
        caption: str,
        best: set[tuple[int, int]],
    ) -> Table:
        title = f"{self.comparison.shown(self.comparison.title)}: {title}"
        return Table(title, [*_LABELS, *columns, *_COUNTS], rows, caption, self.notes, best)

    def _row(self, row: str, figures: list[str]) -> list[str]:
        comparison = self.comparison
        cells = [comparison.cell(row, column) for column in comparison.measured_columns]
        seeds = {len(cell.chosen) for cell in cells if cell.runs}
        trials = {
            n for column in comparison.measured_columns for n in comparison.trials(row, column)
        }
        return [*row_start([comparison], row), *figures, _span(seeds), _span(trials)]

    def _column(self, metric: str, column: str, names_metric: bool = False) -> Column:
        comparison, heading = self.comparison, METRICS[metric].heading
        name, (labels, domain) = comparison.shown(column), comparison.parts(column)
        is_parted = labels and domain and name == column
        group, short = (f"{heading}, {labels}", domain) if is_parted else (heading, name)
        if names_metric:
            name = f"{heading.removesuffix(' accuracy')}, {name}"
        return Column(name, group, short)

    def _quoted(self, columns: list[tuple[str, str]]) -> dict[str, dict[tuple[str, str], str]]:
        """Published figures by row. If the data's name matches no dataset, all are shown, named."""
        datasets = [name for name in self.published if name != "source"]
        own = [name for name in datasets if name.casefold() in self.comparison.title.casefold()]
        quoted: dict[str, dict[tuple[str, str], str]] = {}
        for name in own or datasets:
            for metric, column in columns:
                for row, figures in self.published[name].get(metric, {}).items():
                    if column in figures:
                        named = "" if len(own) == 1 else f"{printable(name)} "
                        figure = METRICS[metric].text(figures[column] / METRICS[metric].scale)
                        cells = quoted.setdefault(printable(row), {})
                        before = cells.get((metric, column), "")
                        cells[metric, column] = f"{before} [{named}{figure}]"
        return quoted


def _span(counts: set[int]) -> str:
    return " to ".join(map(str, sorted({min(counts), max(counts)}))) if counts else "-"


def _mean_and_spread(cell: Cell, name: str) -> str:
    values, metric = cell.values(name).values(), METRICS[name]
    n_unknown = sum(name in run.unknown for run in cell.chosen.values())
    if not values and n_unknown:
        return "unknown"
    if not values:
        states = {run.state for run in cell.runs}
        return "-" if "done" in states or not states else min(states)
    spread = _statistics.spread(values)
    words = metric.text(fmean(values)) + ("" if spread is None else f" ± {metric.text(spread)}")
    words += marks(cell) + ("" if cell.is_complete else f" (n={len(values)})")
    return words + (f" ({n_unknown} unknown)" if n_unknown else "")
