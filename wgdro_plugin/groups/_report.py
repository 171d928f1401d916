"""An estimate's figures as stored, and in words. Reports read it, so it imports nothing heavy."""

import math
from typing import Any

from wgdro_plugin.groups._estimate import GroupEstimate

_ASSUMPTIONS = (
    "This assumes that mistakes follow the noise model and ignore the class, and that a label "
    "which clear features contradict is a mistake."
)


def estimate_figures(estimate: GroupEstimate) -> dict[str, Any]:
    rate, interval = estimate.noise_rate, estimate.noise_rate_interval
    transition = estimate.transition
    parts = {name: estimate_figures(part) for name, part in (estimate.by_attribute or {}).items()}
    return {
        "estimated_noise_rate": None if rate is None or math.isnan(rate) else rate,
        "estimated_noise_rate_interval": None if interval is None else list(interval),
        "identifiable": estimate.identifiable,
        "transition": None if transition is None else transition.tolist(),
        "note": estimate.note,
    } | ({"by_attribute": parts} if parts else {})


def rate_is_unknown(figures: dict[str, Any]) -> bool:
    """As opposed to stated, estimated, or not sought by the method."""
    return figures.get("identifiable") is False and bool(
        figures.get("estimated_noise_rate_interval")
    )


def noise_sentence(figures: dict[str, Any]) -> str:
    """For the entries of `estimate_figures`; "" where no rate was estimated."""
    rate, interval = figures["estimated_noise_rate"], figures["estimated_noise_rate_interval"]
    if rate_is_unknown(figures):
        return "The noise rate is unknown."
    if rate is None:
        return ""
    if interval is None:
        return f"Noise rate: {rate:.1%}."
    return (
        f"Estimated noise rate: {rate:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%}). "
        f"{_ASSUMPTIONS}"
    )


def noise_remark(figures: dict[str, Any]) -> str:
    return f"{noise_sentence(figures)} {figures['note']}".strip()
