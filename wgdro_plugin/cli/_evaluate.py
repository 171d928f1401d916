"""Report on any model's predictions by group, seeing through noisy or missing attribute labels."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import remove_file, write_json, written_together
from wgdro_plugin._flags import Parser
from wgdro_plugin._overwriting import check_folder
from wgdro_plugin._settings import SEED, Condition, Config, Job, Setting, resolve
from wgdro_plugin.data._options import DATA_SETTINGS, LABELS, is_table, takes_answers
from wgdro_plugin.groups._options import NOISE_MODEL_SETTINGS
from wgdro_plugin.tables import READING_SETTINGS
from wgdro_plugin.training._config import N_COMPONENTS

_EVIDENCE = ("attribute", "votes", "proxy", "checked", "known", "labels")
_OF_TRAIN = {
    *("target", "task", "attribute", "bins", "split_column", "drop"),
    *("subject", "as_feature", "votes", "proxy", "checked", "known"),
    *("image_column", "text_column", "backbone", "image_size"),
    *(setting.name for setting in READING_SETTINGS),
}
_SETTINGS = (
    replace(DATA_SETTINGS[0], help="a table of targets, predictions, attributes and features"),
    Setting(
        "prediction",
        str,
        "prediction",
        "the column of predicted classes or numbers",
        common=Job.PREDICTIONS,
    ),
    Setting(
        "baseline",
        str,
        None,
        "the column of another model's predictions, to compare with",
        common=Job.PREDICTIONS,
    ),
    Setting(
        "check",
        int,
        None,
        "choose this many rows to check, and write label.html and answers.csv, for --labels",
        within="[1, inf)",
        common=Job.PREDICTIONS,
    ),
    Setting(
        "score",
        list,
        None,
        "for the AUC and calibration: one class's column of two, or one for each class, "
        "matched by name (default: the probability_* columns)",
        common=Job.PREDICTIONS,
    ),
    Setting(
        "positive",
        str,
        None,
        "the positive class of two (default: the last in order)",
        common=Job.PREDICTIONS,
    ),
    Setting(
        "split",
        str,
        None,
        "score only these rows (default: test, where some rows are marked train)",
        choices=("train", "val", "test", "all"),
    ),
    *(setting for setting in DATA_SETTINGS if setting.name in _OF_TRAIN),
    replace(LABELS, help="the answers.csv of --check, `wgdro label` or `wgdro audit`, filled in"),
    Setting(
        "test_groups", str, "denoised", "given: trust the labels", choices=("denoised", "given")
    ),
    *NOISE_MODEL_SETTINGS,
    replace(
        N_COMPONENTS, only=Condition("when denoising", lambda c: c["test_groups"] == "denoised")
    ),
    Setting(
        "zero_shot_model",
        str,
        None,
        "put each slice of images into words, with a model such as google/siglip-base-patch16-224",
        only=Condition(
            "to images without an attribute", lambda c: c.get("image_column") and _seeks_slices(c)
        ),
    ),
    SEED,
)


def _seeks_slices(config: Config) -> bool:
    return not any(map(config.get, _EVIDENCE)) and config.get("test_groups") != "given"


def main(arguments: list[str]) -> None:
    usage = "wgdro evaluate --data FILE --target COLUMN --prediction COLUMN --attribute COLUMN"
    parser = Parser("evaluate", __doc__, usage=usage)
    parser.add_argument("--output_dir", default="evaluation", help="(default: evaluation)")
    parser.add_argument("--json", action="store_true", default=None, help="print report.json")
    parser.add_settings(_SETTINGS)
    given = parser.given(arguments)
    if not is_table(given):
        raise InputError("name a table of targets, predictions and attributes with --data")
    config = resolve(_SETTINGS, given)
    if config["test_groups"] == "given":
        features = ("image_column", "text_column", "backbone", "drop", "noise_model", "noise_rate")
        parser.refuse(given, "with --test_groups given", only=(*features, "as_feature"))
    check_folder(given["output_dir"], "wgdro evaluate")
    if given.get("check"):
        if not takes_answers(config):
            raise InputError("rows are checked for one attribute. Give --attribute one column")
        check_folder(given["output_dir"], "wgdro evaluate --check")

    from wgdro_plugin._runtime import SHOW_PROGRESS
    from wgdro_plugin.cli._evaluated_table import EvaluatedTable
    from wgdro_plugin.cli._evaluation import evaluate
    from wgdro_plugin.cli._found_slices import write_slices

    SHOW_PROGRESS.set(True)
    folder, table = Path(given["output_dir"]), EvaluatedTable.read(config)
    with written_together():
        report, asked = evaluate(table, folder)
        write_json(folder / "report.json", report.to_dict())
        report.to_html(
            folder / "report.html", f"{config['prediction']} in {Path(config['data']).name}"
        )
        for outdated in ("slices.json", "slices.html"):
            remove_file(folder / outdated)
        slices = write_slices(table, folder) if _seeks_slices(config) else ""
    if given.get("json"):
        print(json.dumps(report.to_dict(), indent=2))
    else:
        print(report, f"report.html and report.json are in {folder}", sep="\n")
    if asked or slices:
        print(asked or slices, file=sys.stderr if given.get("json") else sys.stdout)
