"""One run, as a report sees it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from sweeps._folder import Run, SweepFolder
from sweeps._report._metrics import CLASS_NOISE_RATE, METRICS, NOISE_RATE, OFFICIAL, entry
from sweeps._report._statistics import Interval, listed_groups, run_interval
from sweeps._roles import role_of, spelled
from wgdro_plugin._errors import InputError
from wgdro_plugin._render import printable
from wgdro_plugin._settings import Config
from wgdro_plugin.data.noise._simulation import GROUP_NOISE
from wgdro_plugin.data.wilds._catalog import BENCHMARKS
from wgdro_plugin.groups._by_group import UNVERIFIED_GROUPS
from wgdro_plugin.groups._report import rate_is_unknown
from wgdro_plugin.training._identity import Revisions, read_record
from wgdro_plugin.training._summary import read_summary


@dataclass(kw_only=True)
class Result:
    path: Path
    dataset: str
    method: str  # a variant's name, or else the algorithm
    algorithm: str
    seed: str
    settings: dict[str, Config]  # by role: table, column, row and tuned
    state: str = "missing"  # or "failed" or "done"; the rest is known once it is done
    selection: dict[str, Any] = field(default_factory=dict)
    figures: dict[str, float] = field(default_factory=dict)  # by metric
    unknown: tuple[str, ...] = ()  # metrics that the run could not tell
    intervals: dict[str, Interval] = field(default_factory=dict)  # by metric
    groups_by_split: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    groups_are: str = ""
    fits_on_validation: bool = False
    version: str = ""  # of wgdro
    revisions: Revisions = field(default_factory=dict)
    parts: tuple[Path, ...] = ()  # of a mean over held-out domains: the runs' folders
    curve: list[tuple[float, float]] | None = None  # None: results.jsonl has it

    @property
    def is_estimate(self) -> bool:
        return self.groups_are in UNVERIFIED_GROUPS

    @property
    def is_oracle(self) -> bool:
        return self.selection.get("rule") == "oracle"

    @property
    def is_held_out(self) -> bool:
        return "hold_out" in self.settings["column"]

    def groups(self, split: str) -> list[dict[str, Any]]:
        return self.groups_by_split.get(split, [])

    @classmethod
    def planned(cls, config: Config, path: Path, variant: str = "") -> Self:
        # A plugin's noise must be loaded, or its settings would be taken for hyperparameters.
        GROUP_NOISE.parse(config.get("group_noise", "none"))
        settings: dict[str, Config] = {role: {} for role in ("table", "column", "row", "tuned")}
        for name, value in config.items():
            if name == "hold_out" and value:  # a column, as DomainBed's test environment is
                settings["column"] |= {name: True, "test_env": printable(spelled(value))}
            elif name not in ("seed", "hold_out", "tensorboard"):
                settings[role_of(name, value)][name] = value
        dataset = config.get("dataset") or Path(config["data"]).stem
        if config.get("backbone"):
            protocol = "fine-tuned" if config.get("finetune") else "frozen"
            dataset += f", {protocol} {Path(config['backbone']).name}"
        return cls(
            path=path,
            dataset=dataset,
            method=variant or config["algorithm"],
            algorithm=config["algorithm"],
            seed=str(config["seed"]),
            settings=settings,
        )

    def read_summary(self) -> Self:
        path = self.path / "summary.json"
        if not path.exists():
            return self
        summary = read_summary(path)
        try:
            self.selection, self.groups_are = summary["selection"], summary["test"]["groups_are"]
            self.groups_by_split = {s: listed_groups(summary, s) for s in ("train", "test")}
        except (KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged. Delete it and launch again") from error
        self.state, self.fits_on_validation = "done", bool(summary.get("fits_on_validation"))
        self.version = entry(summary, ("packages", "wgdro")) or ""
        self.revisions = summary.get("revisions", {})
        found = {name: entry(summary, metric.keys) for name, metric in METRICS.items()}
        known = BENCHMARKS.get(self.settings["table"].get("dataset") or "")
        unreported = set(OFFICIAL).difference(known.metrics if known else ())
        self.figures = {k: v for k, v in found.items() if v is not None and k not in unreported}
        if rate_is_unknown(summary):
            self.unknown = (NOISE_RATE,)
            self.figures.pop(NOISE_RATE, None)
        if summary.get(CLASS_NOISE_RATE, 0) is None and summary.get("identifiable") is not None:
            self.unknown += (CLASS_NOISE_RATE,)
        intervals = {name: run_interval(summary, METRICS[name]) for name in self.figures}
        self.intervals = {name: ends for name, ends in intervals.items() if ends}
        return self

    def learning_curve(self) -> list[tuple[float, float]]:
        """The validation score by step or epoch, at the weight decay that was chosen."""
        if self.curve is not None:
            return self.curve
        return [
            (record["step" if "step" in record else "epoch"], record["val_selection_score"])
            for record in read_records(self.path)
            if record.keys() & {"step", "epoch"}
            and "val_selection_score" in record
            and record.get("weight_decay") == self.selection.get("weight_decay")
        ]


def sweep_results(folder: SweepFolder, runs: list[Run]) -> list[Result]:
    results = [
        Result.planned(run.config, folder.run_dir(run), run.variant).read_summary() for run in runs
    ]
    for run, result in zip(runs, results, strict=True):
        if result.state != "done" and folder.failure(run):
            result.state = "failed"
    return results


def train_result(path: Path) -> Result:
    """Of a folder that `wgdro train` wrote."""
    config = read_record(path).config
    return Result.planned(config, path).read_summary()


def read_records(folder: Path) -> list[dict[str, Any]]:
    """A last line without its newline is still being written, or was cut by a kill."""
    path = folder / "results.jsonl"
    try:
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
        return [dict(json.loads(line)) for line in lines]
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Delete that run's folder and run it again") from error
