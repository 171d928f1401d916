"""What both hosts do with our groups."""

from dataclasses import replace

from wgdro_plugin._settings import Setting
from wgdro_plugin.groups._estimators import with_estimators
from wgdro_plugin.groups._options import estimator_setting
from wgdro_plugin.pipeline import Groups
from wgdro_plugin.training._summary import estimate_figures, noise_sentence


def settings_of_stock_algorithms() -> tuple[Setting, ...]:
    """With group_estimator, a host's own algorithm trains on each row's likeliest group."""
    return with_estimators([replace(estimator_setting(), default=None)])


def noise_remark(groups: Groups) -> str:
    estimate = groups.estimate
    if groups.known_noise_rate is None:
        rate = "" if estimate.noise_rate is None else "The noise rate is unknown."
    else:
        rate = noise_sentence(estimate_figures(estimate))
    return f"{rate} {estimate.note}".strip()
