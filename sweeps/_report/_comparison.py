"""Results arranged by dataset, method and setting, with hyperparameters chosen on validation."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean

from sweeps._report._metrics import AVERAGE, AVERAGE_ERROR, METRICS, WORST, WORST_ERROR
from sweeps._report._options import ReportOptions
from sweeps._report._results import Result
from sweeps._report._statistics import Interval, mean_interval
from sweeps._roles import spelled
from sweeps._sweep_file import check_keys
from wgdro_plugin._errors import InputError
from wgdro_plugin._render import printable
from wgdro_plugin._settings import Config
from wgdro_plugin.data.noise._simulation import NOISE_SETTINGS
from wgdro_plugin.training._identity import changed_methods


@dataclass
class Cell:
    """The runs of one method in one setting."""

    runs: list[Result] = field(default_factory=list)

    @cached_property
    def chosen(self) -> dict[str, Result]:
        """By seed. Each seed has its own noisy labels, so each chooses by them alone."""
        done = [run for run in self.runs if run.state == "done"]
        if len({run.selection["rule"] for run in done}) > 1:
            raise InputError(
                f"{done[0].path} and the runs it competes with were selected by different rules, "
                "so their scores cannot be compared. Report them from separate folders"
            )
        best: dict[str, Result] = {}
        for run in done:
            if run.selection["score"] > best.setdefault(run.seed, run).selection["score"]:
                best[run.seed] = run
        return best

    @property
    def is_complete(self) -> bool:
        return all(run.state == "done" for run in self.runs)

    def values(self, metric: str) -> dict[str, float]:
        return {s: run.figures[metric] for s, run in self.chosen.items() if metric in run.figures}

    def interval(self, metric: str) -> Interval | None:
        """Seeds share the scored rows, so more of them do not narrow it: the ends are averaged."""
        ends = [run.intervals[metric] for run in self.chosen.values() if metric in run.intervals]
        if not ends or (metric == WORST and len(ends) < len(self.values(metric))):
            return None
        return fmean(end[0] for end in ends), fmean(end[1] for end in ends)


@dataclass
class Comparison:
    """One dataset. Rows are methods; columns are what was done to the labels, or test domains."""

    title: str
    asked: list[str] | None = None  # metrics
    names: dict[str, str] = field(default_factory=dict)  # what the user calls a label
    rows: list[str] = field(default_factory=list)
    columns: dict[str, Config] = field(default_factory=dict)
    cells: dict[tuple[str, str], Cell] = field(default_factory=dict)
    runs: list[Result] = field(default_factory=list)

    def cell(self, row: str, column: str) -> Cell:
        return self.cells.get((row, column)) or Cell()

    def chosen_in(self, row: str) -> list[Result]:
        return [run for column in self.columns for run in self.cell(row, column).chosen.values()]

    def trials(self, row: str, column: str) -> set[int]:
        """The numbers of finished runs among which a seed chose."""
        settings = self.columns[column]
        if settings.get("test_env", 0) is None:
            parts = (
                c for c in self.measured_columns if self.columns[c] | {"test_env": None} == settings
            )
            return {count for part in parts for count in self.trials(row, part)}
        done = (run.seed for run in self.cell(row, column).runs if run.state == "done")
        return set(Counter(done).values())

    def parts(self, column: str) -> tuple[str, str]:
        """What was done to its labels, or "", and its held-out domain."""
        labels = column_label({k: v for k, v in self.columns[column].items() if k != "test_env"})
        return ("", column) if labels == "none" else (labels, column.removeprefix(labels).strip())

    def shown(self, label: str) -> str:
        return self.names.get(label, label)

    @cached_property
    def holds_out(self) -> bool:
        return any(run.is_held_out for run in self.runs)

    @property
    def measured_columns(self) -> list[str]:
        """Without the means over test domains, which are no runs."""
        return [name for name, c in self.columns.items() if c.get("test_env", 0) is not None]

    @cached_property
    def known_metrics(self) -> list[str]:
        known = {metric for run in self.runs for metric in (*run.figures, *run.unknown)}
        return [metric for metric in METRICS if metric in known]

    @cached_property
    def metrics(self) -> list[str]:
        """Those asked for that the runs have, or else the usual ones."""
        usual = [WORST, AVERAGE, WORST_ERROR, AVERAGE_ERROR]
        if any(run.settings["table"].get("groups") == "domain" for run in self.runs):
            usual = [AVERAGE, AVERAGE_ERROR] if self.holds_out else usual[::-1]
        asked, known = self.asked or [], self.known_metrics
        return [m for m in asked if m in known] or [m for m in usual if m in known] or [AVERAGE]

    @property
    def metric(self) -> str:
        """The one by which methods are compared."""
        return self.metrics[0]

    def best_rows(self, column: str, metric: str) -> list[str]:
        """Those whose mean, as printed, is the best. An oracle does not compete."""
        known = METRICS[metric]
        means = {
            row: known.better * float(known.text(fmean(values.values())))
            for row in self.rows
            if (values := self.cell(row, column).values(metric))
            and not any(run.is_oracle for run in self.chosen_in(row))
        }
        top = max(means.values()) if known.better and len(means) > 1 else None
        return [row for row, mean in means.items() if mean == top]

    def row_of(self, algorithm: str) -> str | None:
        rows = (row for (row, _), cell in self.cells.items() if cell.runs[0].algorithm == algorithm)
        return algorithm if algorithm in self.rows else next(rows, None)


def compare(results: list[Result], options: ReportOptions) -> list[Comparison]:
    tuned = dict.fromkeys(name for result in results for name in result.settings["tuned"])
    check_keys("hyperparameter for `by`", options.by, tuned)
    titles = _labels(results, lambda result: result.dataset, lambda r: r.settings["table"])
    revised = _revised_methods(results, titles)

    def row_settings(result: Result) -> Config:
        kept = {k: v for k, v in result.settings["tuned"].items() if k in options.by}
        revisions = {f"revision of {name}": result.revisions.get(name, 1) for name in revised}
        return result.settings["row"] | kept | revisions

    rows = _labels(results, lambda result: result.method, row_settings)
    for option, named in {"baseline": options.baseline, "examples": options.examples}.items():
        check_keys(f"row for `{option}`", filter(None, [named]), dict.fromkeys(rows))
    environments = defaultdict(set)
    for result, title in zip(results, titles, strict=True):
        environments[title].add(result.settings["column"].get("test_env"))
    comparisons = {title: Comparison(title, options.metrics) for title in dict.fromkeys(titles)}
    for result, title, row in zip(results, titles, rows, strict=True):
        settings = dict(result.settings["column"])
        is_ours = result.groups("test") or result.state != "done"
        if len(environments[title]) == 1 and is_ours and not result.is_held_out:
            settings.pop("test_env", None)  # our datasets have only the one
        _place(comparisons[title], row, settings, result)
    for comparison in comparisons.values():
        _add_averages(comparison)
        comparison.rows = list(dict.fromkeys(row for row, _ in comparison.cells))
    return list(comparisons.values())


def _revised_methods(results: list[Result], titles: list[str]) -> list[str]:
    """Those that differ between runs which would share a cell, and so must get a row each."""
    cells = defaultdict(list)
    for run, title in zip(results, titles, strict=True):
        if run.state == "done":
            cells[title, run.method, column_label(run.settings["column"])].append(run.revisions)
    changed = (
        name
        for first, *others in cells.values()
        for other in others
        for name in set(changed_methods(first, other)) & set(changed_methods(other, first))
    )
    return sorted(set(changed))


def column_label(settings: Config) -> str:
    parts = [settings["group_noise"]] if settings["group_noise"] != "none" else []
    ours = {"test_env", "hold_out", *(setting.name for setting in NOISE_SETTINGS)}
    parts += [f"{name}={spelled(value)}" for name, value in settings.items() if name not in ours]
    if settings.get("class_noise"):
        parts.append(f"class_noise={settings['class_noise']}")
    if settings["labeled_fraction"] < 1:
        parts.append(f"labeled_fraction={settings['labeled_fraction']}")
        if settings["label_sampling"] != "uniform":
            parts.append(settings["label_sampling"])
        if settings["hide_val_labels"]:
            parts.append("hide_val_labels")
    if "test_env" in settings:
        parts.append(_domain_label(settings))
    return " ".join(parts) or "none"


def _domain_label(settings: Config) -> str:
    domain = settings["test_env"]
    if "hold_out" not in settings:
        return "mean of envs" if domain is None else f"env {domain}"
    if domain is None:
        return "mean"
    return f"hold_out={domain}" if domain in ("mean", "none") else domain


def _place(comparison: Comparison, row: str, settings: Config, result: Result) -> None:
    column = column_label(settings)
    comparison.columns.setdefault(column, settings)
    comparison.cells.setdefault((row, column), Cell()).runs.append(result)
    comparison.runs.append(result)


def _add_averages(comparison: Comparison) -> None:
    """A column for the mean over the test domains, of the seeds that have them all."""
    families: dict[str, list[str]] = defaultdict(list)
    for column, settings in comparison.columns.items():
        if "test_env" in settings:
            families[column_label(settings | {"test_env": None})].append(column)
    rows = dict.fromkeys(row for row, _ in comparison.cells)
    for label, columns in families.items():
        if len(columns) < 2:
            continue
        comparison.columns[label] = comparison.columns[columns[0]] | {"test_env": None}
        for row in rows:
            cells = [comparison.cell(row, column) for column in columns]
            seeds = [seed for seed in cells[0].chosen if all(seed in c.chosen for c in cells)]
            runs = [_mean_of([cell.chosen[seed] for cell in cells]) for seed in seeds]
            runs += [run for cell in cells for run in cell.runs if run.state != "done"]
            if runs:
                comparison.cells[row, label] = Cell(runs)


def _mean_of(runs: list[Result]) -> Result:
    shared = [metric for metric in runs[0].figures if all(metric in run.figures for run in runs)]
    figures = {metric: fmean(run.figures[metric] for run in runs) for metric in shared}
    unknown = tuple({metric for run in runs for metric in run.unknown})
    intervals = {
        metric: mean_interval([(run.figures[metric], run.intervals[metric]) for run in runs])
        for metric in shared
        # Only test rows differ from one held-out domain to the next.
        if METRICS[metric].keys[0] == "test" and all(metric in run.intervals for run in runs)
    }
    known = replace(runs[0], figures=figures, unknown=unknown, intervals=intervals)
    return replace(known, groups_by_split={}, curve=[], parts=tuple(run.path for run in runs))


def _labels(
    results: list[Result], name: Callable[[Result], str], settings: Callable[[Result], Config]
) -> list[str]:
    """Each result's name, then just enough of its settings to tell it from its namesakes."""
    labels = [name(result) for result in results]
    words = [{key: spelled(value) for key, value in settings(r).items()} for r in results]

    def split(members: list[int]) -> None:
        for key in dict.fromkeys(key for member in members for key in words[member]):
            parts = _partition(members, [words[member].get(key) for member in members])
            if len(parts.keys() - {None}) > 1:
                for value, part in parts.items():
                    for member in part if value is not None else ():
                        labels[member] += f" {key}={value}"
                    split(part)
                return

    for namesakes in _partition(range(len(results)), labels).values():
        split(namesakes)
    return [printable(label) for label in labels]


def _partition(members: Iterable[int], keys: Iterable[str | None]) -> dict[str | None, list[int]]:
    parts = defaultdict(list)
    for member, key in zip(members, keys, strict=True):
        parts[key].append(member)
    return parts
