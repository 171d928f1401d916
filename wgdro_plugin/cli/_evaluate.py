"""Report on any model's predictions by group, seeing through noisy or missing attribute labels."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import write_json, written_together
from wgdro_plugin._flags import Parser
from wgdro_plugin._overwriting import check_folder
from wgdro_plugin._settings import SEED, Condition, Job, Setting, resolve
from wgdro_plugin.cli._found_slices import ZERO_SHOT_MODEL, write_slices
from wgdro_plugin.data._options import DATA_SETTINGS, is_table, takes_answers
from wgdro_plugin.groups._options import NOISE_MODEL_SETTINGS
from wgdro_plugin.tables import READING_SETTINGS
from wgdro_plugin.training._config import N_COMPONENTS

_OF_TRAIN = {
    *("target", "task", "attribute", "bins", "split_column", "drop", "labels"),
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
    Setting(
        "test_groups", str, "denoised", "given: trust the labels", choices=("denoised", "given")
    ),
    *NOISE_MODEL_SETTINGS,
    replace(
        N_COMPONENTS, only=Condition("when denoising", lambda c: c["test_groups"] == "denoised")
    ),
    ZERO_SHOT_MODEL,
    SEED,
)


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
    from wgdro_plugin.cli._evaluation import evaluate_table

    SHOW_PROGRESS.set(True)
    folder = Path(given["output_dir"])
    with written_together():
        report, asked = evaluate_table(config, folder)
        write_json(folder / "report.json", report.to_dict())
        report.to_html(
            folder / "report.html", f"{config['prediction']} in {Path(config['data']).name}"
        )
        slices = write_slices(config, folder)
    if given.get("json"):
        print(json.dumps(report.to_dict(), indent=2))
    else:
        print(report, f"report.html and report.json are in {folder}", sep="\n")
    if asked or slices:
        print(asked or slices, file=sys.stderr if given.get("json") else sys.stdout)
