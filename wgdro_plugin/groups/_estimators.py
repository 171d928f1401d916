"""The one door to every way of getting memberships."""

from dataclasses import replace

import numpy as np

from wgdro_plugin._errors import InputError
from wgdro_plugin._settings import Config
from wgdro_plugin.data._observed import MISSING, one_hot
from wgdro_plugin.data._split import Split
from wgdro_plugin.groups._denoiser import Denoiser
from wgdro_plugin.groups._estimate import GroupEstimate
from wgdro_plugin.groups._smoothing import smoothed_memberships
from wgdro_plugin.groups._two_stage import fit_two_stage


def estimate_memberships(
    estimator: str, train: Split, config: Config, val: Split | None = None
) -> tuple[GroupEstimate, Denoiser | None]:
    """The training rows' memberships; "em" also gives the means to denoise held-out rows.

    "none" puts all rows in one group and "classes" groups them by class: neither reads a label.
    "em" consults `val` only for a noise rate that the training labels cannot identify.
    """
    observed = train.observed
    if estimator == "none":
        return GroupEstimate(memberships=np.ones((len(train), 1))), None
    if estimator == "classes":
        return GroupEstimate(memberships=one_hot(observed.y, observed.space.n_classes)), None
    if (observed.attribute == MISSING).all():
        raise InputError("no training row has a usable attribute label. Label some of them")
    values = np.unique(observed.group[observed.labeled] % observed.space.n_attributes)
    groups, denoiser = observed.space.groups_with(values), None
    if estimator == "given":
        estimate = GroupEstimate(memberships=observed.one_hot())
    elif estimator == "smoothing":
        estimate = GroupEstimate(
            memberships=smoothed_memberships(observed, groups, config["smoothing"])
        )
    elif estimator == "em":
        estimate, denoiser = fit_two_stage(
            train,
            val,
            seed=config["seed"],
            noise_model=config.get("noise_model", "constant"),
            noise_rate=config.get("noise_rate"),
        )
    else:
        from wgdro_plugin.groups._published import fit_published  # the others need no torch

        estimate = fit_published(train, groups, config)
    if config.get("hard_assignments"):
        estimate = replace(estimate, memberships=hardened(estimate.memberships))
    return estimate, denoiser


def hardened(memberships: np.ndarray) -> np.ndarray:
    """Each row wholly in its likeliest group."""
    likeliest = np.where(memberships.any(1), memberships.argmax(1), MISSING)
    return one_hot(likeliest, memberships.shape[1])
