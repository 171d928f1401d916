"""`report`: read a folder, write every format, and print one."""

import base64
import io
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import pandas as pd

from sweeps._folder import SweepFolder
from sweeps._report import _formats, _sheets
from sweeps._report._comparison import Comparison, compare
from sweeps._report._domainbed import domainbed_results
from sweeps._report._figures import STYLE, Plot, comparison_plots
from sweeps._report._latex import as_latex
from sweeps._report._options import ReportOptions, inches, report_options
from sweeps._report._ranking import ranking_table
from sweeps._report._results import Result, sweep_results, train_result
from sweeps._report._tables import comparison_tables
from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._files import atomic_write, remove_file, write_text, written_together
from wgdro_plugin._overwriting import check_file, check_folder, is_sweep_figure
from wgdro_plugin._render import printable, render_page
from wgdro_plugin._settings import Config
from wgdro_plugin.tables import write_csv

_MOST_DATASETS_PLOTTED = 12
_OUR_FIGURE = re.compile(
    r"((class_)?noise|labeled|domains|groups|curves|examples)(_\d+)?\.(png|pdf)"
)


def write_report(folder: Path, output_dir: Path, flags: Config, shown: str) -> None:
    """`flags` replace the sweep file's [report] options."""
    sweep, published, stated = SweepFolder(folder), {}, {}
    remarks: list[str] = []
    if sweep.plan_file.exists():
        plan = sweep.read_plan()
        results = sweep_results(sweep, plan.runs)
        published, stated = plan.published, plan.report
    else:
        results, remarks = _results_without_a_plan(folder)
    if not any(result.state == "done" for result in results):
        raise InputError(f"{folder} holds no finished run. Check the path, or wait for one")
    check_folder(output_dir, "sweeps report")
    options = report_options(stated | flags)
    comparisons = compare(results, options)
    _apply_names(comparisons, options.names)
    for remark in _absent_metrics(comparisons, is_flag="metrics" in flags):
        print(f"sweeps: {remark}", file=sys.stderr)
        remarks.append(remark)
    by_dataset = [comparison_tables(c, options, published, remarks) for c in comparisons]
    ranking = [table for table in [ranking_table(comparisons, remarks)] if table]
    tables = [table for part in (*by_dataset, ranking) for table in part]
    texts = {
        "terminal": _formats.as_terminal(tables),
        "markdown": _formats.as_markdown(tables),
        "latex": as_latex(tables),
    }
    with SweepFolder(output_dir).locked(), written_together():
        write_text(output_dir / "report.md", texts["markdown"])
        write_text(output_dir / "report.tex", texts["latex"])
        cells = [record for c in comparisons for record in _sheets.cell_records(c, options)]
        write_csv(pd.DataFrame(cells), output_dir / "report.csv")
        runs = [record for c in comparisons for record in _sheets.run_records(c)]
        write_csv(pd.DataFrame(runs), output_dir / "runs.csv")
        images = _save_figures(comparisons, options, output_dir / "figures")
        sections = [*zip(by_dataset, images, strict=True), (ranking, [])]
        page = render_page(__package__, "report.html.j2", title=options.title, sections=sections)
        write_text(output_dir / "report.html", page)
    print(texts.get(shown) or (output_dir / "report.csv").read_text("utf-8"), end="", flush=True)
    print(printable(f"Wrote {output_dir / 'report.html'}, and more beside it"), file=sys.stderr)


def _results_without_a_plan(folder: Path) -> tuple[list[Result], list[str]]:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. Check the path")
    inside = [folder] if (folder / "results.jsonl").exists() else sorted(folder.iterdir())
    ours = [path for path in inside if (path / "config.json").exists() and not _is_hosts(path)]
    results, remarks = domainbed_results([path for path in inside if _is_hosts(path)])
    return [*map(train_result, ours), *results], [printable(remark) for remark in remarks]


def _is_hosts(path: Path) -> bool:
    """DomainBed's sweep names its folders by an MD5 hash, and each run begins with out.txt."""
    named = path.is_dir() and re.fullmatch(r"[0-9a-f]{32}", path.name)
    has_records = (path / "results.jsonl").exists() and not (path / "config.json").exists()
    return bool(named) or has_records or (path / "out.txt").exists()


def _absent_metrics(comparisons: list[Comparison], is_flag: bool) -> list[str]:
    """A remark for each dataset that lacks one. A flag that no dataset can serve is refused."""
    remarks, finished = [], [c for c in comparisons if c.known_metrics]
    for comparison in finished:
        if absent := [m for m in comparison.asked or () if m not in comparison.known_metrics]:
            remarks.append(
                f"No finished run on {comparison.title} has {' or '.join(absent)}. "
                f"They have: {', '.join(comparison.known_metrics)}."
            )
    if is_flag and not any(set(c.asked or ()) & set(c.known_metrics) for c in finished):
        raise InputError(f"n{remarks[0][1:]} Give --metrics one of those")
    return remarks


def _apply_names(comparisons: list[Comparison], requests: list[str]) -> None:
    """Each request is OLD=NEW. A label may hold "=" too, so the longest one that fits is meant."""
    if not requests:
        return
    labels = dict.fromkeys(label for c in comparisons for label in (c.title, *c.rows, *c.columns))
    runs = (run for comparison in comparisons for run in comparison.runs)
    groups = (g for run in runs for listed in run.groups_by_split.values() for g in listed)
    labels |= dict.fromkeys(printable(group["name"]) for group in groups)
    for request in requests:
        if "=" not in request:
            raise InputError(f"names takes OLD=NEW, such as WGDRO_EM=Ours, not {request!r}")
        old = max((name for name in labels if request.startswith(f"{name}=")), key=len, default="")
        if not old:
            raise unknown_name("name to replace", request.rpartition("=")[0], labels)
        for comparison in comparisons:
            comparison.names[old] = printable(request[len(old) + 1 :])


def _save_figures(
    comparisons: list[Comparison], options: ReportOptions, folder: Path
) -> list[list[dict[str, str]]]:
    """For each comparison, the images of the page."""
    images: list[list[dict[str, str]]] = [[] for _ in comparisons]
    stale = {path for path in folder.glob("*") if _OUR_FIGURE.fullmatch(path.name)}
    for path in stale:
        check_file(path, is_sweep_figure, "sweeps report", "--output_dir")
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables spell such labels
        for index, comparison in enumerate(comparisons[:_MOST_DATASETS_PLOTTED]):
            for plot in _plots(comparison, options):
                stem = plot.name + (f"_{index + 1}" if len(comparisons) > 1 else "")
                _restyle(plot, options)
                png = _save(plot, folder / f"{stem}.png")
                plot.figure.set_layout_engine("none")  # it is laid out now
                _save(plot, folder / f"{stem}.pdf")
                stale -= {folder / f"{stem}.png", folder / f"{stem}.pdf"}
                encoded = base64.b64encode(png).decode()
                images[index].append({"name": plot.name, "caption": plot.caption, "png": encoded})
    for path in stale:
        remove_file(path)
    return images


def _plots(comparison: Comparison, options: ReportOptions) -> Iterator[Plot]:
    yield from comparison_plots(comparison)
    if options.examples:
        from sweeps._report._examples import examples_plot  # it reads the data, with torch

        try:
            yield from filter(None, [examples_plot(comparison, options.examples)])
        except InputError as error:  # the data may be on another machine
            print(printable(f"The examples are left out: {error}"), file=sys.stderr)


def _restyle(plot: Plot, options: ReportOptions) -> None:
    if options.plot_size:
        plot.figure.set_size_inches(inches(options.plot_size))
    if options.plot_title is not None:
        plot.figure.suptitle(printable(options.plot_title), fontsize=10)


def _save(plot: Plot, path: Path) -> bytes:
    buffer = io.BytesIO()
    plot.figure.savefig(buffer, format=path.suffix[1:], dpi=130)
    with atomic_write(path) as file:
        file.write(buffer.getvalue())
    return buffer.getvalue()
