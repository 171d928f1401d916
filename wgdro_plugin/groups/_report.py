"""An estimate's figures as stored, and in words. Reports read it, so it imports nothing heavy."""

import math
from typing import Any

from wgdro_plugin.groups._estimate import GroupEstimate

_ASSUMPTIONS = {
    "checked": "It is measured on the checked rows.",
    "votes": "This assumes that the sources make their mistakes independently.",
    "features": "Where the features clearly show another value, we count the label as wrong.",
    "clusters": "The inputs form distinct clusters, and we take those for the attribute's values. "
    "If your attribute is something else, pass noise_model constant.",
}
ROWS_TO_CHECK = 300  # they measure any rate to within 6 points


def estimate_figures(estimate: GroupEstimate) -> dict[str, Any]:
    rate, interval = estimate.noise_rate, estimate.noise_rate_interval
    transition = estimate.transition
    classes, ends = estimate.class_noise_rate, estimate.class_noise_rate_interval
    parts = {name: estimate_figures(part) for name, part in (estimate.by_attribute or {}).items()}
    return {
        "estimated_noise_rate": None if rate is None or math.isnan(rate) else rate,
        "estimated_noise_rate_interval": None if interval is None else list(interval),
        "identifiable": estimate.identifiable,
        "class_noise_rate": None if math.isnan(classes) else classes,
        "class_noise_rate_interval": ends and list(ends),
        "identified_by": estimate.identified_by,
        "by_source": estimate.by_source,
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
    if interval[0] == rate == 0 and figures.get("identified_by") != "checked":
        bound = f"The data bound the noise rate only from above, at {interval[1]:.1%}."
        return f"No wrong label was found. {bound} {rows_to_verify()}"
    return (
        f"Estimated noise rate: {rate:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%}). "
        f"{_ASSUMPTIONS[figures.get('identified_by') or 'features']}"
    )


def rate_words(estimate: GroupEstimate) -> str:
    rate, ends = estimate.noise_rate, estimate.noise_rate_interval
    if rate is None or math.isnan(rate):
        return "unknown"
    return f"{rate:.1%} ({ends[0]:.1%} to {ends[1]:.1%})" if ends else f"{rate:.1%}"


def rows_to_verify(n_rows: int = ROWS_TO_CHECK) -> str:
    """The cure for an unknown rate among `n_rows` labels."""
    return (
        f"To measure it, check {min(n_rows, ROWS_TO_CHECK):,} rows drawn at random, and give their "
        "values as --checked COLUMN (in Python, checked=)."
    )


def noise_remark(figures: dict[str, Any]) -> str:
    return f"{noise_sentence(figures)} {figures['note']}".strip()
