"""Format 1 gave a rate that could not be identified as 0.0, which reads as clean labels."""

from pathlib import Path

from wgdro_plugin.migrations._steps import Content, step


def was_unknown(identifiable: object, interval: object) -> bool:
    """A rate that the user stated has no interval."""
    return identifiable is False and interval is not None


@step("summary")
def blank_the_rate(figures: Content, path: Path) -> None:
    for part in (figures, *(figures.get("by_attribute") or {}).values()):
        if was_unknown(part.get("identifiable"), part.get("estimated_noise_rate_interval")):
            part["estimated_noise_rate"] = None


@step("memberships")
def blank_the_rate_of_the_memberships(arrays: Content, path: Path) -> None:
    blank_the_rate(arrays["figures"], path)
