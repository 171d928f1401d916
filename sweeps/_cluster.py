"""The Slurm launcher of a sweep."""

import sys
import time
from collections.abc import Iterator
from typing import Any

from sweeps import _slurm
from sweeps._execute import execute
from sweeps._folder import Failure, Run, SweepFolder
from wgdro_plugin._errors import InputError, one_line
from wgdro_plugin._settings import Config, Setting

_RUNS_PER_JOB = Setting("runs_per_job", int, 1, "runs that share a job", within="[1, inf)")
_MAX_PAUSE = 30.0  # seconds between polls of the queue
_MAX_FAILED_POLLS = 20


def sweep_resources(table: dict[str, Any]) -> Config:
    return _slurm.read_resources(table, [_RUNS_PER_JOB])


def submit_runs(
    folder: SweepFolder, runs: list[Run], threads: int, resources: Config, submitted: list[str]
) -> None:
    """Runs whose job is still in the queue are left to it. New jobs are added to `submitted`."""
    cores = threads if any(run.finetunes for run in runs) else 1
    resources = {"cpus_per_task": cores} | resources
    size, path = resources.pop("runs_per_job"), folder.path.resolve()
    with folder.locked():
        states = _slurm.job_states()
        new = [run for run in runs if not _slurm.is_alive(states.get(folder.job(run) or ""))]
        batches = [new[start : start + size] for start in range(0, len(new), size)]
        calls = [_slurm.Requeued(_run_batch, SweepFolder(path), b, threads) for b in batches]
        for batch, job in zip(
            batches, _slurm.submit(path / "slurm", resources, calls), strict=True
        ):
            submitted.append(job)
            for run in batch:
                folder.record_job(run, job)


def run_on_slurm(
    folder: SweepFolder, runs: list[Run], threads: int, resources: Config
) -> Iterator[tuple[Run, Failure | None]]:
    """Each run as it ends. Ctrl-C cancels the jobs that this launch submitted."""
    submitted: list[str] = []
    try:
        submit_runs(folder, runs, threads, resources, submitted)
        yield from _follow(folder, runs)
    except (KeyboardInterrupt, GeneratorExit):
        _slurm.cancel(submitted)
        raise


def _run_batch(folder: SweepFolder, runs: list[Run], threads: int) -> None:
    for run in runs:
        execute(folder, run, threads, wait=True)


def _follow(folder: SweepFolder, runs: list[Run]) -> Iterator[tuple[Run, Failure | None]]:
    pending, pause, failed = [(run, folder.job(run) or "") for run in runs], 1.0, 0
    while pending:
        time.sleep(pause)
        pause = min(pause * 1.1, _MAX_PAUSE)
        try:
            states, failed = _slurm.job_states(), 0
        except InputError as error:
            if (failed := failed + 1) == _MAX_FAILED_POLLS:
                raise
            print(one_line(error), file=sys.stderr)
            continue
        waiting, pending = pending, []
        for run, job in waiting:
            if _slurm.is_alive(states.get(job)):
                pending.append((run, job))
            else:
                yield run, _outcome(folder, run, job, states.get(job))


def _outcome(folder: SweepFolder, run: Run, job: str, state: str | None) -> Failure | None:
    if folder.is_done(run):
        return None
    if failure := folder.failure(run):
        return failure
    ending = f"ended as {state}" if state else "left the queue"
    failure = Failure(f"its Slurm job {job} {ending}", may_pass=state not in ("CANCELLED", None))
    folder.record_failure(run, failure)
    return failure
