"""A sweep's folder: its plan, and the state of each run. docs/formats.md lists the files."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sweeps._roles import TABLE_SETTINGS
from wgdro_plugin import _files
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import typed
from wgdro_plugin.migrations._steps import FORMAT, Kind, upgraded
from wgdro_plugin.models._options import ModelOptions
from wgdro_plugin.training._config import RunOptions
from wgdro_plugin.training._identity import Identity


@dataclass(frozen=True)
class Run(Identity):
    name: str  # of its folder
    variant: str = ""
    # Settings that the presets or the default ranges of a search have changed since it was planned.
    superseded: list[str] = field(default_factory=list)

    @property
    def options(self) -> RunOptions:
        return typed(RunOptions, self.config)

    @property
    def data(self) -> str:
        """Equal for the runs on one dataset."""
        return repr([self.config.get(name) for name in TABLE_SETTINGS])

    @property
    def finetunes(self) -> bool:
        return typed(ModelOptions, self.config).finetune


@dataclass(frozen=True)
class Plan:
    runs: list[Run]
    threads: int  # of each fine-tuning run, whose figures depend on it
    report: dict[str, Any]
    published: dict[str, Any]


@dataclass(frozen=True)
class Failure:
    error: str
    may_pass: bool  # whether trying again could help


class SweepFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.plan_file = self.path / "sweep.json"

    def run_dir(self, run: Run) -> Path:
        return self.path / "runs" / run.name

    def log_file(self, run: Run) -> Path:
        return self.run_dir(run) / "log.txt"

    def read_plan(self) -> Plan:
        if not self.plan_file.is_file():
            raise InputError(f"{self.path} holds no sweep. Give the output_dir of a launch")
        with _reading(self.plan_file, "sweep") as content:
            return Plan([Run(**run) for run in content.pop("runs")], **content)

    def write_plan(self, plan: Plan) -> None:
        with self.locked():
            _files.remove_partial_files(self.path)
            _files.write_json(self.plan_file, {"format": FORMAT, **asdict(plan)})

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / ".lock"):
            yield

    def claim(self, run: Run) -> FileLock:
        """Held while a process works on `run`. The system frees it when that process dies."""
        return FileLock(self.run_dir(run) / ".claim")

    def is_running(self, run: Run) -> bool:
        if not self.log_file(run).exists():
            return False
        try:
            with self.claim(run).acquire(blocking=False):
                return False
        except OSError as error:  # in a folder that we may only read, we cannot tell
            return isinstance(error, Timeout)

    def has_begun(self, run: Run) -> bool:
        return self.is_done(run) or (self.run_dir(run) / "config.json").exists()

    def is_done(self, run: Run) -> bool:
        return (self.run_dir(run) / "summary.json").exists()

    def failure(self, run: Run) -> Failure | None:
        try:
            with _reading(self.run_dir(run) / "failure.json", "failure") as content:
                return Failure(**content)
        except FileNotFoundError:
            return None

    def record_failure(self, run: Run, failure: Failure) -> None:
        with suppress(InputError):  # on a full disk the launch still prints it
            content = {"format": FORMAT, **asdict(failure)}
            _files.write_json(self.run_dir(run) / "failure.json", content)

    def forget_failure(self, run: Run) -> None:
        (self.run_dir(run) / "failure.json").unlink(missing_ok=True)

    def job(self, run: Run) -> str | None:
        """The Slurm job that `run` was last given to."""
        if not (path := self.run_dir(run) / "job.json").exists():
            return None
        with _reading(path, "job") as content:
            return content["job"]

    def record_job(self, run: Run, job: str) -> None:
        _files.write_json(self.run_dir(run) / "job.json", {"format": FORMAT, "job": job})

    def job_log(self, job: str) -> Path:
        return self.path / "slurm" / f"{job}_0_log.out"


@contextmanager
def _reading(path: Path, kind: Kind) -> Iterator[dict[str, Any]]:
    with _files.parsing(path, "Delete it and launch again; finished runs are kept"):
        content = upgraded(kind, dict(json.loads(path.read_bytes())), path)
        del content["format"]
        yield content
