"""Talking to Slurm: submitit submits job arrays, and squeue follows them."""

import getpass
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from sweeps._sweep_file import check_keys
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config, Setting, resolve

_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
_MAX_TIMEOUTS = 10
_ENDED = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
_TEXTS = ("partition", "account", "qos", "constraint", "exclude", "gres", "mem")
RESOURCES = (
    Setting("time", int, 240, "minutes, after which a job is requeued", within="[3, inf)"),
    Setting("cpus_per_task", int, None, "cores of a job", within="[1, inf)"),
    Setting("gpus_per_node", int, None, "GPUs of a job", within="[0, inf)"),
    Setting("array_parallelism", int, 256, "jobs of an array at once", within="[1, inf)"),
    *(Setting(name, str, None, "as in sbatch") for name in _TEXTS),
    Setting("setup", list, None, "shell lines that run before a job"),
)


class Requeued:
    """A call that submitit repeats after a pre-emption or a time-out."""

    def __init__(self, function: Callable[..., object], *arguments: Any) -> None:
        self.function, self.arguments = function, arguments

    def __call__(self) -> None:
        self.function(*self.arguments)

    def checkpoint(self) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


def read_resources(table: dict[str, Any], extra: Sequence[Setting] = ()) -> Config:
    settings = (*RESOURCES, *extra)
    check_keys("key of [slurm]", table, (setting.name for setting in settings))
    resources = resolve(settings, table)
    for name in _TEXTS:
        if resources[name] and not resources[name].isprintable():
            raise InputError(f"{name} under [slurm] must be one line of text")
    return {name: value for name, value in resources.items() if value}


def check_usable(folder: Path) -> None:
    if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise InputError("Slurm's commands are not on PATH. Launch from a login node, or locally")
    if re.search(r"[%\\\n\r]", str(folder.resolve())):
        raise InputError(
            f"Slurm would read the % or backslash in {folder.resolve()} as a pattern. "
            "Choose another output_dir"
        )


def submit(folder: Path, resources: Config, calls: Sequence[Callable[[], object]]) -> Iterator[str]:
    """The job of each call. Logs go to `folder`."""
    import submitit

    executor = submitit.SlurmExecutor(folder, max_num_timeout=_MAX_TIMEOUTS)
    executor.update_parameters(
        job_name="wgdro",
        ntasks_per_node=1,
        stderr_to_stdout=True,
        additional_parameters={"requeue": True},
        **resources,
    )
    for start in range(0, len(calls), _ARRAY_SIZE):
        try:
            jobs = executor.submit_array(calls[start : start + _ARRAY_SIZE])
        except (submitit.core.utils.FailedJobError, submitit.core.utils.FailedSubmissionError) as e:
            reason = str(e).strip().rstrip(".")
            raise InputError(f"Slurm refused the jobs: {reason}. Check [slurm]") from e
        yield from (job.job_id for job in jobs)


def job_states() -> dict[str, str]:
    """Of this user's jobs; ended ones are listed for some minutes. It needs no accounting."""
    flags = ["--noheader", "--array", "--all", "--states=all", "--format=%i %T"]
    done = subprocess.run(
        ["squeue", f"--user={getpass.getuser()}", *flags], capture_output=True, text=True
    )
    if done.returncode:
        raise InputError(f"squeue failed: {done.stderr.strip()}. Try again when Slurm answers")
    return dict(re.findall(r"^(\S+) (\S+)", done.stdout, re.MULTILINE))


def is_alive(state: str | None) -> bool:
    return state is not None and state not in _ENDED.split()


def cancel(jobs: Sequence[str]) -> None:
    """submitit's jobs ignore the SIGTERM of a plain scancel, and would linger until killed."""
    for flags in (["--state=PENDING"], ["--state=RUNNING", "--signal=INT"], []):
        if jobs:
            subprocess.run(["scancel", *flags, *jobs], capture_output=True)
