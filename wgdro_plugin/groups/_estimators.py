"""The one door to every way of getting memberships. `--help` reads it: import nothing heavy."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._registry import Registry
from wgdro_plugin._settings import Config, Setting, settings_by_choice
from wgdro_plugin.data._observed import MISSING, one_hot
from wgdro_plugin.groups.estimators._base import Fitted, GroupEstimator

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split

ESTIMATORS = Registry[type[GroupEstimator]]("group_estimator", GroupEstimator._home)


def estimate_memberships(
    estimator: str, train: "Split", config: Config, val: "Split | None" = None
) -> Fitted:
    """The training rows' memberships; "em" also gives its whole fit."""
    kind = ESTIMATORS.named(estimator)
    if (
        kind.reads_labels
        and not kind.learns_from_val
        and (train.observed.attribute == MISSING).all()
    ):
        in_val = val is not None and bool(val.observed.labeled.any())
        other = ", or use WGDRO_EM, for which validation labels will do" * in_val
        raise InputError(f"no training row has a usable attribute label. Label some of them{other}")
    return kind(config)._fit(train, val)


def hardened(memberships: np.ndarray) -> np.ndarray:
    return one_hot(likeliest(memberships), memberships.shape[1])


def likeliest(memberships: np.ndarray) -> np.ndarray:
    return np.where(memberships.any(1), memberships.argmax(1), MISSING)


def with_estimators(settings: Iterable[Setting]) -> tuple[Setting, ...]:
    """`settings`, in which group_estimator gains its further choices, and those their settings."""
    offered = [name.casefold() for name, kind in ESTIMATORS.items() if kind.always_offered]
    found: list[Setting] = []
    for setting in settings:
        if setting.name != "group_estimator":
            found.append(setting)
            continue
        choices = tuple(dict.fromkeys([*setting.choices, *offered]))
        theirs = {name: ESTIMATORS.named(name).settings for name in choices}
        found += [replace(setting, choices=choices), *settings_by_choice(setting.name, theirs)]
    return tuple(found)
