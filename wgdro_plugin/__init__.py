"""Weighted Group DRO: group robustness from noisy or missing group labels.

The names in ``__all__`` are the whole public API. They load on first use, because the start-up
hook and the ``trees`` package import this module and must not pay for torch.
"""

from wgdro_plugin.migrations import _old_modules  # noqa: F401  # before any pickle is opened

__version__ = "0.2.0"

_HOMES = {
    "GroupEstimate": "wgdro_plugin.groups._estimate",
    "GroupReport": "wgdro_plugin.reports._report",
    "Slice": "wgdro_plugin.discovery._slices",
    "SoftGroupDROLoss": "wgdro_plugin.objective",
    "WeightedGroupDROClassifier": "wgdro_plugin.estimator",
    "WeightedGroupDRORegressor": "wgdro_plugin.estimator",
    "estimate_groups": "wgdro_plugin.estimator",
    "find_slices": "wgdro_plugin.estimator",
    "group_report": "wgdro_plugin.estimator",
    "rows_to_label": "wgdro_plugin.estimator",
    "worst_group_scorer": "wgdro_plugin.estimator",
}
__all__ = [
    "GroupEstimate",
    "GroupReport",
    "Slice",
    "SoftGroupDROLoss",
    "WeightedGroupDROClassifier",
    "WeightedGroupDRORegressor",
    "estimate_groups",
    "find_slices",
    "group_report",
    "rows_to_label",
    "worst_group_scorer",
]

TYPE_CHECKING = False  # importing `typing` for this flag would slow every Python start
if TYPE_CHECKING:
    from wgdro_plugin.discovery._slices import Slice
    from wgdro_plugin.estimator import (
        WeightedGroupDROClassifier,
        WeightedGroupDRORegressor,
        estimate_groups,
        find_slices,
        group_report,
        rows_to_label,
        worst_group_scorer,
    )
    from wgdro_plugin.groups._estimate import GroupEstimate
    from wgdro_plugin.objective import SoftGroupDROLoss
    from wgdro_plugin.reports._report import GroupReport


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
