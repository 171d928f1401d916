"""Format 1 named a group "0 / s3". A sweep compares its old and new runs by these names."""

import re
from pathlib import Path
from typing import Any

from wgdro_plugin.migrations._steps import Content, step

_NAMING = ("name", "group", "worst_group", "group_names")


@step("summary")
def name_the_columns(summary: Content, path: Path) -> None:
    config = summary.get("config", {})
    target, attributes = config.get("target") or "y", config.get("attribute") or ["attribute"]
    values = {value: value for value in ("majority", "minority")}  # XRM's
    for value in summary.get("attribute_values") or ():
        parts = zip(attributes, value.split(", ", len(attributes) - 1), strict=False)
        values[value] = value if re.match(r"\w+=", value) else ", ".join(map("=".join, parts))
    names = {
        f"{label} / {old}": f"{target}={label}, {new}"
        for label in summary.get("classes") or ()
        for old, new in values.items()
    }

    def renamed(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {k: renamed(v, k) for k, v in value.items()}
        if isinstance(value, list):
            return [renamed(item, key) for item in value]
        return names.get(value, value) if key in _NAMING else value

    summary |= renamed(summary, "")
