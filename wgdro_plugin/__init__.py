"""Weighted Group DRO: group robustness from noisy or missing group labels.

The names in ``__all__`` are the whole public API. They load on first use, because the start-up
hook and the ``trees`` package import this module and must not pay for torch.
"""

from wgdro_plugin.migrations import _old_modules  # noqa: F401  # before any pickle is opened

__version__ = "0.2.0"

_HOMES = {  # of the names that are not in `estimator`
    "GroupEstimate": "groups._estimate",
    "GroupReport": "reports._report",
    "Slice": "discovery._slices",
    "SoftGroupDROLoss": "objective",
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
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f".{_HOMES.get(name, 'estimator')}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
