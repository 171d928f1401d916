"""`launch`: plan a sweep, and run what its folder still lacks."""

import shlex
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from sweeps import _cluster, _slurm
from sweeps._folder import Failure, Plan, Run, SweepFolder
from sweeps._local import run_locally
from sweeps._plan import check_data, plan_runs
from sweeps._report._comparison import compare
from sweeps._report._options import check_published, report_options
from sweeps._report._results import Result
from sweeps._resume import with_stored_runs
from sweeps._roles import spelled
from sweeps._search import drawn_by_default
from sweeps._status import log_command
from sweeps._sweep_file import preset_names, read_sweep_file
from wgdro_plugin._errors import InputError
from wgdro_plugin._overwriting import check_folder
from wgdro_plugin._render import printable
from wgdro_plugin._runtime import count_cores
from wgdro_plugin._settings import Config

_USUAL_THREADS = 4
_Launcher = Callable[[list[Run]], Any]


@dataclass(frozen=True, kw_only=True)
class LaunchOptions:
    launcher: str
    dry_run: bool
    no_wait: bool = False
    retries: int = 0
    workers: int | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Launch:
    folder: SweepFolder
    plan: Plan
    resources: Config  # for Slurm
    options: LaunchOptions

    @classmethod
    def of(
        cls, sweep_name: str, output_dir: str, options: LaunchOptions, flags: Config
    ) -> "Launch":
        """Checks everything, and writes nothing."""
        sweep, folder = read_sweep_file(sweep_name, flags), SweepFolder(output_dir)
        resources, report = _cluster.sweep_resources(sweep.slurm), report_options(sweep.report)
        check_published(sweep.published)
        check_folder(folder.path, "sweeps report")
        if options.launcher == "slurm" and not options.dry_run:
            _slurm.check_usable(folder.path)
        ours = sweep.top.fixed.keys() - flags.keys() if sweep_name in preset_names() else set()
        planned = plan_runs(sweep)
        runs = with_stored_runs(planned, folder, ours | drawn_by_default(sweep.search))
        if options.threads and not any(run.finetunes for run in runs):
            raise InputError("threads applies only to fine-tuning. Leave it out")
        stored = folder.read_plan() if folder.plan_file.exists() else None
        usual = stored.threads if stored else min(_USUAL_THREADS, count_cores())
        plan = Plan(runs, options.threads or usual, asdict(report), sweep.published)
        launch = cls(folder, plan, resources, options)
        results = [Result.planned(run.config, folder.run_dir(run), run.variant) for run in runs]
        compare(results, report)  # checks names
        check_data(launch.missing())
        return launch

    def missing(self) -> list[Run]:
        return [run for run in self.plan.runs if not self.folder.is_done(run)]

    def describe(self) -> None:
        runs, first = self.plan.runs, self.plan.runs[0].config
        varying = {k for run in runs for k, v in run.config.items() if first.get(k) != v}
        shared = {key: value for key, value in first.items() if key not in varying}
        print(f"Settings that no run changes: {_as_words(shared)}")
        for run in runs:
            own = {key: value for key, value in run.config.items() if key in varying}
            print("done  " if self.folder.is_done(run) else "to run", run.name, _as_words(own))
        print(f"{len(runs)} runs, {len(self.missing())} to run. Nothing was started or written.")

    def start(self) -> int:
        """Returns the number of runs that failed."""
        folder, runs, threads = self.folder, self.missing(), self.plan.threads
        folder.write_plan(self.plan)
        names = {run.name for run in self.plan.runs}
        _say(f"{len(names)} runs: {len(names) - len(runs)} done, {len(runs)} to run")
        if others := sum(path.name not in names for path in folder.path.glob("runs/*")):
            _say(f"{others} runs in the folder are not in this sweep: kept, but not reported")
        watched = (r for r in self.plan.runs if r.options.tensorboard and folder.is_done(r))
        if unlogged := sum(not (folder.run_dir(run) / "tensorboard").exists() for run in watched):
            _say(f"{unlogged} runs finished without tensorboard. Their results.jsonl has the same")
        if not runs:
            return 0
        if self.options.no_wait:
            for run in runs:
                folder.forget_failure(run)
            _cluster.submit_runs(folder, runs, threads, self.resources, [])
            _say(f"Submitted. See: python -m sweeps status {shlex.quote(str(folder.path))}")
            return 0
        launcher: _Launcher = (
            partial(_cluster.run_on_slurm, folder, threads=threads, resources=self.resources)
            if self.options.launcher == "slurm"
            else partial(run_locally, folder, threads=threads, workers=self.options.workers)
        )
        return self._count_failures(launcher, runs)

    def _count_failures(self, launcher: _Launcher, runs: list[Run]) -> int:
        ended, failed, total = 0, 0, len(runs)
        for tries_left in range(self.options.retries, -1, -1):
            again: list[Run] = []
            for run in runs:
                self.folder.forget_failure(run)
            with closing(launcher(runs)) as outcomes:
                for run, failure in outcomes:
                    if failure and failure.may_pass and tries_left:
                        again.append(run)
                        _say(f"{run.name} will be tried again: {failure.error}")
                        continue
                    ended += 1
                    _say(f"[{ended}/{total}] {run.name} {self._ending(run, failure)}")
                    failed += failure is not None
            if not (runs := again):
                break
        return failed

    def _ending(self, run: Run, failure: Failure | None) -> str:
        if failure is None:
            return "done"
        return f"failed: {failure.error}. Its log: {log_command(self.folder, run)}"


def _as_words(config: Config) -> str:
    return printable(shlex.join(f"{key}={spelled(value)}" for key, value in config.items()))


def _say(words: str) -> None:
    print(printable(words), file=sys.stderr, flush=True)
