"""Apply a trained run, with its preprocessing, to new rows, images or text."""

import os

from wgdro_plugin._errors import InputError
from wgdro_plugin._flags import Parser
from wgdro_plugin._overwriting import check_file, is_predictions
from wgdro_plugin._settings import Setting, resolve, typed
from wgdro_plugin.data._options import DataOptions, absolute_path, is_image_folder, is_table
from wgdro_plugin.tables import REREADING_SETTINGS

_SETTINGS = (
    Setting(
        "data", str, None, "a table, a folder of images or a features file", normalize=absolute_path
    ),
    Setting("image_column", str, None, "the column of paths, if it is not named as in training"),
    Setting("text_column", str, None, "the column of text, if it is not named as in training"),
    Setting("keep", list, None, "columns to copy into the output, such as a label"),
    *REREADING_SETTINGS,
)


def main(arguments: list[str]) -> None:
    parser = Parser("predict", __doc__, usage="wgdro predict --run_dir DIR --data FILE [flags]")
    parser.add_argument("--run_dir", required=True, help="the output_dir of a finished run")
    parser.add_argument("--output", default="predictions.csv", help="(default: predictions.csv)")
    parser.add_settings(_SETTINGS)
    given = parser.given(arguments)
    config, output = resolve(_SETTINGS, given), given["output"]
    data = typed(DataOptions, config).data
    if not data:
        raise InputError("name the new data with --data")
    if os.path.realpath(output) == os.path.realpath(data):
        raise InputError("the output would replace the data. Choose another --output")
    if not is_table(config) or (is_image_folder(data) and "keep" not in given):
        parser.refuse(given, "without a table", but=("data", "run_dir", "output"))
    check_file(output, is_predictions, "wgdro predict")

    from wgdro_plugin.tables import write_csv
    from wgdro_plugin.training._prediction import predict_table

    predictions = predict_table(given["run_dir"], config)
    write_csv(predictions, output)
    print(f"Wrote {len(predictions):,} predictions to {output}.")
