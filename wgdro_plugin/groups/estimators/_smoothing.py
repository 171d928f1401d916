"""Group label smoothing (Schechter 2024, equation 3.2)."""

from typing import TYPE_CHECKING

import numpy as np

from wgdro_plugin._registry import register
from wgdro_plugin._settings import Condition, Setting
from wgdro_plugin.data._observed import one_hot, symmetric_transition
from wgdro_plugin.groups.estimators._base import GroupEstimator

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split


@register
class Smoothing(GroupEstimator):
    """Each label keeps 1 − alpha and shares the rest among the other groups.

    An unlabelled row gets the mean memberships of the labelled rows of its class.
    """

    alpha = Setting(
        "smoothing",
        float,
        0.05,
        "share of a label that WeightedGroupDRO spreads over the other groups",
        within="[0, 1)",
        only=Condition("without memberships", lambda config: not config.get("memberships")),
        search=lambda random: random.uniform(0, 0.2),
    )
    settings = (alpha,)
    reads_features = always_offered = False

    def memberships(self, train: "Split") -> np.ndarray:
        observed, groups = train.observed, train.observed.nameable_groups()
        smoothed = observed.one_hot()[:, groups] @ symmetric_transition(len(groups), self.alpha)
        totals = one_hot(observed.y, observed.space.n_classes).T @ smoothed
        totals[totals.sum(1) == 0] = smoothed.sum(0)
        unlabeled = ~observed.labeled
        smoothed[unlabeled] = (totals / totals.sum(1, keepdims=True))[observed.y[unlabeled]]
        memberships = np.zeros((len(observed), observed.space.n_groups))
        memberships[:, groups] = smoothed
        return memberships
