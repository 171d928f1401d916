"""Train one model. The same command again resumes it."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from wgdro_plugin._flags import Parser
from wgdro_plugin._registry import load_plugins
from wgdro_plugin._render import text_table
from wgdro_plugin._settings import Job, Setting, typed
from wgdro_plugin.algorithms import ALGORITHM, ALGORITHMS, MODULES, algorithm_of
from wgdro_plugin.data._options import DATA_SETTINGS, DataOptions
from wgdro_plugin.groups import _options
from wgdro_plugin.groups._estimators import ESTIMATORS, with_estimators
from wgdro_plugin.training import _config

_USAGE = "wgdro train --data FILE --target COLUMN --attribute COLUMN [flags]"


def main(arguments: list[str]) -> None:
    parser = _parser(whole="--help_all" in arguments or bool(load_plugins()))
    if "--help_all" not in arguments and parser.parse_known_args(arguments)[1]:
        parser = _parser(whole=True)
    given = parser.given(arguments)
    output_dir = given.pop("output_dir")
    _config.resolve_config(given)  # a mistake is named before the slow imports

    with _importing():
        from wgdro_plugin.training._folder import RunFolder
        from wgdro_plugin.training._run import train_run
        from wgdro_plugin.training._summary import group_table

    folder = RunFolder(output_dir)
    config = folder.config_for(given)
    summary, was_complete = train_run(config, output_dir, chosen=given)
    if was_complete:
        print(f"The run in {output_dir} is already complete.")
    print(group_table(summary), *_remarks(summary), *_effects(summary), sep="\n")
    is_xrm = algorithm_of(config).estimator(config) == "xrm"
    if is_xrm and not typed(DataOptions, config).time_column:  # a window is no row of the table
        from wgdro_plugin.cli._inferred_groups import show_inferred_groups

        print(show_inferred_groups(config, folder.path, summary["note"]))
    print(f"Results are in {output_dir}")


@contextmanager
def _importing() -> Iterator[None]:
    """Modules are never garbage, and scanning them again and again costs a short run dearly."""
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():
            gc.freeze()
        gc.enable()


def _parser(whole: bool) -> Parser:
    """The `whole` one has the flags of every algorithm, and waits for torch to learn them."""
    parser = Parser("train", __doc__, usage=_USAGE)
    parser.add_argument("--output_dir", default="out", help="the run's folder (default: out)")
    names = dict.fromkeys([*MODULES, *(ALGORITHMS if whole else ())])
    algorithm = replace(ALGORITHM, help=", ".join(names))
    run = _config.run_settings()[len(DATA_SETTINGS) :]
    estimator = _options.estimator_setting("em_published", "few_label")
    groups = (*_options.DRO_SETTINGS, estimator, _options.HARD_ASSIGNMENTS)
    every = _config.all_settings() if whole else {}
    sections: dict[str, tuple[Setting, ...]] = {
        "more on the data": DATA_SETTINGS,
        "more on the run": tuple(algorithm if s is ALGORITHM else s for s in run),
        "more on the groups": (*with_estimators(groups), *ESTIMATORS["smoothing"].settings),
        "more on training": _config.TRAINING_SETTINGS,
    }
    listed = {setting.name for settings in sections.values() for setting in settings}
    plugins = [kind for kind in ALGORITHMS.values() if not kind._is_ours()] if whole else []
    of_plugins = {setting.name for kind in plugins for setting in kind.settings}
    sections["of single algorithms"] = tuple(
        replace(setting, common=Job.MODEL) if name in of_plugins else setting
        for name, setting in every.items()
        if name not in listed
    )
    for title, settings in sections.items():
        parser.add_settings(settings, title)
    return parser


def _effects(summary: dict[str, Any]) -> list[str]:
    if not (effects := summary.get("feature_effects")):
        return []
    unit = "log-odds" if summary["classes"] else "the target's units"
    target = typed(DataOptions, summary["config"]).target or "the target"
    rows = [["", e["column"], f"{e['effect']:.3g}", _direction(e, target)] for e in effects]
    heading = f"\nLargest feature effects, in {unit}, and their direction on average:"
    return [heading, text_table(rows, n_labels=4)]


def _direction(entry: dict[str, Any], target: str) -> str:
    feature, raises = entry["feature"], entry["direction"] == "raises"
    cause = feature if feature.startswith(f"{entry['column']}=") else f"higher {feature}"
    if entry["class"] is None:
        return f"{cause} {entry['direction']} {target}"
    return f"{cause} makes {target}={entry['class']} {'more' if raises else 'less'} likely"


def _remarks(summary: dict[str, Any]) -> list[str]:
    from wgdro_plugin.groups._report import noise_remark
    from wgdro_plugin.reports._words import Reading

    remarks = [f"\nSelected by {summary['selection']['description']}."]
    noise = noise_remark(summary)
    if report := summary.get("report"):
        remarks += Reading(report).headlines("Worst test group")
        if report["checked_rows"] and summary.get("identified_by") != "checked":
            noise = report["note"]  # only the report can weigh rows of unequal chances
    if not summary["classes"] and not typed(DataOptions, summary["config"]).task:
        remarks.append("The target is read as numbers. For class codes, add --task classification.")
    if summary["fits_on_validation"]:
        remarks.append("This algorithm fits on the validation rows, so their figures flatter it.")
    remarks += [noise, "" if summary["note"] else summary["test"].get("note", "")]
    if summary["group_estimation"] and "hard_assignments" in summary["config"]:
        smallest = summary["group_estimation"]["smallest_group"]
        remarks.append(
            f"The smallest training group, {smallest['name']}, was found with precision "
            f"{smallest['precision']:.1%} and recall {smallest['recall']:.1%}."
        )
    return [remark for remark in remarks if remark]
