"""What both hosts do with our groups."""

from dataclasses import replace

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Setting
from wgdro_plugin.groups._estimators import with_estimators
from wgdro_plugin.groups._options import estimator_setting


def settings_of_stock_algorithms() -> tuple[Setting, ...]:
    """With group_estimator, a host's own algorithm trains on each row's likeliest group."""
    return with_estimators([replace(estimator_setting(), default=None)])


def check_hostable(algorithm: type | None) -> None:
    if reason := getattr(algorithm, "not_in_hosts", ""):
        assert algorithm is not None
        raise InputError(f"{algorithm.__name__} does not run here: {reason}. Use `wgdro train`")
