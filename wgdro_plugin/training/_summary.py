"""The content of summary.json. It imports no torch, so reports can read it quickly."""

import json
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from wgdro_plugin import __version__
from wgdro_plugin._errors import InputError
from wgdro_plugin._files import check_format
from wgdro_plugin._settings import Config

FORMAT = 1  # of every file in a run's folder
_PACKAGES = ("torch", "torchvision", "timm", "wilds", "numpy", "scipy", "scikit-learn", "pandas")


def summary_header(config: Config) -> dict[str, Any]:
    packages = {"wgdro": __version__, "python": platform.python_version()}
    packages |= {name: metadata.version(name) for name in _PACKAGES}
    return {"format": FORMAT, "config": config, "packages": packages}


def read_json(path: Path) -> dict[str, Any]:
    """A run's config.json or summary.json."""
    try:
        content = dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged. Delete it and run the same command again") from error
    check_format(path, content.get("format"), FORMAT)
    return content


def group_table(summary: dict[str, Any]) -> str:
    """The closing table of a run."""
    splits = [summary["val"], summary["test"]]
    cells = [{group["name"]: group for group in split["groups"]} for split in splits]
    rows = [["group", *(f"{s} ({summary[s]['groups_are']})" for s in ("val", "test"))]]
    trained = (group["name"] for group in summary["train"]["groups"])
    for name in dict.fromkeys([*cells[1], *cells[0], *trained]):
        groups = [cell.get(name) for cell in cells]
        rows.append(
            [name, *(f"{g['accuracy']:.1%} of {g['count']:5.0f}" if g else "-" for g in groups)]
        )
    for key in ("worst_group", "average", "train_weighted"):
        values = [split[f"{key}_accuracy"] for split in splits]
        rows.append(
            [key.replace("_", " "), *("-" if v is None else f"{v:.1%}{'':9}" for v in values)]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        f"{name:<{widths[0]}}  {val:>{widths[1]}}  {test:>{widths[2]}}".rstrip()
        for name, val, test in rows
    )
