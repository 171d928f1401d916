"""Memberships that need no estimate."""

from typing import TYPE_CHECKING

import numpy as np

from wgdro_plugin._registry import register
from wgdro_plugin.data._observed import one_hot
from wgdro_plugin.groups.estimators._base import GroupEstimator

if TYPE_CHECKING:
    from wgdro_plugin.data._split import Split


@register
class Given(GroupEstimator):
    reads_features = always_offered = False

    def memberships(self, train: "Split") -> np.ndarray:
        return train.observed.one_hot()


@register
class OneGroup(GroupEstimator):
    name = "none"
    reads_labels = reads_features = always_offered = False

    def memberships(self, train: "Split") -> np.ndarray:
        return np.ones((len(train), 1))


@register
class Classes(OneGroup):
    selection = "worst_class"

    def memberships(self, train: "Split") -> np.ndarray:
        return one_hot(train.observed.y, train.observed.space.n_classes)
