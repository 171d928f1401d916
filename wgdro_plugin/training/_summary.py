"""The content of summary.json. It imports no torch, so reports can read it quickly."""

import json
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from wgdro_plugin import __version__
from wgdro_plugin._files import parsing
from wgdro_plugin._render import text_table
from wgdro_plugin._settings import Config
from wgdro_plugin.groups._by_group import worse_small_groups
from wgdro_plugin.migrations._steps import FORMAT, upgraded
from wgdro_plugin.reports._display import SMALL_GROUPS, number

_PACKAGES = ("torch", "torchvision", "timm", "wilds", "numpy", "scipy", "scikit-learn", "pandas")


def summary_header(config: Config) -> dict[str, Any]:
    packages = {"wgdro": __version__, "python": platform.python_version()}
    packages |= {name: metadata.version(name) for name in _PACKAGES}
    return {"format": FORMAT, "config": config, "packages": packages}


def read_summary(path: Path) -> dict[str, Any]:
    """A summary.json or audit.json, in today's form."""
    with parsing(path, "Delete it and run the same command again"):
        return upgraded("summary", dict(json.loads(path.read_bytes())), path)


def group_table(summary: dict[str, Any]) -> str:
    """The closing table of a run."""
    splits = [summary["val"], summary["test"]]
    figure = "error" if "average_error" in splits[0] else "accuracy"
    cells = [{group["name"]: group for group in split["groups"]} for split in splits]
    first = "group" if figure == "accuracy" else "error (RMSE) of"
    rows = [[first, *(f"{s} ({summary[s]['groups_are']})" for s in ("val", "test"))]]
    trained = (group["name"] for group in summary["train"]["groups"])

    def cell(group: dict[str, Any] | None) -> str:
        if group is None:
            return "-"
        mark = " *" if group.get("too_small") else "  "
        return f"{number(group[figure], figure)} of {group['count']:5.0f}{mark}"

    def add(name: str, values: list[float | None]) -> None:
        rows.append([name, *(number(value, figure) + " " * 11 for value in values)])

    for name in dict.fromkeys([*cells[1], *cells[0], *trained]):
        rows.append([name, *(cell(groups.get(name)) for groups in cells)])
    worst = [split[f"worst_group_{figure}"] for split in splits]
    add("worst group", worst)
    with_small = [_worst_with_small(split, figure) for split in splits]
    if with_small != worst:
        add("worst group, with *", with_small)
    for key in ("average", "train_weighted"):
        add(key.replace("_", " "), [split[f"{key}_{figure}"] for split in splits])
    has_small = any(g.get("too_small") for split in splits for g in split["groups"])
    return text_table(rows) + f"\n{SMALL_GROUPS}" * has_small


def _worst_with_small(split: dict[str, Any], figure: str) -> float | None:
    worst = split[f"worst_group_{figure}"]
    worse = [] if worst is None else worse_small_groups(split["groups"], figure, worst)
    return worse[0][figure] if worse else worst
