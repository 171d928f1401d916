"""In format 1 a group of any size could be the worst. A finished run keeps its figures."""

from pathlib import Path

from wgdro_plugin.migrations._steps import Content, step

_FEWEST_ROWS = 5


@step("summary")
def mark_small_groups(summary: Content, path: Path) -> None:
    """Today's rule gives such a run other figures, so a sweep must not add runs to it."""
    groups = (g for name in ("val", "test") for g in (summary.get(name) or {}).get("groups") or ())
    if any(0.5 <= group["count"] < _FEWEST_ROWS for group in groups):
        summary["outdated"] = ["the rule for small groups"]
