"""OoD-Bench's ranking score (Ye et al. 2022), over the datasets and label settings of a report."""

from statistics import fmean

from sweeps._report import _statistics
from sweeps._report._comparison import Comparison
from sweeps._report._formats import Column, Table
from sweeps._report._metrics import METRICS
from sweeps._report._notes import marks, notes, row_start

_ARROWS = {1: " ↑", 0: "", -1: " ↓"}


def ranking_table(comparisons: list[Comparison], remarks: list[str]) -> Table | None:
    """Each dataset counts once per label setting, where ERM has the seeds for an error bar."""
    contests = [
        (comparison, column, erm)
        for comparison in comparisons
        if METRICS[comparison.metric].better and (erm := comparison.row_of("ERM"))
        for column in _ranked_columns(comparison)
        if len(comparison.cell(erm, column).values(comparison.metric)) > 1
    ]
    methods = dict.fromkeys(row for comparison, _, _ in contests for row in comparison.rows)
    if len(methods) < 2:
        return None
    ranked = []
    for row in methods:
        entries = [_entry(row, *contest) for contest in contests]
        points = [point for point, _ in entries if point is not None]
        score = f"{sum(points):+}" if sum(points) else "0"
        score += f" (on {len(points)})" if len(points) < len(contests) else ""
        cells = [*row_start(comparisons, row), *(words for _, words in entries), score]
        ranked.append((sum(points), row, cells))
    ranked.sort(key=lambda entry: -entry[0])
    best = {
        (position, 2 + index)
        for index, (comparison, column, _) in enumerate(contests)
        for position, (_, row, _) in enumerate(ranked)
        if row in comparison.best_rows(column, comparison.metric)
    }
    columns = [
        Column(f"{title}, {name}" if len(comparisons) > 1 else name, title, name)
        for c, column, _ in contests
        for title, name in [(c.shown(c.title), c.shown(column))]
    ]
    metrics = dict.fromkeys(METRICS[c.metric] for c, _, _ in contests)
    caption = (
        f"Mean {' or '.join(metric.heading for metric in metrics)}"
        f"{' in percent' * all(metric.is_share for metric in metrics)}. A column adds +1 (↑) where "
        "it is better than ERM's error bar and −1 (↓) where it is worse. The bar (±) is the "
        "standard error over seeds, as DomainBed computes it."
    )
    return Table(
        "OoD-Bench ranking score",
        [Column("method"), Column("selection"), *columns, Column("score")],
        [cells for _, _, cells in ranked],
        caption,
        notes(comparisons) + remarks,
        best,
    )


def _ranked_columns(comparison: Comparison) -> list[str]:
    """Test domains count through their mean."""
    columns = comparison.columns
    return [
        column
        for column, settings in columns.items()
        if settings.get("test_env") is None or settings | {"test_env": None} not in columns.values()
    ]


def _entry(row: str, comparison: Comparison, column: str, erm: str) -> tuple[int | None, str]:
    cell, metric = comparison.cell(row, column), METRICS[comparison.metric]
    ours, theirs = (
        c.values(comparison.metric).values() for c in (cell, comparison.cell(erm, column))
    )
    if not ours:
        return None, "-"
    bar = _statistics.error_bar(theirs)
    point = metric.better * _statistics.ranking_point(fmean(ours), fmean(theirs), bar)
    after = f" ± {metric.text(bar)}" if row == erm else _ARROWS[point]
    return point, f"{metric.text(fmean(ours))}{after}{marks(cell)}"
