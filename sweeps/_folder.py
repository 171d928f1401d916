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
from wgdro_plugin.migrations._steps import FORMAT, upgraded
from wgdro_plugin.training._identity import Identity


@dataclass(frozen=True)
class Run(Identity):
    name: str  # of its folder
    variant: str = ""
    # Settings that the presets or the default ranges of a search have changed since it was planned.
    superseded: list[str] = field(default_factory=list)

    @property
    def algorithm(self) -> str:
        return self.config["algorithm"]

    @property
    def data(self) -> str:
        """Equal for the runs on one dataset."""
        return repr([self.config.get(name) for name in TABLE_SETTINGS])

    @property
    def finetunes(self) -> bool:
        return bool(self.config.get("finetune"))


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
        try:
            content = _read(self.plan_file, is_plan=True)
            return Plan([Run(**run) for run in content.pop("runs")], **content)
        except (AttributeError, TypeError, KeyError) as error:
            raise _damaged(self.plan_file) from error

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
            return Failure(**_read(self.run_dir(run) / "failure.json"))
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
        path = self.run_dir(run) / "job.json"
        return _read(path)["job"] if path.exists() else None

    def record_job(self, run: Run, job: str) -> None:
        _files.write_json(self.run_dir(run) / "job.json", {"format": FORMAT, "job": job})

    def job_log(self, job: str) -> Path:
        return self.path / "slurm" / f"{job}_0_log.out"


def _read(path: Path, is_plan: bool = False) -> dict[str, Any]:
    try:
        content = dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise _damaged(path) from error
    if is_plan:
        upgraded("sweep", content, path)
    _files.check_format(path, content.pop("format", None), FORMAT)
    return content


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged. Delete it and launch again; finished runs are kept")
