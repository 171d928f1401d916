"""`status`: where each run of a sweep stands, and its log."""

import shlex
import shutil
from collections import Counter

from sweeps import _slurm
from sweeps._folder import Run, SweepFolder
from wgdro_plugin._errors import InputError, unknown_name
from wgdro_plugin._render import printable

_STATES = ("done", "running", "queued", "failed", "interrupted", "not started")


def print_status(folder: SweepFolder) -> None:
    runs = folder.read_plan().runs
    unfinished = [run for run in runs if not folder.is_done(run)]
    on_slurm = shutil.which("squeue") and any(map(folder.job, unfinished))
    jobs = _slurm.job_states() if on_slurm else {}
    counts = Counter(done=len(runs) - len(unfinished))
    for run in unfinished:
        state, detail = _state(folder, run, jobs)
        counts[state] += 1
        print(printable(f"{state:<12}{run.name}{detail}"))
    print(f"{len(runs)} runs:", ", ".join(f"{counts[s]} {s}" for s in _STATES if counts[s]))


def print_log(folder: SweepFolder, name: str) -> None:
    runs = {run.name: run for run in folder.read_plan().runs}
    if name not in runs:
        raise unknown_name("run", name, runs)
    run = runs[name]
    job, failure = folder.job(run), folder.failure(run)
    logs = [folder.log_file(run), *([folder.job_log(job)] if job else [])]
    if not failure and not any(path.exists() for path in logs):
        raise InputError(f"{name} has not started, so it has no log. Launch the sweep")
    for path in logs:
        if path.exists():
            print(f"==> {path} <==", path.read_text(errors="replace"), sep="\n")
    if failure:
        print(f"The run failed: {failure.error}")


def log_command(folder: SweepFolder, run: Run) -> str:
    return shlex.join(["python", "-m", "sweeps", "status", str(folder.path), "--log", run.name])


def _state(folder: SweepFolder, run: Run, jobs: dict[str, str]) -> tuple[str, str]:
    job = folder.job(run) or ""
    alive = _slurm.is_alive(jobs.get(job))
    detail = f" (Slurm job {job})" if alive else ""
    if failure := folder.failure(run):
        return "failed", f": {failure.error}. Its log: {log_command(folder, run)}"
    if folder.is_running(run):
        return "running", detail
    if alive:
        return "running" if jobs[job] == "RUNNING" else "queued", detail
    return "interrupted" if job or folder.log_file(run).exists() else "not started", ""
