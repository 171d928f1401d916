"""Write a trained run as one ONNX file, and check it against `wgdro predict`."""

import json
from argparse import RawDescriptionHelpFormatter
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from wgdro_plugin._errors import InputError
from wgdro_plugin._files import atomic_write, remove_file, write_json, written_together
from wgdro_plugin._flags import Parser
from wgdro_plugin._overwriting import check_file, is_onnx_model, is_onnx_preprocessing

if TYPE_CHECKING:
    from wgdro_plugin.export._run import Exported

_PACKAGES = ("onnx", "onnxruntime", "onnxscript")
_MAX_NAMED = 12
_DETAILS = """\
The file needs ONNX Runtime 1.22 or later. Its outputs are `prediction` (text, or a number) and
`probabilities`, in the order of `classes` in its metadata. Its inputs are:

  a table          one for each feature column, by name
    numbers        float64, since float32 would move rows across a tree's thresholds; NaN or a
                   code such as -999 is missing
    categories     text, in any case and spacing; "" and NA are missing. Unlike `predict`, it does
                   not warn of an unseen value or a lost column, nor take 1e3 for 1000
    true or false  text: true, false, yes, no, 1 or 0
    dates          text: YYYY-MM-DD, with any HH:MM or HH:MM:SS in UTC
  a features file  features, float64
  images           pixel_values, float32
  text             input_ids and attention_mask, int64. A text is cut to what the encoder reads at
                   once, whereas `predict` reads all of it

Infinity, or another truth value or form of date, stops the runtime with the column's name. Images
and text are prepared by you, as model.preprocessing.json states.

Nothing is written unless the file gives `predict`'s classes, and its probabilities within 0.001
(numbers: 0.001 standard deviations), on made-up rows and on some of the run's data. With trees on
a backbone, rounding may change one row in eight. A forecast, a backbone of 2 GB or more, and one
that torch's exporter cannot follow are refused.
"""


def main(arguments: list[str]) -> None:
    parser = Parser("export", __doc__, usage="wgdro export --run_dir DIR --output model.onnx")
    parser.epilog, parser.formatter_class = _DETAILS, RawDescriptionHelpFormatter
    parser.add_argument("--run_dir", required=True, help="the output_dir of a finished run")
    parser.add_argument("--output", default="model.onnx", help="(default: model.onnx)")
    parser.add_argument(
        "--without_backbone",
        action="store_true",
        help="take a frozen backbone's features, as `wgdro embed` writes them, not images or text",
    )
    given = parser.given(arguments)
    output = Path(given["output"])
    if output.suffix.lower() != ".onnx":
        raise InputError(f"the output {output} must end in .onnx")
    beside = output.with_suffix(".preprocessing.json")
    check_file(output, is_onnx_model, "wgdro export")
    check_file(beside, is_onnx_preprocessing, "wgdro export")
    if missing := [name for name in _PACKAGES if not find_spec(name)]:
        raise InputError(
            f"exporting needs the extra 'onnx'. Install it: pip install {' '.join(missing)}"
        )

    from wgdro_plugin.export._run import export_run

    exported = export_run(given["run_dir"], given["without_backbone"])
    with written_together(), atomic_write(output) as file:
        file.write(exported.model)
        if exported.preprocessing:
            write_json(beside, {"exported_by": "wgdro", **exported.preprocessing})
        else:
            remove_file(beside)
    print(f"Wrote {output} ({len(exported.model) / 1e3:,.0f} kB).", *_ends(exported), sep="\n")
    if exported.preprocessing:
        steps = enumerate(exported.preprocessing["steps"], 1)
        print(f"Preprocessing, also in {beside}:", *(f"  {i}. {s}" for i, s in steps), sep="\n")
    print(_verdict(exported))


def _ends(exported: "Exported") -> list[str]:
    lines = ["Inputs:"]
    for kind in dict.fromkeys(exported.inputs.values()):
        names = [name for name, own in exported.inputs.items() if own == kind]
        lines.append(f"  {_some(names)}: {kind}")
    if not exported.classes:
        return [*lines, "Outputs:", "  prediction: float64, in the target's units"]
    order = _some([json.dumps(name, ensure_ascii=False) for name in exported.classes])
    kind = "calibrated" if exported.is_calibrated else "not calibrated, as the run is not"
    outputs = ["  prediction: text", f"  probabilities: float64, {kind}, of {order}"]
    return [*lines, "Outputs:", *outputs]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_NAMED:,} more" * (len(names) > _MAX_NAMED)
    return ", ".join(names[:_MAX_NAMED]) + more


def _verdict(exported: "Exported") -> str:
    check = exported.check
    rows = f"{check.n_rows - check.n_real:,} made-up rows"
    if check.n_real:
        rows = f"{check.n_real:,} rows of the run's data and {rows}"
    within = f"within {max(check.largest_difference, 1e-6):.6f}"
    result = f"the same classes, and probabilities {within}"
    if not exported.classes:
        result = f"the same numbers, {within} standard deviations of the target"
    if check.n_differing:
        result += f", but for {check.n_differing} that rounding moved across a tree's threshold"
    return f"Checked on ONNX Runtime against `wgdro predict`, on {rows}: {result}."
