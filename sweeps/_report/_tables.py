"""A comparison as tables of plain text cells, with the notes that a reader needs."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from sweeps._report import _statistics
from sweeps._report._comparison import Cell, Comparison
from sweeps._report._options import METRICS, OFFICIAL, WORST
from sweeps._roles import printable, spelled
from wgdro_plugin._settings import Config

_MOST_COLUMNS_SIDE_BY_SIDE = 6
_MOST_RUNS_NAMED = 10
_ARROWS = {1: " ↑", 0: "", -1: " ↓"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str  # of this table
    notes: list[str]  # of all tables on the same runs
    n_labels: int = 2  # leading columns of words, not figures


def comparison_tables(
    comparison: Comparison, options: Config, published: dict[str, Any], remarks: list[str]
) -> list[Table]:
    tables = _Tables(comparison, _notes([comparison]) + remarks, published)
    known = {metric for run in comparison.runs for metric in (*run.figures, *run.unknown)}
    metrics = [metric for metric in options["metrics"] if metric in known] or [comparison.metric]
    together = len(metrics) * len(comparison.columns) <= _MOST_COLUMNS_SIDE_BY_SIDE
    found = [
        tables.of_metrics(part) for part in ([metrics] if together else [[m] for m in metrics])
    ]
    if comparison.metric == WORST:
        found.append(tables.of_intervals())
    if len(comparison.rows) > 1:
        found.append(tables.of_differences(baseline_of(comparison, options)))
    if official := [metric for metric in OFFICIAL if metric in known and metric not in metrics]:
        found.append(tables.of_metrics(official))
    return found


def baseline_of(comparison: Comparison, options: Config) -> str:
    if options["baseline"] in comparison.rows:
        return options["baseline"]
    return comparison.row_of("GroupDRO") or comparison.row_of("ERM") or comparison.rows[0]


def interval_of(cell: Cell) -> tuple[float, float] | None:
    """All seeds share the test rows, so more seeds do not narrow it: the ends are averaged."""
    ends = [
        _statistics.worst_group_interval([(g["accuracy"], g["count"]) for g in run.groups])
        for run in cell.chosen.values()
        if run.groups
    ]
    return (fmean(end[0] for end in ends), fmean(end[1] for end in ends)) if ends else None


@dataclass(frozen=True)
class _Tables:
    comparison: Comparison
    notes: list[str]
    published: dict[str, Any]

    def of_metrics(self, metrics: list[str]) -> Table:
        comparison, headings = self.comparison, [METRICS[metric][0] for metric in metrics]
        columns = [(metric, column) for metric in metrics for column in comparison.columns]
        quoted = self._quoted(columns)
        rows = [
            _row_start([comparison], row)
            + [
                _mean_and_spread(comparison.cell(row, column), metric)
                + quoted.get(row, {}).get((metric, column), "")
                for metric, column in columns
            ]
            for row in dict.fromkeys([*comparison.rows, *quoted])
        ]
        title, labels = f"{comparison.title}: {', '.join(headings)}", [c for _, c in columns]
        if len(metrics) > 1 and len(comparison.columns) == 1:
            title, labels = f"{comparison.title}: {labels[0]}", headings
        elif len(metrics) > 1:
            labels = [f"{METRICS[m][0].removesuffix(' accuracy')}, {c}" for m, c in columns]
        caption = "Percent, mean ± standard deviation over seeds. Accuracies are on the test split"
        caption += " unless they say training." if "training" in "".join(headings) else "."
        if quoted:
            caption += f" In brackets: {printable(self.published['source'])}."
        return Table(title, ["method", "selection", *labels], rows, caption, self.notes)

    def of_intervals(self) -> Table:
        def text(row: str, column: str) -> str:
            ends = interval_of(cell := self.comparison.cell(row, column))
            return f"{100 * ends[0]:.1f} to {100 * ends[1]:.1f}{_marks(cell)}" if ends else "-"

        smallest = min(g["count"] for run in self.comparison.runs for g in run.groups)
        caption = (
            "How far the test split's size leaves the figure open: Clopper-Pearson bounds of the "
            f"groups, averaged over seeds. The smallest test group has {smallest:.0f} rows."
        )
        return self._by_column("95% interval of worst-group accuracy", text, caption)

    def of_differences(self, baseline: str) -> Table:
        metric = self.comparison.metric

        def text(row: str, column: str) -> str:
            ours, theirs = (self.comparison.cell(name, column) for name in (row, baseline))
            found = _statistics.paired_difference(ours.values(metric), theirs.values(metric))
            if found is None or row == baseline:
                return "-"
            mean, half, n = found
            words = f"{100 * mean:+.1f}" + ("" if half is None else f" ± {100 * half:.1f}")
            planned = {run.seed for run in ours.runs + theirs.runs}
            return words + _marks(ours, theirs) + (f" (n={n})" if n < len(planned) else "")

        caption = "Points, paired by seed: the mean difference ± half of its 95% t interval."
        return self._by_column(f"{METRICS[metric][0]} minus that of {baseline}", text, caption)

    def _by_column(self, title: str, text: Callable[[str, str], str], caption: str) -> Table:
        comparison = self.comparison
        rows = [
            _row_start([comparison], row) + [text(row, column) for column in comparison.columns]
            for row in comparison.rows
        ]
        header = ["method", "selection", *comparison.columns]
        return Table(f"{comparison.title}: {title}", header, rows, caption, self.notes)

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
                        cells = quoted.setdefault(printable(row), {})
                        before = cells.get((metric, column), "")
                        cells[metric, column] = f"{before} [{named}{figures[column]:.1f}]"
        return quoted


def ranking_table(comparisons: list[Comparison], remarks: list[str]) -> Table | None:
    """Each dataset counts once per label setting, where ERM has the seeds for an error bar."""
    contests = [
        (comparison, column, erm)
        for comparison in comparisons
        for column in _ranked_columns(comparison)
        if (erm := comparison.row_of("ERM")) and len(comparison.cell(erm, column).chosen) > 1
    ]
    methods = dict.fromkeys(row for comparison, _, _ in contests for row in comparison.rows)
    if len(methods) < 2:
        return None
    ranked = []
    for row in methods:
        entries = [_ranking_entry(row, *contest) for contest in contests]
        points = [point for point, _ in entries if point is not None]
        score = f"{sum(points):+}" if sum(points) else "0"
        score += f" (on {len(points)})" if len(points) < len(contests) else ""
        cells = [*_row_start(comparisons, row), *(words for _, words in entries), score]
        ranked.append((sum(points), cells))
    labels = [
        f"{c.title}, {column}" if len(comparisons) > 1 else column for c, column, _ in contests
    ]
    metrics = " or ".join(dict.fromkeys(METRICS[c.metric][0] for c, _, _ in contests))
    caption = (
        f"Mean {metrics} in percent. A column adds +1 (↑) above ERM's error bar and −1 (↓) below "
        "it. The bar is the standard error over seeds, as DomainBed computes it."
    )
    rows = [cells for _, cells in sorted(ranked, key=lambda pair: -pair[0])]
    header = ["method", "selection", *labels, "score"]
    return Table("OoD-Bench ranking score", header, rows, caption, _notes(comparisons) + remarks)


def _ranked_columns(comparison: Comparison) -> list[str]:
    """Test domains count through their mean."""
    columns = comparison.columns
    return [
        column
        for column, settings in columns.items()
        if settings.get("test_env") is None or settings | {"test_env": None} not in columns.values()
    ]


def _ranking_entry(
    row: str, comparison: Comparison, column: str, erm: str
) -> tuple[int | None, str]:
    cell = comparison.cell(row, column)
    ours, theirs = (
        c.values(comparison.metric).values() for c in (cell, comparison.cell(erm, column))
    )
    if not ours or not theirs:
        return None, "-"
    bar = _statistics.error_bar(theirs)
    point = _statistics.ranking_point(fmean(ours), fmean(theirs), bar)
    after = f" ± {100 * bar:.1f}" if row == erm else _ARROWS[point]
    return point, f"{100 * fmean(ours):.1f}{after}{_marks(cell)}"


def _mean_and_spread(cell: Cell, metric: str) -> str:
    values = cell.values(metric).values()
    n_unknown = sum(metric in run.unknown for run in cell.chosen.values())
    if not values and n_unknown:
        return "unknown"
    if not values:
        states = {run.state for run in cell.runs}
        return "-" if "done" in states or not states else min(states)
    spread = _statistics.spread(values)
    words = f"{100 * fmean(values):.1f}" + ("" if spread is None else f" ± {100 * spread:.1f}")
    words += _marks(cell) + ("" if cell.is_complete else f" (n={len(values)})")
    return words + (f" ({n_unknown} unknown)" if n_unknown else "")


def _marks(*cells: Cell) -> str:
    estimated = any(run.is_estimate for c in cells for run in c.chosen.values())
    return "†" * estimated + "*" * any(not cell.is_complete for cell in cells)


def _row_start(comparisons: list[Comparison], row: str) -> list[str]:
    runs = [run for comparison in comparisons for run in comparison.chosen_in(row)]
    rules = dict.fromkeys(run.selection["rule"] for run in runs)
    return [row + "‡" * any(run.fits_on_validation for run in runs), "/".join(rules) or "-"]


def _notes(comparisons: list[Comparison]) -> list[str]:
    runs = [run for comparison in comparisons for run in comparison.runs]
    done = [run for run in runs if run.state == "done"]
    plain_last = sorted(done, key=lambda run: not run.fits_on_validation)  # DFR's words add to them
    rules = {run.selection["rule"]: run.selection["description"] for run in plain_last}
    seeds = sorted({run.seed for run in runs}, key=lambda seed: (len(seed), seed))
    notes = [f"Seeds: {', '.join(seeds)}." + " One seed gives no spread." * (len(seeds) == 1)]
    notes += [f"Selection {rule}: {words}." for rule, words in sorted(rules.items())]
    if tuned := _tuned_names(cell for c in comparisons for cell in c.cells.values()):
        notes.append(f"Chosen by that rule, for each seed: {', '.join(tuned)} (see runs.csv).")
    if any(run.is_estimate for run in done):
        notes.append(
            "† The true test groups are unknown: group figures are a denoised estimate, and "
            "intervals leave out that estimate's error."
        )
    elif any(run.groups for run in done):
        notes.append("Test groups are the true ones.")
    if any(run.fits_on_validation for run in done):
        notes.append("‡ Fits on validation data.")
    if len(versions := sorted({run.version for run in done} - {""})) > 1:
        notes.append(printable(f"The runs come from several releases: {', '.join(versions)}."))
    if len(done) == len(runs):
        return [*notes, f"All {len(runs)} runs finished." if len(runs) > 1 else "The run finished."]
    notes.append("* Some runs of this cell are missing or failed; n counts the seeds that it has.")
    for state, count in Counter(run.state for run in runs if run.state != "done").items():
        names = [run.path.name for run in runs if run.state == state][:_MOST_RUNS_NAMED]
        more = ", and more in runs.csv" if count > len(names) else ""
        notes.append(printable(f"{count} of {len(runs)} runs {state}: {', '.join(names)}{more}."))
    return notes


def _tuned_names(cells: Iterable[Cell]) -> list[str]:
    names = {
        name: None
        for cell in cells
        for run in cell.runs
        for name, value in run.settings["tuned"].items()
        if spelled(value) != spelled(cell.runs[0].settings["tuned"].get(name))
    }
    return list(names)
