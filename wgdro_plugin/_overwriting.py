"""A command replaces only its own kind of output, which it knows by the content."""

import csv
import re
import struct
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path

from wgdro_plugin._errors import InputError

Signature = Callable[[Path], bool]
_START_BYTES = 1 << 20


def check_file(path: str | Path, is_own: Signature, command: str, flag: str = "--output") -> None:
    """Refuse to write where anything else lies. Call it before the work."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder, where `{command}` writes a file. Change {flag}")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_own(path))):
        raise InputError(
            f"{path} exists and is no output of `{command}`, so it is left as it is. "
            f"Choose another {flag}, or move it away"
        )


def check_folder(folder: str | Path, command: str) -> None:
    """`check_file` for all that `command` writes to its output_dir."""
    if Path(folder).is_file():
        raise InputError(f"{folder} is a file. Choose another --output_dir")
    for name, is_own in _FOLDERS[command].items():
        check_file(Path(folder, name), is_own, command, "--output_dir")


def is_predictions(path: Path) -> bool:
    before = _columns_before_prediction(path)
    return before is not None and _numbers_its_rows(before)


def is_tree_predictions(path: Path, keep: Collection[str]) -> bool:
    """Numbers beside other columns than those of `keep` could be anyone's table."""
    before = _columns_before_prediction(path)
    if before is None or _numbers_its_rows(before):
        return before is not None and set(before) <= set(keep)
    return set(before) <= set(keep) or _header(path)[-1] != "prediction"


def is_features_file(path: Path) -> bool:
    return '"preprocessing"'.encode("utf-32-le") in _array_start(path, "about")


def is_tree_model(path: Path) -> bool:
    return b'"regret_weight"' in _array_start(path, "header")


def is_onnx_model(path: Path) -> bool:
    return _start(path)[2:9] == b"\x12\x05wgdro"  # its producer, after the format's version


def is_onnx_preprocessing(path: Path) -> bool:
    return _starts(r'\{\s*"exported_by": "wgdro"')(path)


def is_sweep_figure(path: Path) -> bool:
    report = (
        (path.parents[1] / name, is_own) for name, is_own in _FOLDERS["sweeps report"].items()
    )
    is_beside_report = any(file.is_file() and is_own(file) for file, is_own in report)
    return is_beside_report and b"Matplotlib" in path.read_bytes()


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def _text(path: Path) -> str:
    return _start(path).decode("utf-8-sig", "replace").replace("\r\n", "\n")


def _starts(pattern: str) -> Signature:
    return lambda path: re.match(pattern, _text(path)) is not None


def _page(title: str, words: str = "") -> Signature:
    return _starts(rf"\s*<!doctype html>[\s\S]*?<title>{title}[\s\S]*{re.escape(words)}")


def _header(path: Path) -> list[str]:
    try:
        return next(csv.reader([_text(path).partition("\n")[0]]), [])
    except csv.Error:
        return []


def _columns_before_prediction(path: Path) -> list[str] | None:
    """None unless the header ends in the columns of a model's results."""
    header = _header(path)
    while header and header[-1].startswith(("probability_", "score_")):
        header.pop()
    return header[:-1] if header[-1:] == ["prediction"] else None


def _numbers_its_rows(columns: list[str]) -> bool:
    return columns[:2] in (["row"], ["row", "line"], ["row", "after_line"], ["row", "path"])


def _array_start(path: Path, name: str) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
            return file.read(_START_BYTES)
    except Exception:  # zipfile and each decompressor have their own kinds
        return b""


def _is_submission(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return all(name.endswith("best_pred.csv") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


def _is_demo_plot(path: Path) -> bool:
    start = _start(path)
    return start[16:24] == struct.pack(">II", 1235, 494) and b"Matplotlib" in start  # its pixels


_PLOT_HEADING = "with 95% intervals</h2>"
_LABEL_PAGE = {"label.html": _page("Label: ")}  # the answers.csv beside it is merged, not replaced
_FOLDERS: dict[str, dict[str, Signature]] = {
    "wgdro train": {"report.html": _page("Test rows of ", _PLOT_HEADING)},
    "wgdro train --algorithm XRM": {
        "groups.csv": _starts(r"row,group\b"),
        "groups.html": _page("Groups found: "),
    },
    "wgdro evaluate": {
        "report.html": _page("(?!Test rows of ).+ in ", _PLOT_HEADING),
        "report.json": _starts(r'\{\s*"format": \d+,\s*"rows": \d+,\s*"worst_group": '),
        "slices.html": _page("Slices of "),
        "slices.json": _starts(r'\{\s*"format": \d+,\s*"rows_searched": '),
    },
    "wgdro evaluate --check": _LABEL_PAGE,
    "wgdro label": _LABEL_PAGE,
    "wgdro audit": {
        "audit.html": _page("Label audit: "),
        "audit.json": _starts(r'\{\s*"format": \d+,\s*"config": [\s\S]*"attribute_values"'),
        "wrong_labels.csv": _starts("rank,row,.*,probability_wrong\n"),
        "wrong_classes.csv": _starts("rank,row,.*,probability_wrong\n"),
        "to_label.csv": _starts("rank,row,.*,usefulness\n"),
        **_LABEL_PAGE,
    },
    "wgdro demo": {"demo.png": _is_demo_plot},
    "wgdro leaderboard": {"submission.zip": _is_submission},
    "sweeps report": {
        "report.html": _page("", "<summary>Seeds, selection and missing runs"),
        "report.md": _starts(r"### .*\n\n\| method \| selection \|"),
        "report.tex": _starts(r"% Needs \\usepackage\{booktabs\}"),
        "report.csv": _starts("dataset,method,setting,metric,"),
        "runs.csv": _starts("run,dataset,method,setting,"),
    },
}
