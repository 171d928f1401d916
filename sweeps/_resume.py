"""Which of a sweep's runs its folder holds already, and whether the others may join them.

A run is known by the settings that the sweep names, the content of its data file and the code of
its plugins, so moved data keeps its runs. Changed images or answers stop the launch. The last
launch defines the sweep; other runs stay in the folder, for a later sweep that holds them.
"""

import logging
from collections import defaultdict
from collections.abc import Set
from contextlib import suppress
from dataclasses import fields, replace

from sweeps._folder import Run, SweepFolder
from sweeps._names import has_same_files, hashed
from wgdro_plugin import __version__
from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import typed
from wgdro_plugin.data._options import DataOptions
from wgdro_plugin.groups._by_group import UNVERIFIED_GROUPS
from wgdro_plugin.training._identity import (
    Identity,
    changed_methods,
    read_record,
    revisions_of,
    without_paths,
)
from wgdro_plugin.training._summary import read_summary


def with_stored_runs(planned: list[Run], folder: SweepFolder, ours: Set[str]) -> list[Run]:
    """`planned`, with the stored runs that it asks for under their own names and defaults.

    `ours` are the settings whose values come from a preset or from a default range of the search.
    """
    stored = _stored_runs(folder)
    runs = _matched(planned, stored, folder, frozenset())
    if superseded := ours & {name for run in stored.values() for name in run.superseded}:
        runs = _matched(runs, stored, folder, superseded)
    missing = [run for run in runs if not folder.is_done(run)]
    for run in filter(folder.has_begun, missing):
        _refuse(folder, run, changed_methods(run.revisions, revisions_of(run.config)))
    incomplete = {run.options.algorithm for run in missing}
    grown = {run.options.algorithm for run in missing if run.name not in stored}
    for run, today in zip(runs, planned, strict=True):
        if run.options.algorithm in grown:
            _refuse(folder, run, [f"the default {old}" for old in run.other_defaults(today.config)])
        if run.options.algorithm in incomplete and folder.is_done(run):
            summary = read_summary(folder.run_dir(run) / "summary.json")
            revisions = revisions_of(run.config, summary["test"]["groups_are"] in UNVERIFIED_GROUPS)
            _refuse(folder, run, changed_methods(summary["revisions"], revisions))
            _refuse(folder, run, summary.get("outdated", []))
    _check_data(folder, runs, {run.data for run in missing})
    pairs = ((run, today) for run, today in zip(runs, planned, strict=True) if run is not today)
    kept = {
        old.partition("=")[0] for run, today in pairs for old in run.other_defaults(today.config)
    }
    if kept:
        logging.getLogger(__name__).warning(
            f"{folder.path} keeps the defaults of {', '.join(sorted(kept))} that it began with. "
            "For today's, choose another output_dir"
        )
    return runs


def _refuse(folder: SweepFolder, run: Run, changed: list[str]) -> None:
    if changed:
        raise InputError(
            f"the sweep in {folder.path} cannot be continued: {changed[0]} has changed since its "
            f"run {run.name}, and one table must not mix the two. Choose another output_dir; "
            "`python -m sweeps report` still shows the finished runs"
        )


def _check_data(folder: SweepFolder, runs: list[Run], incomplete: set[str]) -> None:
    """A run's name covers neither images nor answers, nor the way that a version reads a file."""
    from wgdro_plugin.data.loaders._load import load_dataset

    checked = set()
    for run in runs:
        options = typed(DataOptions, run.config)
        data, has_more = run.data, options.image_column or options.labels
        if data in checked or not (has_more or data in incomplete):
            continue
        if not (folder.run_dir(run) / "config.json").exists():
            continue
        record = read_record(folder.run_dir(run))
        is_current = record.version == __version__
        if has_more if is_current else data in incomplete:
            checked.add(data)
            if not record.fingerprint.startswith(load_dataset(run.config).fingerprint()):
                changed = "an image or an answer" if is_current else "the way that its data is read"
                _refuse(folder, run, [changed])


def _stored_runs(folder: SweepFolder) -> dict[str, Run]:
    """Those of the folder's plan, and any others that have a folder in it."""
    runs = {run.name: run for run in folder.read_plan().runs} if folder.plan_file.exists() else {}
    for path in sorted(folder.path.glob("runs/*/config.json")):
        if (name := path.parent.name) not in runs:
            with suppress(InputError):  # a damaged one is reported if the sweep needs it
                record = read_record(path.parent)
                runs[name] = Run(name, **{f.name: vars(record)[f.name] for f in fields(Identity)})
    return runs


def _matched(
    runs: list[Run], stored: dict[str, Run], folder: SweepFolder, ignored: Set[str]
) -> list[Run]:
    """Each of `runs`, or the stored run of the same command, files and plugins."""
    taken, found = {run.name for run in runs}, list(runs)
    indexes: dict[tuple[str, ...], dict[str, list[Run]]] = {}  # they keep a large sweep quick
    for position, run in enumerate(runs):
        if run.name in stored:
            continue
        named = tuple(name for name in run.chosen if name not in ignored)
        if named not in indexes:
            indexes[named] = defaultdict(list)
            for other in stored.values():
                indexes[named][_values(other, named)].append(other)
        for other in indexes[named][_values(run, named)]:
            if other.name not in taken and _serves(other, run, folder, ignored):
                taken.add(other.name)
                found[position] = _adopted(other, run)
                break
    return found


def _values(run: Run, names: tuple[str, ...]) -> str:
    config = without_paths(run.config)
    return repr([config.get(name) for name in names])


def _serves(stored: Run, run: Run, folder: SweepFolder, ignored: Set[str]) -> bool:
    return (
        set(stored.conflicts(run.config, run.chosen)) <= ignored & set(stored.superseded)
        and not stored.edited_plugins(run.revisions)
        and has_same_files(stored.name, stored, run.config)
        and (folder.has_begun(stored) or not changed_methods(stored.revisions, run.revisions))
    )


def _adopted(stored: Run, run: Run) -> Run:
    """A plugin's digest is noted if it was not, so that the next edit shows."""
    digests = {name: value for name, value in run.revisions.items() if isinstance(value, str)}
    return replace(
        stored,
        config=stored.resumed(run.config),
        revisions=digests | stored.revisions,
        named_by=hashed(stored),
        variant=run.variant,
    )
