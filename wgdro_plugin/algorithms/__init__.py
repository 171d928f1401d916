"""Private: the algorithms. Each module here is imported at the first look-up, and registers one."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from wgdro_plugin._registry import Registry
from wgdro_plugin._settings import Setting, check_names, resolve
from wgdro_plugin.groups._estimators import ESTIMATORS, with_estimators

if TYPE_CHECKING:
    from wgdro_plugin.algorithms._base import Algorithm

ALGORITHMS = Registry["type[Algorithm]"]("algorithm", __name__, first="ERM")
algorithm_class = ALGORITHMS.named


def settings_of(algorithm: "type[Algorithm]") -> tuple[Setting, ...]:
    """Its own settings, and those of the estimators that it can use."""
    settings = with_estimators(algorithm.settings)
    if "group_estimator" not in (setting.name for setting in settings):
        estimator = ESTIMATORS.named(algorithm.estimator(resolve(settings, {})))
        settings = (*settings, *estimator.settings)
    check_names(algorithm.name, settings)
    return settings


def our_names() -> list[str]:
    """For `--help`, which must not wait for the torch that these modules import."""
    sources = (path.read_text("utf-8") for path in Path(__file__).parent.glob("*.py"))
    return sorted(re.findall(r"^@register\nclass (\w+)", "".join(sources), re.MULTILINE))
