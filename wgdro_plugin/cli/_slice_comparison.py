"""A retrained model against the first one, on the rows that were kept for it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from wgdro_plugin._files import written_together
from wgdro_plugin._render import text_table
from wgdro_plugin.cli._slice_table import SliceTable
from wgdro_plugin.discovery._slices import Finding
from wgdro_plugin.estimator._report import group_report
from wgdro_plugin.reports._baseline import AVERAGE
from wgdro_plugin.reports._report import GroupReport
from wgdro_plugin.tables import write_csv


def compare(
    table: SliceTable, findings: Sequence[Finding], number: int, predicted: pd.Series, run: Path
) -> str:
    """Writes comparison.csv and comparison.html to `run`, and returns what to print.

    The groups are the slices, which the features define exactly: no row needs a label.
    """
    rows, dataset, roles = np.flatnonzero(table.reserved), table.dataset, table.columns.roles
    source, is_numeric = table.columns.table, table.failures.classes is None
    name = roles["prediction"][0]
    first = source.values([name])[name] if is_numeric else source.labels(name)
    compared = pd.DataFrame(
        {
            "row": rows,
            "target": (dataset.targets if is_numeric else np.array(dataset.classes)[dataset.y])[
                rows
            ],
            "slice": _slices_of(rows, table, findings, number),
            "first_model": first.to_numpy()[rows],
            "new_model": predicted.to_numpy()[rows],
        }
    )
    report = group_report(
        compared["target"].rename(roles["target"][0]),
        compared["new_model"],
        compared["slice"],
        baseline=compared["first_model"],
        subjects=None if dataset.subjects is None else dataset.subjects[rows],
        task="regression" if is_numeric else "classification",
    )
    with written_together():
        write_csv(compared, run / "comparison.csv")
        report.to_html(run / "comparison.html", f"Retrained against slice {number}")
    figure = "Root mean squared error" if is_numeric else "Accuracy"
    lines = [f"\n{figure} on {len(rows):,} rows that neither step saw:", _changes(report)]
    if "train" not in dataset.split:
        lines.append(
            f"The new model had only this table's other {len(table.failures.rows):,} rows to learn "
            "from. For a fair comparison, add the first model's training rows and a split column."
        )
    return "\n".join(lines)


def _slices_of(
    rows: np.ndarray, table: SliceTable, findings: Sequence[Finding], chosen: int
) -> np.ndarray:
    """A row in several belongs to the `chosen` one, or else to the worst."""
    slices, dataset = np.full(len(rows), "rest", object), table.dataset
    for number in [*range(len(findings), 0, -1), chosen]:
        inside = findings[number - 1].definition.scores(rows) > 0
        if (label := findings[number - 1].slice.label) is not None:
            inside &= dataset.y[rows] == dataset.classes.index(label)
        slices[inside] = str(number)
    return slices


def _changes(report: GroupReport) -> str:
    assert report.against_baseline is not None
    is_numeric = report.average_error is not None
    figure, level, change = ("error", ".3g", "+.3g") if is_numeric else ("accuracy", ".1%", "+.1%")
    groups = report.by_group.loc[sorted(report.by_group.index, key=lambda n: n.split("slice=")[-1])]
    new = [*groups[["rows", figure]].itertuples(name=None)]
    new.append((AVERAGE, report.rows, getattr(report, f"average_{figure}")))
    lines = [["group", "rows", "first model", "new model", "change", "95% interval"]]
    for name, n_rows, value in new:
        difference, low, high = report.against_baseline.loc[name, ["difference", "low", "high"]]
        levels = (format(abs(each), level) for each in (value - difference, value))
        interval = f"{low:{change}} to {high:{change}}"
        lines.append([name, f"{n_rows:,.0f}", *levels, format(difference, change), interval])
    return text_table(lines)
