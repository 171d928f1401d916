"""DomainBed's output folders as results.

Runs on our datasets are read from their summary.json. Stock datasets use DomainBed's
training-domain validation, with a column for each test environment and one for their mean.
"""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from sweeps._report._metrics import AVERAGE
from sweeps._report._results import Result, read_records
from sweeps._roles import column_settings
from wgdro_plugin._errors import InputError
from wgdro_plugin.data.noise._simulation import NOISE_SETTINGS, noise_settings
from wgdro_plugin.training._summary import read_summary

_RULE = {
    "rule": "training_domain",
    "description": "DomainBed's mean validation accuracy over the training domains",
}
_LABEL_DEFAULTS = {setting.name: setting.default for setting in NOISE_SETTINGS}
_RUN_ARGUMENTS = ("task", "steps", "holdout_fraction", "uda_holdout_fraction", "checkpoint_freq")


def domainbed_results(folders: list[Path]) -> tuple[list[Result], list[str]]:
    """The runs with one test environment, and notes on the others."""
    results, empty, others = [], [], 0
    repeats: dict[str, list[tuple[Result, int]]] = defaultdict(list)
    for folder in folders:
        records = _last_start(read_records(folder))
        try:
            if not records:
                empty.append(folder.name)
            elif len(records[0]["args"]["test_envs"]) > 1:
                others += 1
            else:
                results.append(result := _result(folder, records))
                identity = [result.dataset, result.method, result.seed, result.settings]
                repeats[repr(identity)].append((result, records[0]["args"]["seed"]))
        except KeyError as error:
            raise InputError(
                f"{folder / 'results.jsonl'} lacks {error}, so DomainBed did not write it. "
                "Move that folder away"
            ) from error
    _separate_repeats(list(repeats.values()))
    for name in {name for result in results for name in result.settings["row"]}:
        for result in results:
            result.settings["row"].setdefault(name, None)
    notes = [f"Missing, with no record yet: {', '.join(empty)}."] if empty else []
    if others:
        notes.append(f"{others} runs with several test environments are not used.")
    return sorted(results, key=_order), notes


def _last_start(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A run that starts again in its folder appends to the records of its earlier try."""
    starts = [index for index, record in enumerate(records) if record.get("step") == 0]
    return records[max(starts, default=0) :]


def _result(folder: Path, records: list[dict[str, Any]]) -> Result:
    arguments, (test,) = records[0]["args"], records[0]["args"]["test_envs"]
    given = json.loads(arguments["hparams"] or "{}")
    labels = {s.name: s.parse(given[s.name]) for s in noise_settings() if s.name in given}
    from_file = arguments["dataset"] == "GroupedFile"
    result = Result(
        path=folder,
        dataset=Path(arguments["data_dir"]).stem if from_file else arguments["dataset"],
        method=arguments["algorithm"],
        algorithm=arguments["algorithm"],
        seed=str(arguments["trial_seed"]),
        settings={
            "table": {"data_dir": arguments["data_dir"]} if from_file else {},
            "column": _LABEL_DEFAULTS | labels | {"test_env": test},
            "row": {name: given[name] for name in sorted(given) if name not in column_settings()}
            | {name: arguments.get(name) for name in _RUN_ARGUMENTS},
            "tuned": {"hparams_seed": arguments["hparams_seed"]},
        },
    )
    result.curve = [(r["step"], _training_domain_score(folder, r, test)) for r in records]
    summary = folder / "summary.json"
    if summary.exists() and "test" in read_summary(summary):  # as it is on our datasets
        result.read_summary()
        result.revisions |= {"wgdro": result.version}  # for the adapter itself
        return result
    if (folder / "done").exists():
        best = max(range(len(records)), key=[score for _, score in result.curve].__getitem__)
        step, score = result.curve[best]
        result.state, result.selection = "done", _RULE | {"score": score, "step": step}
        result.figures = {AVERAGE: records[best][f"env{test}_in_acc"]}
    return result


def _training_domain_score(folder: Path, record: dict[str, Any], test: int) -> float:
    keys = [f"env{index}_out_acc" for index in range(len(record)) if index != test]
    if scores := [record[key] for key in keys if key in record]:
        return fmean(scores)
    raise InputError(f"{folder} has no validation accuracy to select by. Move that folder away")


def _separate_repeats(repeats: list[list[tuple[Result, int]]]) -> None:
    """Runs that differ only in --seed are repeats; choosing among them would flatter a method."""
    if any(len({seed for _, seed in same}) > 1 for same in repeats):
        for same in repeats:
            for position, (result, _) in enumerate(sorted(same, key=lambda pair: pair[1])):
                result.seed += f".{position}"


def _order(result: Result) -> tuple[Any, ...]:
    column = result.settings["column"]
    noise = (column["group_noise"] != "none", column["group_noise"], column["class_noise"])
    method = (result.algorithm != "ERM", result.algorithm)
    position = (column["test_env"], result.seed, result.settings["tuned"]["hparams_seed"])
    return result.dataset, *method, *noise, -column["labeled_fraction"], *position
