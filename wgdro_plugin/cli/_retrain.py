"""Turn a slice that `wgdro evaluate` found into an attribute, train on it, and compare.

Any other flag goes to `wgdro train`, such as --model boosted.
"""

from pathlib import Path

from wgdro_plugin._errors import InputError
from wgdro_plugin._flags import Parser


def main(arguments: list[str]) -> None:
    usage = "wgdro retrain --evaluation DIR --slice NUMBER [flags]"
    parser = Parser("retrain", __doc__, usage=usage)
    parser.add_argument(
        "--evaluation", default="evaluation", help="evaluate's output_dir (default: evaluation)"
    )
    parser.add_argument("--slice", type=int, default=1, help="its number (default: 1)")
    parser.add_argument(
        "--values",
        nargs=2,
        metavar=("LIKE", "UNLIKE"),
        help="names for what the slice's rows share and for its opposite, such as land water",
    )
    parser.add_argument("--labels", help="the answers.csv that the page saved")
    parser.add_argument("--output_dir", help="(default: slice_NUMBER in the evaluation's folder)")
    given, for_train = parser.parse_known_args(arguments)
    if not (found := Path(given.evaluation, "slices.json")).is_file():
        raise InputError(
            f"there is no {found}. Name the output_dir of a `wgdro evaluate` without an attribute"
        )

    from wgdro_plugin.cli._retraining import Retraining

    folder = Path(given.output_dir or Path(given.evaluation, f"slice_{given.slice}"))
    Retraining.of(found, given.slice, folder, for_train).run(given.values, given.labels, arguments)
