"""Regret trees, forests and boosting: tree models for rows from several environments.

The names in ``__all__`` are the whole public API. They load on first use, so that
``python -m trees --help`` does not wait for scikit-learn and numba.
"""

# ruff: noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING

import wgdro_plugin  # it finds the classes that stored pickles name

if TYPE_CHECKING:
    from trees._audit import Audit, audit
    from trees._boosting import RegretBoostingClassifier, RegretBoostingRegressor
    from trees._forest import RegretForestClassifier, RegretForestRegressor
    from trees._pruning import prune
    from trees._single import RegretTreeClassifier, RegretTreeRegressor
    from trees._storage import load, save

_MODULES = {
    "Audit": "_audit",
    "RegretBoostingClassifier": "_boosting",
    "RegretBoostingRegressor": "_boosting",
    "RegretForestClassifier": "_forest",
    "RegretForestRegressor": "_forest",
    "RegretTreeClassifier": "_single",
    "RegretTreeRegressor": "_single",
    "audit": "_audit",
    "load": "_storage",
    "prune": "_pruning",
    "save": "_storage",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return getattr(import_module(f"trees.{_MODULES[name]}"), name)
    raise AttributeError(f"module 'trees' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
