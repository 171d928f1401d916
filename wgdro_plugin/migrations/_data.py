"""Release 0.1.0 kept a fingerprint of the data as it read it, and none of the file itself."""

from typing import Any

from wgdro_plugin.migrations._steps import Content

_SPLITS = ("train", "val", "test")


def may_read_otherwise(summary: Content, about: Content, dataset: Any) -> bool:
    """Whether a fingerprint may differ from a finished run's although the file is the same.

    `about` is that of the run's checkpoint, and `dataset` today's, or None if it is refused.
    """
    if summary["packages"]["wgdro"] != "0.1.0":
        return False
    if dataset is None:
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
        or bool(summary["classes"]) != (dataset.numbers is None)
        or (has_first_splits and (_has_copies(dataset) or dataset.crossing is not None))
    )


def _columns(preprocessing: Content) -> list[tuple[str, str]]:
    columns = preprocessing.get("encoder", {}).get("columns", ())
    return [(column["name"], column["kind"]) for column in columns]


def _has_copies(dataset: Any) -> bool:
    """The first runs split a table row by row, even where rows repeat."""
    return len({row.tobytes() for row in dataset.inputs}) < len(dataset.inputs)
