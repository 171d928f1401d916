"""Format 1 named a group "0 / s3". A sweep compares its old and new runs by these names."""

from pathlib import Path
from typing import Any

from wgdro_plugin.migrations._steps import Content, step

_NAMING = ("name", "group", "worst_group", "group_names")


@step("summary")
def name_the_columns(summary: Content, path: Path) -> None:
    from wgdro_plugin.data._observed import group_name

    config = summary.get("config", {})
    columns = [config.get("target") or "y", *(config.get("attribute") or ["attribute"])]
    classes, names = summary.get("classes") or (), {}
    for label in classes:
        for value in ("majority", "minority"):  # XRM's
            names[f"{label} / {value}"] = group_name(columns[:1], label, value)
        for value in summary.get("attribute_values") or ():
            names[f"{label} / {value}"] = group_name(columns, label, value)

    def renamed(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {k: renamed(v, k) for k, v in value.items()}
        if isinstance(value, list):
            return [renamed(item, key) for item in value]
        return names.get(value, value) if key in _NAMING else value

    summary |= renamed(summary, "")
