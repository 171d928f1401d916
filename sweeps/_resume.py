"""Which of a sweep's runs its folder holds already, and whether the others may join them."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

from sweeps._folder import Run, SweepFolder
from sweeps._names import has_same_files, hashed
from wgdro_plugin._errors import InputError
from wgdro_plugin.groups._by_group import DENOISED_GROUPS
from wgdro_plugin.training._identity import (
    changed_methods,
    read_record,
    revisions_of,
    without_places,
)
from wgdro_plugin.training._summary import read_summary


def with_stored_runs(planned: list[Run], folder: SweepFolder) -> list[Run]:
    """`planned`, with the stored runs that it asks for under their own names and defaults."""
    stored = _StoredRuns(folder, planned)
    runs = [stored.take(run) or run for run in planned]
    missing = [run for run in runs if not folder.is_done(run)]
    for run in filter(folder.has_begun, missing):
        if changed := changed_methods(run.revisions, revisions_of(run.config)):
            raise _cannot_go_on(folder, run, changed[0])
    algorithms = {run.config["algorithm"] for run in missing}
    added = {run.config["algorithm"] for run in missing if run.name not in stored.names}
    for run, today in zip(runs, planned, strict=True):
        if run.config["algorithm"] in added and (
            changed := run.conflicts(today.config, run.config)
        ):
            raise _cannot_go_on(folder, run, f"the default of {changed[0]}")
        if run.config["algorithm"] in algorithms and folder.is_done(run):
            _check_method(folder, run)
    return runs


def _check_method(folder: SweepFolder, run: Run) -> None:
    summary = read_summary(folder.run_dir(run) / "summary.json")
    today = revisions_of(run.config, summary["test"]["groups_are"] == DENOISED_GROUPS)
    if changed := changed_methods(summary["revisions"], today):
        raise _cannot_go_on(folder, run, changed[0])


def _cannot_go_on(folder: SweepFolder, run: Run, what: str) -> InputError:
    return InputError(
        f"the sweep in {folder.path} cannot be continued: {what} has changed since its run "
        f"{run.name}, and one table must not mix the two. Choose another output_dir; "
        "`python -m sweeps report` still shows the finished runs"
    )


class _StoredRuns:
    """Those of the folder's plan, and any others that have a folder in it."""

    def __init__(self, folder: SweepFolder, planned: list[Run]) -> None:
        self._folder = folder
        runs = (
            {run.name: run for run in folder.read_plan().runs} if folder.plan_file.exists() else {}
        )
        for path in sorted(folder.path.glob("runs/*/config.json")):
            if (name := path.parent.name) not in runs:
                with suppress(InputError):  # a damaged one is reported if the sweep needs it
                    record = read_record(path.parent)
                    identity = {
                        k: v for k, v in vars(record).items() if k in Run.__dataclass_fields__
                    }
                    runs[name] = Run(name, **identity)
        self.names = set(runs)
        self._same = self.names & {run.name for run in planned}
        self._free = {name: run for name, run in runs.items() if name not in self._same}
        self._indexes: dict[tuple[str, ...], dict[str, list[Run]]] = {}

    def take(self, run: Run) -> Run | None:
        """The stored run of the same command, files and plugins, if it has another name."""
        for stored in () if run.name in self._same else self._agreeing(run):
            if (
                stored.name in self._free
                and not stored.conflicts(run.config, run.chosen)
                and not stored.edited_plugins(run.revisions)
                and has_same_files(stored.name, stored, run.config)
                and (
                    self._folder.has_begun(stored)
                    or not changed_methods(stored.revisions, run.revisions)
                )
            ):
                del self._free[stored.name]
                digests = {k: v for k, v in run.revisions.items() if isinstance(v, str)}
                return replace(
                    stored,
                    config=stored.resumed(run.config),
                    revisions=digests | stored.revisions,
                    named_by=hashed(stored),
                    variant=run.variant,
                )
        return None

    def _agreeing(self, run: Run) -> list[Run]:
        """Those that agree on the settings that `run` names. An index keeps large sweeps quick."""
        names = tuple(run.chosen)

        def key(other: Run) -> str:
            config = without_places(other.config)
            return json.dumps([config.get(name) for name in names])

        if names not in self._indexes:
            self._indexes[names] = defaultdict(list)
            for stored in self._free.values():
                self._indexes[names][key(stored)].append(stored)
        return self._indexes[names][key(run)]
