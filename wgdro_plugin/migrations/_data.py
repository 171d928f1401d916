"""Release 0.1.0 kept a fingerprint of the data as it read it, and none of the file itself."""

import logging
from pathlib import Path
from typing import Any

from wgdro_plugin.migrations._steps import Content

_FILES = ("data", "labels", "memberships")
_SPLITS = ("train", "val", "test")


def excuses_other_data(
    run: Path, summary: Content, about: Content, config: Content, dataset: Any
) -> bool:
    """Whether a fingerprint may differ from a finished run's although the files are the same.

    If so, it warns. `about` is that of the run's checkpoint. `config` and `dataset` are today's;
    None if it is refused.
    """
    if excuses := _may_read_otherwise(run, summary, about, config, dataset):
        logging.getLogger(__name__).warning(
            "wgdro 0.1.0 made this run. It read the data otherwise, or the data has changed. For "
            "figures on the data as it is now, choose another output_dir"
        )
    return excuses


def _may_read_otherwise(
    run: Path, summary: Content, about: Content, config: Content, dataset: Any
) -> bool:
    files = {name: Path(config[name]) for name in _FILES if config.get(name)}
    if summary["packages"]["wgdro"] != "0.1.0" or not all(map(Path.exists, files.values())):
        return False
    begun = (run / "config.json").stat().st_mtime
    untouched = [
        config[name] == summary["config"].get(name) and path.stat().st_ctime < begun
        for name, path in files.items()
    ]
    if dataset is None or (untouched and all(untouched)):
        return True
    counts = [summary[name]["count"] for name in _SPLITS]
    today = [int((dataset.split == name).sum()) for name in _SPLITS]
    if sum(counts) - sum(today) not in (0, int((dataset.split == "unused").sum())):
        return False
    stored = about["preprocessing"]
    has_first_splits = "encoder" in stored and "notation" not in stored["reading"]
    return (
        counts != today
        or not hasattr(dataset.inputs, "shape")  # images and texts
        or _columns(stored) != _columns(dataset.preprocessing)
        or stored.get("gap_columns") != dataset.preprocessing.get("gap_columns")
        or bool(summary["classes"]) != (dataset.numbers is None)
        or (has_first_splits and (_has_copies(dataset) or dataset.crossing is not None))
    )


def _columns(preprocessing: Content) -> list[tuple[str, str]]:
    columns = preprocessing.get("encoder", {}).get("columns", ())
    return [(column["name"], column["kind"]) for column in columns]


def _has_copies(dataset: Any) -> bool:
    """The first runs split a table row by row, even where rows repeat."""
    return len({row.tobytes() for row in dataset.inputs}) < len(dataset.inputs)
